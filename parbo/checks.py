"""Checks of user input. Each error names the place, the value and the remedy, in one line."""

from __future__ import annotations

import difflib
import math
import numbers
import os
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


def show(value: object) -> str:
    """A value as it appears in a message: short, and on one line."""
    return " ".join(_SHORT.repr(value).split())


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put the place in front of any input error raised inside."""
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{place}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def number(name: str, value: object, least: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        remedy = "; write it without quotes or a unit" if isinstance(value, str) else ""
        raise TypeError(f"{name} must be a number, got {show(value)}{remedy}")
    if not -sys.float_info.max <= cast(float, value) <= sys.float_info.max:
        raise ValueError(f"{name} must be a finite number, got {show(value)}")
    if value < least:
        raise ValueError(f"{name} must be at least {least:g}, got {value}")
    return float(value)


def positive(name: str, value: object) -> float:
    checked = number(name, value)
    if checked <= 0:
        raise ValueError(f"{name} must be above 0, got {value}")
    return checked


def whole(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> int:
    checked = number(name, value)
    if not checked.is_integer():
        raise ValueError(f"{name} must be a whole number, got {value}")
    exact = int(value) if isinstance(value, numbers.Integral) else int(checked)
    if exact < least:
        raise ValueError(f"{name} must be at least {least:,}, got {exact}")
    if exact > most:
        raise ValueError(f"{name} must be at most {most:,}, got {exact:,}")
    return exact


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be true or false, got {show(value)}")
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, got {show(value)}")
    return value


def function(name: str, value: object) -> object:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {show(value)}")
    return value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def path(name: str, value: object) -> str | os.PathLike[str]:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise TypeError(f"{name} must name a file or a folder, got {show(value)}")
    return value


def obeys(valid: Callable[[dict[str, Any]], object], params: dict[str, Any]) -> bool:
    """What the user's rule says of these params."""
    try:
        return bool(valid(params))
    except Exception as error:
        raise ValueError(
            f"valid raised {error!r} at {show(params)}; it must answer for all "
            "params, in which inactive parameters are absent"
        ) from error


def suggest(word: object, known: Collection[str]) -> str:
    """The remedy for an unknown word: the nearest known one, or all of them."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(word)[:100].lower(), by_lower, n=1)
    if nearest:
        return f"did you mean {by_lower[nearest[0]]!r}?"
    return f"use one of: {', '.join(list(known)[:30])}"


def one_of(name: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"unknown {name} {show(value)}; {suggest(value, known)}")
    return value


def all_of(name: str, given: Iterable[object], known: Collection[str]) -> None:
    for value in given:
        one_of(name, value, known)
