"""A dict is one fixed value until it holds a parameter, and again once its last one is fixed.

These let a resume compare, and read, the two ways of storing the same dict.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from parbo.space.nesting import Nesting, dotted
from parbo.space.space import Params, Space
from parbo.space.values import restored, stored

Tables = Mapping[str, Mapping[str, Any]]  # as `Space.describe` gives them

# A quoted text, or any one character. The text of a stored dict is not always valid Python.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.""", re.DOTALL)


def taken_apart(tables: Tables, other: Tables) -> dict[str, Any]:
    """`tables`, with an entry for each member of a fixed dict that is a group in `other`."""
    groups = Nesting({name: tuple(table.get("path", ())) for name, table in other.items()}).groups
    apart: dict[str, Any] = {}
    for name, table in tables.items():
        members = dict(_members(table.get("fixed"))) if name in groups else {}
        inner = {f"{name}.{key}": {"fixed": form} for key, form in members.items()}
        apart |= taken_apart(inner, other) if inner else {name: table}
    return apart


def _members(form: Any) -> Iterator[tuple[Any, Any]]:
    """The keys of a stored dict, each with its value's stored form."""
    text = form["python"] if isinstance(form, dict) else ""
    if not text.startswith("{"):
        return
    depth, key, part = 0, "", ""
    for token in _TOKEN.findall(text[1:-1] + ","):
        depth += (token in "([{<") - (token in ")]}>")
        if depth == 0 and token == ":" and not key:
            key, part = part, ""
        elif depth == 0 and token == ",":
            if key:  # a set has none
                yield restored({"python": key.strip()}), stored(restored({"python": part.strip()}))
            key, part = "", ""
        else:
            part += token


class Rejoined:
    """The groups of an earlier definition that are single fixed values in `space`."""

    def __init__(self, tables: Tables, space: Space) -> None:
        paths = {}
        self.once_searched: set[str] = set()  # their names in `space`
        for name, table in tables.items():
            path = tuple(table.get("path", ()))
            for depth in range(1, len(path)):
                if (outer := dotted(path[:depth])) in space.fixed:
                    paths[name] = (outer, *path[depth:])
                    if "fixed" not in table:
                        self.once_searched.add(outer)
        self._space, self._nesting = space, Nesting(paths)
        self._names = {str(path[0]) for path in paths.values()}

    def join(self, params: Params) -> Params:
        """Put their members in dicts again. One that equals today's value becomes that value."""
        if not self._names:
            return params
        flat = self._nesting.nest(self._space.flat(params))
        for name in self._names:
            with contextlib.suppress(ValueError):
                flat[name] = self._space.check_value(name, flat[name])
        return self._space.nest(flat)
