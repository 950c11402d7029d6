"""A space of named parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from parbo import checks
from parbo.space import notations
from parbo.space.conditions import INACTIVE, Conditions, with_full_names
from parbo.space.misplaced import refuse_misplaced
from parbo.space.nesting import Nesting
from parbo.space.parameters import Array, Choice, Ordinal, Parameter
from parbo.space.rounding import same_number
from parbo.space.values import identity, restored, stored

Params = dict[str, Any]
SpaceLike: TypeAlias = "Space | Mapping[str, Any] | Sequence[Mapping[str, Any]]"

MOST_PARAMETERS = 1_000


class Space:
    """Converts params to points: rows of the unit cube, with a column per searched parameter.

    `entries`, `searched`, `fixed`, `defaults` and stored forms go by dotted names. Methods take
    params that are nested or dotted, and return them nested, as the objective gets them.
    """

    def __init__(self, space: SpaceLike) -> None:
        self.grid_points: dict[str, int] = {}
        if isinstance(space, Space):
            self.grid_points, space = space.grid_points, space.nest(space.entries)
        elif isinstance(space, list | tuple):
            space, self.grid_points = notations.from_list(space)
        self.entries: dict[str, Any]
        self.nesting: Nesting
        self.entries, self.nesting = _read_entries(space)
        self.searched: dict[str, Parameter] = {
            name: with_full_names(name, self.entries, self.nesting)
            for name, entry in self.entries.items()
            if isinstance(entry, Parameter)
        }
        self.entries |= self.searched
        self.fixed = {name: v for name, v in self.entries.items() if name not in self.searched}
        self.stored_fixed = {name: stored(v, is_fixed=True) for name, v in self.fixed.items()}
        self.defaults = {name: p.default for name, p in self.searched.items() if p.has_default}
        self.conditions = Conditions(self.searched, self.fixed)
        self.listed = {n: p for n, p in self.searched.items() if isinstance(p, Choice | Ordinal)}
        sizes = [parameter.size for parameter in self.searched.values()]
        # The number of points, or an upper bound on it if there are conditions.
        self.size: float = math.inf if math.inf in sizes else math.prod(sizes)

    def flat(self, params: Mapping[str, Any]) -> Params:
        """A new dict of the params, by dotted names."""
        return self.nesting.flat(params)

    def nest(self, params: Mapping[str, Any]) -> Params:
        """The params in new nested dicts, which the caller may change."""
        return self.nesting.nest(params)

    def complete(self, partial: Mapping[str, Any]) -> Params:
        """Add the default of each active parameter that is left out. Nothing is checked."""
        params = self.flat(_a_dict(partial))
        for name in self.conditions.parents_first:
            if name in self.defaults and name not in params and self.is_active(name, params):
                params[name] = self.defaults[name]
        return self.nest(params)

    def is_active(self, name: str, params: Mapping[str, Any]) -> bool:
        """Whether the conditions of `name` hold in params that may be partial, or old."""
        if not self.searched[name].when:
            return True
        try:
            return self.conditions.hold(name, self.conditions.active(self.flat(params)))
        except ValueError:  # a parent's value is not in this space
            return False

    def default_params(self) -> Params | None:
        """The defaults, and the centre of each parameter without one. None if there is none."""
        if not self.defaults:
            return None
        centre = {name: parameter.from_unit(0.5) for name, parameter in self.searched.items()}
        return self.check(centre | self.defaults)

    def check(self, params: Mapping[str, Any]) -> Params:
        """Add the fixed values, drop the inactive ones, and give each its parameter's type."""
        given = self.flat(_a_dict(params))
        checks.all_of("parameter", given, self.entries)
        checked = self._check_searched(given)
        for name in self.fixed:
            if name in given:
                self.check_value(name, given[name])
        return self.nest(checked)

    def check_value(self, name: str, value: object) -> Any:
        """The space's own value for a given one, whether `name` is searched or fixed."""
        if name in self.searched:
            return self.searched[name].check(value)
        fixed, form = self.fixed[name], self.stored_fixed[name]
        given = form if value is fixed else stored(value, is_fixed=True)
        if given == form or same_number(given, form):
            return fixed
        raise ValueError(
            f"parameter {name!r} is fixed at {checks.show(fixed)}, "
            f"got {checks.show(value)}; leave it out or search it"
        )

    def _check_searched(self, params: Params) -> Params:
        checked = dict(self.entries)
        for name in self.conditions.parents_first:
            if not self.conditions.hold(name, checked):
                del checked[name]
            elif name not in params:
                raise ValueError(f"parameter {name!r} is missing; give it a value or a default")
            else:
                try:  # `checks.at` would double the time of this loop
                    checked[name] = self.searched[name].check(params[name])
                except (TypeError, ValueError) as error:
                    raise type(error)(f"parameter {name!r}: {error}") from None
        return checked

    def contains(self, params: Mapping[str, Any]) -> bool:
        """Whether the searched values of an earlier trial lie in this space."""
        try:
            self._check_searched(self.flat(params))
        except (TypeError, ValueError):
            return False
        return True

    def key(self, params: Mapping[str, Any]) -> tuple[Any, ...]:
        """Equal for two params exactly when they are the same point."""
        on = self.conditions.active(self.flat(params))
        return tuple([kind.key(on[n]) if n in on else None for n, kind in self.searched.items()])

    def encode(self, params: Mapping[str, Any]) -> list[float]:
        """The point of these params."""
        on = self.conditions.active(self.flat(params))
        return [kind.to_unit(on[n]) if n in on else INACTIVE for n, kind in self.searched.items()]

    def decode(self, point: Array) -> Params:
        """The params at this point."""
        params = dict(self.entries)
        for (name, parameter), unit in zip(self.searched.items(), point.tolist(), strict=True):
            params[name] = parameter.from_unit(unit)
        return self.nest(self.conditions.active(params))

    def snap(self, points: Array) -> Array:
        """The nearest points that really are in the space."""
        points = np.clip(points, 0.0, 1.0)
        for column, parameter in enumerate(self.searched.values()):
            if parameter.size < math.inf:
                points[:, column] = parameter.snap(points[:, column])
        if self.conditions:
            self.conditions.blank_inactive(points)
        return points

    def store(self, params: Mapping[str, Any]) -> Params:
        """The searched values, as a journal holds them."""
        given = self.flat(params)
        forms = {name: given[name] for name in self.searched if name in given}
        return forms | {n: kind.store(forms[n]) for n, kind in self.listed.items() if n in forms}

    def restore(self, forms: Mapping[str, Any]) -> Params:
        """Undo `store`. Values that this space lacks come back as far as their text allows."""
        params = {}
        for name, form in forms.items():
            if name in self.listed:
                params[name] = self.listed[name].restore(form)
            elif name in self.fixed and identity(form) == identity(self.stored_fixed[name]):
                params[name] = self.fixed[name]
            else:
                params[name] = restored(form) if type(form) is dict else form
        return self.nest(params) if self.nesting.groups else params

    def describe(self) -> dict[str, dict[str, Any]]:
        """A table for each dotted name, as in a sweep file. A nested one also has its `path`."""
        tables = {}
        for name in self.entries:
            if name in self.searched:
                tables[name] = notations.describe(self.searched[name])
            else:
                tables[name] = {"fixed": self.stored_fixed[name]}
            if name in self.nesting.paths:
                tables[name]["path"] = list(self.nesting.paths[name])
        return tables

    @classmethod
    def from_description(cls, tables: Mapping[str, Mapping[str, Any]]) -> Space:
        """Undo `describe`. Objects come back as far as their text allows."""
        return cls(notations.from_description(tables))


def _a_dict(params: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict of names to values, got {checks.show(params)}")
    return params


def _read_entries(space: object) -> tuple[dict[str, Any], Nesting]:
    if not isinstance(space, Mapping):
        raise TypeError(
            f"the space must be a dict of parameters, got {checks.show(space)}; "
            "write {'x': parbo.Float(0, 1)}"
        )
    if not space:
        raise ValueError("the space is empty; give at least one parameter")
    entries, nesting = notations.from_dicts(space)
    if len(entries) > MOST_PARAMETERS:
        raise ValueError(
            f"the space has {len(entries):,} parameters and the limit is {MOST_PARAMETERS:,}; "
            "put the fixed ones in one value"
        )
    is_all_fixed = not any(isinstance(entry, Parameter) for entry in entries.values())
    for name, entry in entries.items():
        with checks.at(f"parameter {name!r}"):
            refuse_misplaced(entry)
        if is_all_fixed and isinstance(entry, tuple | list | range | dict):
            raise ValueError(
                f"there is nothing to search: parameter {name!r} is fixed at "
                f"{checks.show(entry)}; write parbo.Float(low, high) or parbo.Choice([...])"
            )
    return entries, nesting
