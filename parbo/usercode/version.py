"""Says whether an objective is still the one that gave a study's results, and what has changed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from parbo.usercode.digest import digest
from parbo.usercode.kinds import PLAIN
from parbo.usercode.survey import Parts, survey

# The kinds of part that are reached through another, in the order in which to report them.
_REACHED = ("the function ", "the file ", "the class ", "the variable ")

# A part as a run in this process left it -> the parts that stood for it before that run.
_before_own_changes: dict[tuple[str, str], Parts] = {}


def parts_of(objective: object, *held: object) -> Parts:
    """Digests by name. `held` are the objects in the space, of which only the code counts here."""
    found = survey(objective, held)
    parts = dict(found)
    for part in found.items():
        parts |= _before_own_changes.get(part, {})
    return parts


@contextmanager
def own_changes(objective: object, *held: object, before: Parts) -> Iterator[None]:
    """Whatever changes inside this block, such as a log of calls, is no change to `parts_of`.

    `before` is what `parts_of` gave just now.
    """
    try:
        yield
    finally:
        after = survey(objective, held)
        gone = before.keys() - after.keys()
        for name, now in after.items():
            is_code = name.startswith(("the function ", "the file "))  # which only a person edits
            if before.get(name, now) != now and not is_code:
                below = [other for other in gone if other.startswith(name.partition(" in ")[0])]
                _before_own_changes[name, now] = {part: before[part] for part in (name, *below)}


def option_digests(options: Mapping[str, Any]) -> Parts:
    """For each of a run's options, the digests of the ways in which a script may hold it."""
    digests: Parts = {}
    for name, value in options.items():
        if isinstance(value, Mapping):
            digests |= option_digests({f"{name}.{key}": item for key, item in value.items()})
        elif type(value) in PLAIN or isinstance(value, PurePath):
            digests[name] = " ".join(map(digest, _spellings(value)))
    return digests


def _spellings(value: Any) -> list[object]:
    if type(value) is int or (type(value) is float and value.is_integer()):
        return [int(value), float(value), str(int(value))]
    return [value, str(value)]


def changes(
    old_parts: Parts, old_options: Parts, new_parts: Parts, new_options: Parts
) -> list[str]:
    """The names of the parts that differ, code first. A raised budget is not among them."""
    moves = {
        option: (_digests(old_options[option]), _digests(new_options[option]))
        for option in old_options.keys() & new_options.keys()
        if old_options[option] != new_options[option]
    }
    names = []
    for name in old_parts | new_parts:
        if name in old_parts and name in new_parts:
            was, now = _digests(old_parts[name]), _digests(new_parts[name])
            if not was & now and not any(_follows(name, was, now, *move) for move in moves.items()):
                names.append(name)
        elif not name.startswith(_REACHED):  # else what leads to it has changed, or is a new choice
            names.append(name)
    names.sort(key=lambda name: [not name.startswith(kind) for kind in _REACHED])
    return list(dict.fromkeys(re.sub(r"\(\w+\)", "", name) for name in names))


def _digests(part: str) -> set[str]:
    return set(part.split())


def _follows(
    name: str, was: set[str], now: set[str], option: str, move: tuple[set[str], set[str]]
) -> bool:
    """Whether a variable moved exactly as an option did."""
    if was | now == {digest(True), digest(False)} and option not in name.lower():
        return False  # any two switches move alike half of the time
    return bool(was & move[0] and now & move[1])
