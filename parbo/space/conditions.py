"""`when=`: which parameters of a space are active, given the values of the others."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from parbo import checks
from parbo.space.nesting import Nesting, dotted
from parbo.space.parameters import Array, Float, Parameter, changed
from parbo.space.values import identity, stored

INACTIVE = 0.5  # the coordinate of an inactive parameter, so that it never tells two points apart


def with_full_names(name: str, entries: Mapping[str, Any], nesting: Nesting) -> Parameter:
    """The parameter `name`, with each parent in its `when` under its whole dotted name.

    A name that is not one of the space is looked for in the parameter's own group, then outwards.
    """
    parameter: Parameter = entries[name]
    if not (parameter.when and nesting.groups):
        return parameter
    path = nesting.paths.get(name, (name,))
    prefixes = [(), *(path[:depth] for depth in reversed(range(1, len(path))))]
    when = {}
    for parent, values in parameter.when.items():
        candidates = [dotted((*prefix, parent)) for prefix in prefixes]
        when[next((full for full in candidates if full in entries), parent)] = values
    return changed(parameter, when=when)


class Conditions:
    """The `when` of all the parameters of a space. Params go by dotted names here."""

    def __init__(self, searched: Mapping[str, Parameter], fixed: Mapping[str, Any]) -> None:
        self._searched, self._fixed = searched, fixed
        parents = {name: [p for p in kind.when if p in searched] for name, kind in searched.items()}
        try:
            self.parents_first = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(map(repr, error.args[1]))
            raise ValueError(f"the conditions {circle} form a circle; remove one") from None
        # By child and then by parent: the values that make the child active, each under its key.
        self._rules: dict[str, dict[str, dict[Any, Any]]] = {}
        self._never: set[str] = set()  # switched off by a fixed value
        for name in self.parents_first:
            if searched[name].when:
                with checks.at(f"parameter {name!r}: when"):
                    self._add(name)

    def _add(self, name: str) -> None:
        rule = self._rules[name] = {}
        for parent, values in self._searched[name].when.items():
            checks.one_of("parameter", parent, [*self._searched, *self._fixed])
            if parent in self._fixed:
                if identity(stored(self._fixed[parent])) not in map(identity, map(stored, values)):
                    self._never.add(name)
            elif isinstance(kind := self._searched[parent], Float):
                raise ValueError(f"{parent!r} is a Float; depend on a Choice, Ordinal or Int")
            else:
                with checks.at(parent):
                    rule[parent] = {kind.key(value): value for value in map(kind.check, values)}

    def __bool__(self) -> bool:
        return bool(self._rules)

    def hold(self, name: str, params: Mapping[str, Any]) -> bool:
        """Whether `name` is active. Its inactive ancestors must be absent from `params`."""
        return name not in self._rules or (
            name not in self._never
            and all(
                parent in params and self._searched[parent].key(params[parent]) in keys
                for parent, keys in self._rules[name].items()
            )
        )

    def active(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The params without the inactive ones."""
        remaining = dict(params)
        for name in self._rules:
            if not self.hold(name, remaining):
                remaining.pop(name, None)
        return remaining

    def blank_inactive(self, points: Array) -> None:
        """Set the inactive coordinates of snapped points to `INACTIVE`, in place."""
        columns = {name: column for column, name in enumerate(self._searched)}
        is_active: dict[str, Any] = {}
        for name, rule in self._rules.items():
            is_active[name] = np.full(len(points), name not in self._never)
            for parent, values in rule.items():
                units = [self._searched[parent].to_unit(value) for value in values.values()]
                matches = np.abs(points[:, columns[parent], None] - units) < 1e-15
                is_active[name] &= matches.any(axis=1) & is_active.get(parent, True)
            points[~is_active[name], columns[name]] = INACTIVE
