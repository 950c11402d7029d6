"""A digest of what a function does, to notice on resume that it has changed.

It covers the function's bytecode, the user's own functions, classes and modules that it names,
the statements that define its globals, and the plain values that it was built with. It leaves out
what differs between two runs of one script: comments, line numbers, counters and caches.
"""

from __future__ import annotations

import ast
import dis
import functools
import hashlib
import inspect
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from types import CodeType, FunctionType, ModuleType
from typing import Any

from parbo.usercode.modules import is_user_path, module_files

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_VERSION = re.compile(r"(?P<python>\S+) (?P<bytecode>[0-9a-f]{16}) (?P<source>[0-9a-f]{16})")
_LOCAL = re.compile("FAST|DEREF|CELL|CLOSURE")  # instructions on a function's own variables
_MOST_SETTINGS = 1_000
_ADDED_BY_PYTHON = ("__repr__", "__replace__", "__annotate_func__")


def version_of(objective: object) -> str:
    """Bytecode is what runs, but differs between Pythons. The source's digest bridges those."""
    python = sys.implementation.cache_tag
    return f"{python} {fingerprint(objective)} {fingerprint(objective, from_source=True)}"


def same_version(old: str, new: str | None) -> bool:
    was, now = (_VERSION.fullmatch(version or "") for version in (old, new))
    if was is None or now is None:
        return old == new
    part = "bytecode" if was["python"] == now["python"] else "source"
    return was[part] == now[part]


def fingerprint(value: object, *, with_data: bool = False, from_source: bool = False) -> str:
    """`with_data` also covers lists, dicts and arrays, which tells two choices apart."""
    digest = hashlib.sha256()
    for part in _Walk(with_data, from_source).parts(value):
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)
        elif isinstance(step.argval, frozenset):  # its order differs between processes
            yield step.opname, sorted(map(repr, step.argval))
        elif step.opname != "NOP":
            yield step.opname, None if step.opcode in dis.hasjrel else step.argval


def _statements(path: str | None) -> list[ast.stmt]:
    with suppress(OSError, SyntaxError, ValueError):
        return ast.parse(Path(path or "").read_bytes()).body
    return []


def _assignments(path: str | None) -> dict[str, list[ast.stmt]]:
    """For each name, the top-level statements that assign to it or to one of its items."""
    found: dict[str, list[ast.stmt]] = {}
    for statement in _statements(path):
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for node in ast.walk(ast.Tuple(list(targets))):
                if isinstance(node, ast.Name):
                    found.setdefault(node.id, []).append(statement)
    return found


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType)


def _items(value: list[Any] | dict[Any, Any]) -> list[Any]:
    return [*value.keys(), *value.values()] if isinstance(value, dict) else value


_first_seen: dict[int, tuple[object, str]] = {}  # holds each object, so that no id is used again


def _settings(value: list[Any] | dict[Any, Any]) -> str | None:
    """A small container of plain values, as it first was: it may be a log that trials add to."""
    if id(value) not in _first_seen and len(value) <= _MOST_SETTINGS:
        with suppress(TypeError, ValueError, RecursionError):
            if len(text := json.dumps(value, sort_keys=True)) <= 100 * _MOST_SETTINGS:
                _first_seen[id(value)] = value, text
    return _first_seen.get(id(value), (None, None))[1]


class _Walk:
    def __init__(self, with_data: bool, from_source: bool) -> None:
        self.with_data, self.from_source = with_data, from_source
        self.seen: dict[int, object] = {}  # holds each object, so that no id is used again
        self.written: set[str] = set()  # variables and attributes that the code itself changes
        self.assignments = functools.cache(_assignments)

    def parts(self, value: Any) -> Iterator[object]:
        if isinstance(value, _PLAIN):
            yield value
        elif isinstance(value, tuple):
            for item in value:
                yield from self.parts(item)
        elif id(value) not in self.seen:
            self.seen[id(value)] = value
            yield from self._object(value)

    def _object(self, value: Any) -> Iterator[object]:
        if isinstance(value, functools.partial):
            yield from self.parts((value.func, value.args, *sorted(value.keywords.items())))
        elif inspect.ismethod(value):
            yield from self.parts((value.__func__, value.__self__))
        elif isinstance(value, FunctionType) and is_user_path(value.__code__.co_filename):
            yield from self._function(value)
        elif isinstance(value, type):
            yield from self._class(value)
        elif inspect.isroutine(value) or isinstance(value, ModuleType):
            yield value.__name__
            yield from self.parts(getattr(value, "__wrapped__", None))
            if self.with_data:
                yield from self.parts(tuple(_closure(value).values()))
        elif isinstance(value, list | dict):
            yield None if self.with_data else _settings(value)
            yield from self.parts(tuple(x for x in _items(value) if self.with_data or _is_code(x)))
        elif self.with_data and hasattr(value, "__array__"):
            array = sys.modules["numpy"].asarray(value)
            yield array.shape
            yield repr(array.tolist()) if array.dtype.hasobject else array.tobytes()
        else:
            yield from self._instance(value)

    def _instance(self, value: object) -> Iterator[object]:
        yield from self.parts(type(value))
        attributes = getattr(value, "__dict__", None)
        if attributes is None and self.with_data and " at 0x" not in repr(value):
            yield repr(value)
        if self.with_data or callable(value) or _is_users(type(value)):
            for name, item in (attributes or {}).items():
                # scikit-learn's convention: a trailing underscore marks what was learned
                if name == "__wrapped__" or not (name in self.written or name.endswith("_")):
                    yield from self.parts(item)

    def _class(self, cls: type) -> Iterator[object]:
        if not _is_users(cls):
            yield cls.__name__
            return
        for name, member in vars(cls).items():
            if name in _ADDED_BY_PYTHON:
                continue
            function = getattr(member, "__func__", None) or getattr(member, "fget", member)
            if isinstance(function, FunctionType) or not name.startswith("_"):
                yield from self.parts(function)
        yield from self.parts(cls.__bases__)

    def _function(self, function: FunctionType) -> Iterator[object]:
        steps = list(_instructions(function.__code__))
        try:
            yield inspect.getsource(function.__code__) if self.from_source else steps
        except (OSError, IndexError, SyntaxError, TokenError):  # no source, or edited since
            if "__file__" in function.__globals__ and function.__code__.co_filename == "<string>":
                return  # generated, as by dataclass
            yield steps
        names = sorted({n for kind, n in steps if isinstance(n, str) and not _LOCAL.search(kind)})
        stores = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}
        if function.__name__ not in ("__init__", "__post_init__"):
            self.written.update(name for kind, name in steps if kind in stores)
        for kind, name in steps:
            if kind == "IMPORT_NAME":
                for module, path in module_files(name.partition(".")[0]).items():
                    if module == name or (
                        module.startswith(f"{name}.") and Path(path).stem in names
                    ):
                        yield [ast.unparse(statement) for statement in _statements(path)]
        yield from self.parts((function.__defaults__, *(function.__kwdefaults__ or {}).values()))
        for name, value in _closure(function).items():
            if name not in self.written:
                yield from self.parts(value)
        loaded = sorted({name for kind, name in steps if kind == "LOAD_GLOBAL"})
        yield from self._globals(function.__globals__, loaded, names)

    def _globals(
        self, namespace: dict[str, Any], wanted: list[str], attributes: list[str]
    ) -> Iterator[object]:
        path = namespace.get("__file__")
        for name in filter(namespace.__contains__, wanted):
            value = namespace[name]
            # The statement, not the value: SCRATCH = os.environ["TMPDIR"] differs in every job.
            statements = self.assignments(path).get(name, [])
            for statement in statements:
                yield from self._statement(statement, namespace)
            if isinstance(value, ModuleType):
                if id(value) not in self.seen and _is_users(value):
                    self.seen[id(value)] = value
                    yield from self._globals(vars(value), attributes, attributes)
                    del self.seen[id(value)]  # another function may use other names of it
            elif _is_code(value) or not (statements or name in self.written):
                yield from self.parts(value)
            elif isinstance(value, list | dict):
                yield from self.parts(tuple(filter(_is_code, _items(value))))

    def _statement(self, statement: ast.stmt, namespace: dict[str, Any]) -> Iterator[object]:
        """With the globals that it reads: DATA = load(SIZE) changes when either does."""
        yield ast.unparse(statement)
        if id(statement) not in self.seen:
            self.seen[id(statement)] = statement
            nodes = list(ast.walk(statement))
            read = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
            attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute)]
            yield from self._globals(namespace, [n for n in read if n[:2] != "__"], attributes)


def _closure(function: Any) -> dict[str, object]:
    values = {}
    for index, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # not assigned yet
            values[function.__code__.co_freevars[index]] = cell.cell_contents
    return values


def _is_users(thing: type | ModuleType) -> bool:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    path = getattr(module, "__file__", None)
    return is_user_path(path) if path else getattr(module, "__name__", "") == "__main__"
