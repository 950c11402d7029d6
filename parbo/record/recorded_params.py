"""Turns the searched values that a record holds into whole params of the space as it now is."""

from __future__ import annotations

from typing import Any

from parbo.record.events import Definition, Record
from parbo.record.trial import FINISHED, FrozenDict
from parbo.space.regrouping import Rejoined, taken_apart
from parbo.space.space import Params, Space


class RecordedParams:
    """`latest` is the definition of `space`. A replay passes the earlier ones to `follow`."""

    def __init__(self, space: Space, latest: Definition) -> None:
        self._space, self._latest = space, latest.space
        self._assumed, self._renamed = latest.assumed, latest.renamed
        default = space.default_params()
        self._default = None if default is None else repr(space.store(default))
        self._ever_searched: set[str] = set()

    def follow(self, definition: Definition) -> None:
        """Take the fixed values for the records that come next."""
        self._unfinished: dict[int, tuple[dict[str, Any], Params]] = {}
        tables = taken_apart(definition.space, self._latest)
        self._template = {name: table.get("fixed") for name, table in tables.items()}
        self._optional = [name for name, table in tables.items() if "when" in table]
        self._added = {name: form for name, form in self._assumed.items() if name not in tables}
        self._ever_searched |= {name for name, table in tables.items() if "fixed" not in table}
        self._rejoined = Rejoined(tables, self._space)
        self._ever_searched |= self._rejoined.once_searched

    def of(self, record: Record) -> Params:
        """A trial's records repeat its values, so they are restored once for all of them."""
        searched, params = self._unfinished.pop(record.id, (None, {}))
        if searched != record.params:
            params = self._restore(record.params)
        if record.state not in FINISHED:
            self._unfinished[record.id] = record.params, params
        return params

    def _restore(self, searched: dict[str, Any]) -> Params:
        forms = self._template | searched  # the template also gives the order
        for name in self._optional:
            if name not in searched:
                del forms[name]
        for name, new_forms in self._renamed.items():
            if isinstance(form := forms.get(name), dict):
                forms[name] = new_forms.get(form["python"], form)
        params = self._rejoined.join(self._space.restore(forms))
        return self._frozen(self._with_added(params) if self._added else params)

    def _frozen(self, params: Params) -> Params:
        for path in reversed(self._space.nesting.groups.values()):  # inner ones first
            outer: Any = params
            for key in path[:-1]:
                outer = outer[key]
            outer[path[-1]] = FrozenDict(outer[path[-1]])
        return FrozenDict(params)

    def _with_added(self, params: Params) -> Params:
        space = self._space
        added = space.flat(space.restore(self._added))
        whole = added | space.flat(params)
        if space.contains(whole):
            active = space.conditions.active(whole)
            whole = {name: v for name, v in whole.items() if name in active or name not in added}
        return space.nest(whole)

    def are_the_default(self, searched: dict[str, Any]) -> bool:
        return self._default is not None and repr(searched) == self._default

    def fit_the_space(self, params: Params) -> bool:
        """Fixing a parameter narrows its range to one value, so the others fall outside."""
        flat, fixed = self._space.flat(params), self._space.fixed
        now_fixed = self._ever_searched & fixed.keys() & flat.keys()
        return self._space.contains(flat) and all(flat[name] is fixed[name] for name in now_fixed)
