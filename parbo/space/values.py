"""How parameter values are written in a journal, which holds text and never a pickle.

JSON's own scalars stand as they are. Any other object becomes `{"python": text}`: its literal, or
its name and a fingerprint. A resumed study matches that text to the objects in its space.
"""

from __future__ import annotations

import ast
import enum
import inspect
import math
import numbers
import os
from typing import Any

from parbo.usercode.fingerprint import fingerprint


class Described(str):
    """Stands for an object that is known only by its text in a journal."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def stored(value: Any) -> Any:
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if value is None or type(value) in (bool, int) or (type(value) is str and value.isprintable()):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    return {"python": _text(value)}


def restored(form: Any) -> Any:
    """The value behind a stored form, as far as that takes no code."""
    if not isinstance(form, dict):
        return form
    text = form["python"]
    try:
        value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return Described(text)
    return value if _text(value) == text else Described(text)


def identity(form: Any) -> tuple[type, Any]:
    """Tells stored values apart even where Python finds them equal, as with 1, 1.0 and True."""
    return (dict, form["python"]) if isinstance(form, dict) else (type(form), form)


def _text(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, numbers.Number | str | bytes | range | os.PathLike):
        return repr(value)
    if isinstance(value, dict):
        pairs = sorted(f"{_text(key)}: {_text(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_text, value)))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))}{',' * (len(value) == 1)})"
    if (inspect.isroutine(value) or inspect.isclass(value)) and not _is_anonymous(value):
        return f"<{value.__module__}.{value.__name__}>".replace("__main__.", "")
    name = getattr(value, "__name__", type(value).__name__).strip("<>")
    return f"<{name} {fingerprint(value, with_data=True)[:8]}>"


def _is_anonymous(value: Any) -> bool:
    """Whether other functions may go by the same name: lambdas, closures and bound methods."""
    return (
        value.__name__ == "<lambda>"
        or inspect.ismethod(value)
        or bool(getattr(value, "__closure__", None) or getattr(value, "__defaults__", None))
    )
