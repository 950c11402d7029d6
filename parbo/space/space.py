"""A space of named parameters, and the ways to write one down."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from parbo import checks
from parbo.space.conditions import INACTIVE, Conditions
from parbo.space.parameters import Array, Choice, Float, Int, Ordinal, Parameter
from parbo.space.values import identity, restored, stored

Params = dict[str, Any]
SpaceLike: TypeAlias = "Space | Mapping[str, Any] | Sequence[Mapping[str, Any]]"

MOST_PARAMETERS = 1_000
MOST_GRID_POINTS = 100_000


class Space:
    """Converts params to points: rows of the unit cube, a column per searched parameter."""

    def __init__(self, space: SpaceLike) -> None:
        self.grid_points: dict[str, int] = {}
        if isinstance(space, Space):
            self.grid_points, space = space.grid_points, space.entries
        if not isinstance(space, Mapping | list | tuple):
            raise TypeError(
                f"the space must be a dict of parameters, got {checks.show(space)}; "
                "write {'x': parbo.Float(0, 1)}"
            )
        if not space:
            raise ValueError("the space is empty; give at least one parameter")
        if len(space) > MOST_PARAMETERS:
            raise ValueError(
                f"the space has {len(space):,} parameters and the limit is {MOST_PARAMETERS:,}; "
                "put the fixed ones in one value"
            )
        self.entries: dict[str, Any] = (
            dict(space) if isinstance(space, Mapping) else self._from_list(space)
        )
        for name in self.entries:
            if not isinstance(name, str) or not name:
                raise TypeError(f"a parameter's name must be text, got {checks.show(name)}")
        self.searched: dict[str, Parameter] = {
            name: entry for name, entry in self.entries.items() if isinstance(entry, Parameter)
        }
        self.fixed = {name: v for name, v in self.entries.items() if name not in self.searched}
        self._check_fixed()
        self.conditions = Conditions(self.searched, self.fixed)
        self._listed = {n: p for n, p in self.searched.items() if isinstance(p, Choice | Ordinal)}
        self.stored_fixed = {name: stored(value) for name, value in self.fixed.items()}
        sizes = [parameter.size for parameter in self.searched.values()]
        # An upper bound, if there are conditions.
        self.size: float = math.inf if math.inf in sizes else math.prod(sizes)

    def _from_list(self, entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        parsed: dict[str, Any] = {}
        for position, entry in enumerate(entries, 1):
            if not isinstance(entry, Mapping) or not {"name", "type", "domain"} <= set(entry):
                raise ValueError(
                    f"entry {position} of the space must be a dict with 'name', 'type' and "
                    f"'domain', got {checks.show(entry)}"
                )
            name = entry["name"]
            with checks.at(f"parameter {name!r}"):
                if name in parsed:
                    raise ValueError("it is defined twice; rename or remove one")
                parsed[name] = _from_entry(entry)
                if "num_grid" in entry:
                    self.grid_points[name] = check_grid_points("num_grid", entry["num_grid"])
        return parsed

    def _check_fixed(self) -> None:
        """Catch what was surely meant as a parameter, since any other object is a fixed value."""
        for name, value in self.fixed.items():
            if any(value is kind for kind in (Float, Int, Ordinal, Choice)):
                raise TypeError(f"parameter {name!r}: {value.__name__} is a class; call it")
            if isinstance(value, tuple | list) and any(isinstance(v, Parameter) for v in value[:1]):
                raise TypeError(f"parameter {name!r} is inside brackets; remove them, or a comma")
            if not self.searched and isinstance(value, tuple | list | range | dict):
                raise ValueError(
                    f"there is nothing to search: parameter {name!r} is fixed at "
                    f"{checks.show(value)}; write parbo.Float(low, high) or parbo.Choice([...])"
                )

    def check(self, params: Mapping[str, Any]) -> Params:
        """Add the fixed values, drop the inactive ones, and give each its parameter's type."""
        if not isinstance(params, Mapping):
            raise TypeError(f"params must be a dict of names to values, got {checks.show(params)}")
        checks.all_of("parameter", params, self.entries)
        checked = self._check_searched(params)
        for name, value in self.fixed.items():
            given = params.get(name, value)
            if given is not value and stored(given) != self.stored_fixed[name]:
                raise ValueError(
                    f"parameter {name!r} is fixed at {checks.show(value)}, "
                    f"got {checks.show(given)}; leave it out or search it"
                )
        return checked

    def _check_searched(self, params: Mapping[str, Any]) -> Params:
        checked = dict(self.entries)
        for name in self.conditions.parents_first:
            if not self.conditions.hold(name, checked):
                del checked[name]
            elif name not in params:
                raise ValueError(f"parameter {name!r} is missing; give a value for it")
            else:
                try:
                    checked[name] = self.searched[name].check(params[name])
                except (TypeError, ValueError) as error:
                    raise type(error)(f"parameter {name!r}: {error}") from None
        return checked

    def key(self, params: Mapping[str, Any]) -> tuple[Any, ...]:
        """Equal for two params exactly when they are the same point."""
        on = self.conditions.active(params)
        return tuple([kind.key(on[n]) if n in on else None for n, kind in self.searched.items()])

    def encode(self, params: Mapping[str, Any]) -> list[float]:
        on = self.conditions.active(params)
        return [kind.to_unit(on[n]) if n in on else INACTIVE for n, kind in self.searched.items()]

    def decode(self, point: Array) -> Params:
        params = dict(self.entries)
        for (name, parameter), unit in zip(self.searched.items(), point.tolist(), strict=True):
            params[name] = parameter.from_unit(unit)
        return self.conditions.active(params)

    def snap(self, points: Array) -> Array:
        """The nearest points that really are in the space."""
        points = np.clip(points, 0.0, 1.0)
        for column, parameter in enumerate(self.searched.values()):
            if not isinstance(parameter, Float):
                points[:, column] = parameter.snap(points[:, column])
            elif parameter.size == 1:
                points[:, column] = 0.0
        if self.conditions:
            self.conditions.blank_inactive(points)
        return points

    def store(self, params: Mapping[str, Any]) -> Params:
        """The searched values, as a journal holds them."""
        forms = {name: params[name] for name in self.searched if name in params}
        return forms | {n: kind.store(forms[n]) for n, kind in self._listed.items() if n in forms}

    def restore(self, forms: Mapping[str, Any]) -> Params:
        """Undo `store`. Values that this space lacks come back as far as their text allows."""
        params = {}
        for name, form in forms.items():
            if name in self._listed:
                params[name] = self._listed[name].restore(form)
            elif name in self.fixed and identity(form) == identity(self.stored_fixed[name]):
                params[name] = self.fixed[name]
            else:
                params[name] = restored(form) if type(form) is dict else form
        return params

    def contains(self, params: Mapping[str, Any]) -> bool:
        """Whether the searched values of an earlier trial lie in this space."""
        try:
            self._check_searched(params)
        except (TypeError, ValueError):
            return False
        return True

    def describe(self) -> dict[str, dict[str, Any]]:
        """The space as tables, in the notation of a sweep file."""
        tables = {
            name: entry.describe() if name in self.searched else {"fixed": self.stored_fixed[name]}
            for name, entry in self.entries.items()
        }
        for name, kind in self.searched.items():
            if kind.when:
                tables[name]["when"] = {p: list(map(stored, vs)) for p, vs in kind.when.items()}
        return tables

    @classmethod
    def from_description(cls, tables: Mapping[str, Mapping[str, Any]]) -> Space:
        def revived(key: str, value: Any) -> Any:
            if key in ("choice", "ordinal"):
                return list(map(restored, value))
            if key == "when":
                return {parent: list(map(restored, forms)) for parent, forms in value.items()}
            return restored(value) if key == "fixed" else value

        return cls(
            {
                name: from_table({key: revived(key, value) for key, value in table.items()})
                for name, table in tables.items()
            }
        )


def check_grid_points(name: str, value: object) -> int:
    return checks.whole(name, value, 1, MOST_GRID_POINTS)


def _bounds(value: Any) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise ValueError(f"a range is two numbers, got {checks.show(value)}; write [low, high]")
    return value[0], value[1]


_TABLE_KEYS = {
    "float": ["log", "when"],
    "int": ["log", "step", "when"],
    "ordinal": ["when"],
    "choice": ["when"],
    "fixed": [],
}


def from_table(table: Mapping[str, Any]) -> Any:
    """A parameter written as in a sweep file: `{"float": [1e-5, 1], "log": True}`."""
    checks.all_of("key", table, [*_TABLE_KEYS, "log", "step", "when"])
    kinds = [kind for kind in _TABLE_KEYS if kind in table]
    if len(kinds) != 1:
        raise ValueError(f"give exactly one of {', '.join(_TABLE_KEYS)}, as in {{float = [0, 1]}}")
    settings = dict(table)
    kind, values = kinds[0], settings.pop(kinds[0])
    for key in settings:
        if key not in _TABLE_KEYS[kind]:
            raise ValueError(f"{key!r} does not apply to {kind!r}; remove it")
    if kind in ("float", "int"):
        return (Float if kind == "float" else Int)(*_bounds(values), **settings)
    if kind == "fixed":
        return values
    return (Choice if kind == "choice" else Ordinal)(values, **settings)


_ENTRY_TYPES = {
    "continuous": "float",
    "integer": "int",
    "discrete": "ordinal",
    "categorical": "choice",
    "fixed": "fixed",
}


def _from_entry(entry: Mapping[str, Any]) -> Any:
    """A parameter written as an entry of a list: `{"name": ..., "type": ..., "domain": ...}`."""
    checks.all_of("key", entry, ["name", "type", "domain", "scale", "num_grid", "when"])
    kind = _ENTRY_TYPES[checks.one_of("type", entry["type"], _ENTRY_TYPES)]
    log = checks.one_of("scale", entry.get("scale") or "linear", ["linear", "log"]) == "log"
    table = {kind: entry["domain"]} | ({"log": log} if kind in ("float", "int") else {})
    return from_table(table | ({"when": entry["when"]} if "when" in entry else {}))
