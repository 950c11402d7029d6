"""How parameter values are written in a journal, which holds text and never a pickle.

JSON's own scalars stand as they are. Any other object becomes `{"python": text}`: its literal, or
its name and a digest. A resumed study matches that text to the objects in its space.
"""

from __future__ import annotations

import ast
import enum
import inspect
import math
import numbers
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from parbo.usercode.digest import digest
from parbo.usercode.kinds import is_importable, is_users

_LITERAL_CONTAINERS = (dict, set, frozenset, list, tuple)

# An object's id and its text as a run in this process left it -> its text before that run.
_before_own_changes: dict[tuple[int, str], str] = {}


class Described(str):
    """Stands for an object that is known only by its text in a journal."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def stored(value: Any, *, is_fixed: bool = False) -> Any:
    """The form of a value in a journal.

    A random generator's state tells two choices apart, but is no change to a fixed value.
    """
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or type(value) in (bool, int) or (type(value) is str and value.isprintable()):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    try:
        text = _text(value, is_exact=not is_fixed)
    except RecursionError:  # a list or dict that is very deep, or holds itself
        text = _name_and_digest(value, is_exact=not is_fixed)
    return {"python": _before_own_changes.get((id(value), text), text)}


def restored(form: Any) -> Any:
    """The value behind a stored form, as far as that takes no code."""
    if not isinstance(form, dict):
        return form
    text = form["python"]
    try:
        value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return Described(text)
    return value if _text(value, is_exact=True) == text else Described(text)


def identity(form: Any) -> tuple[type, Any]:
    """Tells stored values apart even where Python finds them equal, as with 1, 1.0 and True."""
    return (dict, form["python"]) if isinstance(form, dict) else (type(form), form)


@contextmanager
def keeping_forms(choices: Iterable[Any], fixed: Iterable[Any]) -> Iterator[None]:
    """An object that changes inside this block, as a model does when fitted, keeps its form."""
    values = [(value, False) for value in choices] + [(value, True) for value in fixed]
    before = [stored(value, is_fixed=is_fixed) for value, is_fixed in values]
    try:
        yield
    finally:
        for (value, is_fixed), was in zip(values, before, strict=True):
            if (now := stored(value, is_fixed=is_fixed)) != was:
                _before_own_changes[id(value), now["python"]] = was["python"]


def may_stand_for(old: Any, new: Any) -> bool:
    """Whether `old`, from a journal of format 1, may be the value that is now stored as `new`.

    That format had other digests and shorter names, so only literals and last names are compared.
    """
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return identity(old) == identity(new)
    return _bare(old["python"]) == _bare(new["python"])


def _bare(text: str) -> str:
    text = re.sub(r"(?<=[)\]}]) <\w+ [0-9a-f]{8}>", "", text)  # the mark of a container's subclass
    text = re.sub(r"^(\w+\.)+(?=[^\W\d]\w*\.\w+$)", "", text)  # the classes around an enum
    return re.sub(r"<(?:[^<>\s]*\.)?(\w+)(?: [0-9a-f]{8})?>", r"<\1>", text)


def _text(value: Any, is_exact: bool) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__qualname__.rpartition('<locals>.')[2]}.{value.name}"
    if value is None or isinstance(value, numbers.Number | str | bytes | range | os.PathLike):
        return repr(value)
    if type(value) in _LITERAL_CONTAINERS:
        return _literal(value, is_exact)
    if isinstance(value, _LITERAL_CONTAINERS):  # such as a named tuple
        return f"{_literal(value, is_exact)} {_name_and_digest(value, is_exact)}"
    if _is_known_by_name(value):
        return f"<{value.__module__}.{value.__qualname__}>".replace("__main__.", "")
    return _name_and_digest(value, is_exact)


def _literal(container: Any, is_exact: bool) -> str:
    if isinstance(container, dict):
        pairs = (f"{_text(k, is_exact)}: {_text(v, is_exact)}" for k, v in container.items())
        return "{" + ", ".join(sorted(pairs)) + "}"
    items = [_text(item, is_exact) for item in container]
    if isinstance(container, set | frozenset):
        return "{" + ", ".join(sorted(items)) + "}"
    if isinstance(container, list):
        return f"[{', '.join(items)}]"
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _is_known_by_name(value: Any) -> bool:
    """A loop can define one function many times, each with other defaults or variables."""
    if not (inspect.isroutine(value) or inspect.isclass(value)) or not is_importable(value):
        return False
    holds_values = inspect.isfunction(value) and (value.__defaults__ or value.__closure__)
    return not (holds_values and is_users(value))


def _name_and_digest(value: Any, is_exact: bool) -> str:
    name = getattr(value, "__name__", None) if callable(value) else None
    name = name if isinstance(name, str) else type(value).__name__
    return f"<{name.strip('<>')} {digest(value, is_exact=is_exact)[:8]}>"
