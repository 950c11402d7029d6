"""The ways to write a space down: nested dicts, a list of dicts, and tables.

Tables are the notation of a sweep file. With values in stored form, they are also the journal's.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from parbo import checks
from parbo.space.misplaced import holds_parameter
from parbo.space.nesting import Nesting, Path, dotted
from parbo.space.parameters import Choice, Float, Int, Ordinal, Parameter
from parbo.space.values import restored, stored

MOST_GRID_POINTS = 100_000
MOST_LEVELS = 20  # of nested dicts; it also ends a dict that holds itself

_SETTINGS = {
    "float": ["log", "step", "default", "when"],
    "int": ["log", "step", "default", "when"],
    "ordinal": ["default", "when"],
    "choice": ["default", "when"],
    "fixed": [],
}
_TABLE_KEYS = [*_SETTINGS, *_SETTINGS["float"]]
_ENTRY_TYPES = {
    "continuous": "float",
    "integer": "int",
    "discrete": "ordinal",
    "categorical": "choice",
    "fixed": "fixed",
}


def check_grid_points(name: str, value: object) -> int:
    return checks.whole(name, value, 1, MOST_GRID_POINTS)


def from_dicts(space: Mapping[str, Any]) -> tuple[dict[str, Any], Nesting]:
    """The entries by dotted name. A dict that holds no parameter is one fixed value."""
    entries, paths = {}, {}
    leaves = list(_leaves(space, ()))
    for path, entry in leaves:
        entries[dotted(path)], paths[dotted(path)] = entry, path
    nesting = Nesting(paths)
    for path, _ in leaves:
        if paths[name := dotted(path)] != path or name in nesting.groups:
            raise ValueError(f"two entries of the space are both named {name!r}; rename one")
    return entries, nesting


def _leaves(group: Mapping[Any, Any], outer: Path) -> Iterator[tuple[Path, Any]]:
    if len(outer) > MOST_LEVELS:
        raise ValueError(f"the limit is {MOST_LEVELS} levels of nested dicts; flatten the space")
    for key, entry in group.items():
        # Inside a group a key may be a number, as in class_weight={0: 1, 1: Float(1, 10)}.
        if not ((isinstance(key, str) and key) or (outer and isinstance(key, int))):
            place = f" in {dotted(outer)!r}" if outer else ""
            raise TypeError(f"a parameter's name must be text, got {checks.show(key)}{place}")
        if isinstance(entry, Mapping) and holds_parameter(entry):
            yield from _leaves(entry, (*outer, key))
        else:
            yield (*outer, key), entry


def from_list(entries: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, int]]:
    """The space as a dict, and the `num_grid` of the entries that give one."""
    space: dict[str, Any] = {}
    grid_points = {}
    for position, entry in enumerate(entries, 1):
        if not isinstance(entry, Mapping) or not {"name", "type", "domain"} <= set(entry):
            raise ValueError(
                f"entry {position} of the space must be a dict with 'name', 'type' and "
                f"'domain', got {checks.show(entry)}"
            )
        name = entry["name"]
        with checks.at(f"parameter {name!r}"):
            if name in space:
                raise ValueError("it is defined twice; rename or remove one")
            space[name] = _from_entry(entry)
            if "num_grid" in entry:
                grid_points[name] = check_grid_points("num_grid", entry["num_grid"])
    return space, grid_points


def _from_entry(entry: Mapping[str, Any]) -> Any:
    shared = ["step", "default", "when"]  # the keys that mean the same in a table
    checks.all_of("key", entry, ["name", "type", "domain", "scale", "num_grid", *shared])
    kind = _ENTRY_TYPES[checks.one_of("type", entry["type"], _ENTRY_TYPES)]
    scale = checks.one_of("scale", entry.get("scale") or "linear", ["linear", "log"])
    table = {kind: entry["domain"]} | {key: entry[key] for key in shared if key in entry}
    if kind in ("float", "int"):
        table["log"] = scale == "log"
    return from_table(table)


def from_table(table: Mapping[str, Any]) -> Any:
    """A parameter such as `{"float": [1e-5, 1], "log": True}`, or a group that holds some."""
    if _is_group(table):
        return {name: _group_member(name, member) for name, member in table.items()}
    checks.all_of("key", table, _TABLE_KEYS)
    kinds = [kind for kind in _SETTINGS if kind in table]
    if len(kinds) != 1:
        raise ValueError(f"give exactly one of {', '.join(_SETTINGS)}, as in {{float = [0, 1]}}")
    settings = dict(table)
    kind, values = kinds[0], settings.pop(kinds[0])
    for key in settings:
        if key not in _SETTINGS[kind]:
            raise ValueError(f"{key!r} does not apply to {kind!r}; remove it")
    if kind == "fixed":
        return values
    if kind in ("choice", "ordinal"):
        return (Choice if kind == "choice" else Ordinal)(values, **settings)
    if not isinstance(values, list | tuple | np.ndarray) or len(values) != 2:
        raise ValueError(f"a range is two numbers, got {checks.show(values)}; write [low, high]")
    return (Float if kind == "float" else Int)(values[0], values[1], **settings)


def _is_group(table: Mapping[str, Any]) -> bool:
    has_tables = any(isinstance(member, dict) and key != "when" for key, member in table.items())
    return has_tables and table.keys().isdisjoint(_SETTINGS)


def _group_member(name: str, member: Any) -> Any:
    with checks.at(name):
        if isinstance(member, list):
            raise ValueError(
                "a bare list is ambiguous; write { choice = [...] }, { float = [low, high] } "
                "or { fixed = [...] }"
            )
        return from_table(member) if isinstance(member, dict) else member


def describe(parameter: Parameter) -> dict[str, Any]:
    """A parameter's table, with its values in stored form."""
    table = parameter.describe()
    if parameter.has_default:
        default = parameter.default
        table["default"] = (
            default if isinstance(parameter, Float | Int) else parameter.store(default)
        )
    if parameter.when:
        table["when"] = {name: list(map(stored, values)) for name, values in parameter.when.items()}
    return table


def from_description(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The nested dicts behind `Space.describe`."""
    entries, paths = {}, {}
    for name, table in tables.items():
        revived = {key: _revived(key, value) for key, value in table.items()}
        paths[name] = tuple(revived.pop("path", [name]))
        entries[name] = from_table(revived)
    return Nesting(paths).nest(entries)


def _revived(key: str, value: Any) -> Any:
    if key in ("choice", "ordinal"):
        return list(map(restored, value))
    if key == "when":
        return {parent: list(map(restored, forms)) for parent, forms in value.items()}
    return restored(value) if key in ("fixed", "default") else value
