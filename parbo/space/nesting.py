"""Converts between nested params, which the objective gets, and dotted names, which tables show.

Workers import this module, so it needs no NumPy.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Path = tuple[str | int, ...]  # the keys that lead to a value through nested dicts


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


class Nesting:
    """Where each nested name belongs. Any other name stays as it is, even if it holds a dot."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.paths = {name: path for name, path in paths.items() if len(path) > 1}
        self.groups = {  # the dicts that hold parameters, outer ones first
            dotted(path[:depth]): path[:depth]
            for path in self.paths.values()
            for depth in range(1, len(path))
        }

    def flat(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """A new dict by dotted names, from params that are nested, dotted or a mixture."""
        if not self.groups:
            return dict(params)
        flat: dict[str, Any] = {}
        self._flatten(params, "", flat)
        return flat

    def _flatten(self, group: Mapping[Any, Any], prefix: str, flat: dict[str, Any]) -> None:
        for key, value in group.items():
            name = f"{prefix}{key}"
            if name in self.groups and isinstance(value, Mapping):
                self._flatten(value, f"{name}.", flat)
            elif name in flat:
                raise ValueError(f"parameter {name!r} is given twice; remove one")
            else:
                flat[name] = value

    def nest(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """New nested dicts. A group whose parameters are all inactive is there, and empty."""
        if not self.groups:
            return dict(params)
        nested: dict[str, Any] = {}
        for name, value in self.flat(params).items():
            # An old result may hold some other value where the space now has a group.
            if name not in self.groups:
                *outer, key = self.paths.get(name, (name,))
                _group_at(tuple(outer), nested)[key] = value
        for path in self.groups.values():
            _group_at(path, nested)
        return nested


def _group_at(path: Path, nested: dict[Any, Any]) -> dict[Any, Any]:
    for key in path:
        nested = nested.setdefault(key, {})
    return nested
