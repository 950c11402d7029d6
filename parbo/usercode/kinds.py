"""Questions about what kind of thing an object is, which a digest has to ask."""

from __future__ import annotations

import functools
import io
import sys
from types import CodeType, ModuleType
from typing import Any

from parbo.usercode.modules import is_user_path

PLAIN = frozenset({type(None), bool, int, float, complex, str})


def is_users(thing: Any) -> bool:
    """Whether a module, or the home of a class or function, is the user's and no library's."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    if module is None:  # loaded from a path, or by exec
        return True
    namespace = vars(module)
    path = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    return namespace.get("__name__") == "__main__" or (path is not None and is_user_path(path))


def is_importable(thing: Any) -> bool:
    """Whether a function's or a class's full name leads to it, and so to nothing else."""
    found = sys.modules.get(getattr(thing, "__module__", ""))
    for name in getattr(thing, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is thing


def is_anonymous(code: CodeType) -> bool:
    """Whether other code may go by the same name: a lambda, or a function inside a function."""
    return "<" in code.co_qualname


def is_open_file(value: object) -> bool:
    return issubclass(type(value), io.IOBase) and type(value) not in (io.StringIO, io.BytesIO)


def is_instance(value: object, *names: str) -> bool:
    """`isinstance` for classes by dotted name, which does not import their libraries."""
    return _is_subclass(type(value), names)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4096)
def _is_subclass(kind: type, names: tuple[str, ...]) -> bool:
    places = (dotted.rpartition(".") for dotted in names)
    bases = (getattr(sys.modules.get(module), name, None) for module, _, name in places)
    return any(base is not None and issubclass(kind, base) for base in bases)
