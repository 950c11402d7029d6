"""Finds all that an objective depends on, and gives each function, file and variable a digest.

A part's name is the words that a person is shown, such as "the variable args.epochs". Its value is
a digest, or several separated by spaces where one thing can be written in several ways.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections import defaultdict, deque
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

from parbo.usercode import reach
from parbo.usercode.contents import Contents, class_contents
from parbo.usercode.digest import Digester, digest
from parbo.usercode.kinds import PLAIN, is_anonymous, is_users
from parbo.usercode.modules import is_user_path
from parbo.usercode.source import code_digest, read_source, source_digest

Parts = dict[str, str]

_MOST_PARTS = 400  # of one variable: enough for a large config, and small beside a journal

# By the id of a module's spec, which a reload replaces: the spec, and the file's digest back then.
_first_read: dict[int, tuple[object, str]] = {}


def survey(objective: object, held: tuple[object, ...]) -> Parts:
    """The parts of `objective`, and those of the code in the `held` objects."""
    with warnings.catch_warnings(action="ignore"):  # about pickling, which nobody asked for
        return _Survey(objective, held).parts()


class _Survey(Digester):
    """Digests an objective, and notes on the way the user's code and the globals that it reads."""

    def __init__(self, objective: object, held: tuple[object, ...]) -> None:
        super().__init__()
        self._objective, self._held = objective, held
        self._script_folder = _script_folder(objective)
        self._project = _project_folder(self._script_folder)
        self._parts: defaultdict[str, set[str]] = defaultdict(set)  # two things may share a name
        self._waiting: deque[tuple[str, str, str, object]] = deque()  # kind, name, place, value
        self._noted: dict[object, object] = {}
        self._skips_arrays = False

    def parts(self) -> Parts:
        self._skips_arrays = True  # only the code in the space's objects is of interest
        self.digest(self._held)
        self._skips_arrays = False
        self._known.clear()
        self._add("the", "objective", "", self._objective)
        while self._waiting:
            self._add(*self._waiting.popleft())
        return {
            name: next(iter(found)) if len(found) == 1 else digest(found)
            for name, found in self._parts.items()
        }

    def _add(self, kind: str, name: str, place: str, value: object) -> None:
        """The fields near a value's top get parts of their own, to trace a change to one."""
        waiting: deque[tuple[str, Any, tuple[object, ...]]] = deque([(name, value, ())])
        room = _MOST_PARTS
        while waiting:
            name, value, above = waiting.popleft()
            part = f"{'the variable' if above else kind} {name}{place}"
            if type(value) in PLAIN or issubclass(type(value), PurePath):
                self._parts[part].add(self._digest_leaf(value))
                continue
            if type(value) not in (set, frozenset):
                value, above = self.take_apart(value), (*above, value)
                apart = [label for label, item in value.fields.items() if _may_move(item)]
                if len(apart) <= room:
                    room -= len(apart)
                    for label in apart:
                        if not any(value.fields[label] is outer for outer in above):
                            waiting.append((name + label, value.fields[label], above))
                    value = Contents(value.core, value.fields | dict.fromkeys(apart, ...))
            self._parts[part].add(self.digest(value, above))

    def _digest_leaf(self, value: Any) -> str:
        """A path is also unchanged if it is the same as seen from the script, which may move."""
        value = str(value) if isinstance(value, PurePath) else value
        if type(value) is str and os.path.isabs(value):
            return f"{digest(value)} {digest([os.path.relpath(value, self._script_folder)])}"
        return digest(value)

    def plain(self, items: list[Any]) -> bytes:
        """Paths inside the project count from its folder."""
        written = super().plain(items)
        if os.fsencode(self._project) not in written:
            return written
        return super().plain([self._without_project(item) for item in items])

    def _without_project(self, item: object) -> object:
        if type(item) is str and f"{item}{os.sep}".startswith(self._project + os.sep):
            return ["project", item.removeprefix(self._project)]
        return item

    def take_apart(self, value: Any) -> Contents:
        kind = type(value)
        if self._skips_arrays and hasattr(kind, "__array__"):
            return Contents([])
        if issubclass(kind, type) and is_users(value):
            self._note_class(value)
            return Contents([value.__module__, value.__qualname__])
        if kind is FunctionType and is_user_path(value.__code__.co_filename):
            self._note_function(value)
        elif issubclass(kind, ModuleType) and is_users(value):  # as in getattr(models, name)
            for name, member in list(vars(value).items()):
                if not reach.starts_a_study(member):
                    self._note_global(vars(value), name)
        return super().take_apart(value)

    def _is_new(self, key: object, keep: object) -> bool:
        is_new = key not in self._noted
        self._noted[key] = keep  # so that an id in the key cannot go to another object
        return is_new

    def _note_class(self, cls: type) -> None:
        if self._is_new(id(cls), cls):
            place = self._place(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
            inside = class_contents(cls)
            members = {k: v for k, v in inside.fields.items() if not reach.starts_a_study(v)}
            self._waiting.append(
                ("the class", cls.__qualname__, place, Contents(inside.core, members))
            )

    def _note_function(self, function: FunctionType) -> None:
        code = function.__code__
        if not self._is_new((id(code), id(function.__globals__)), function):
            return
        place = self._place(function.__globals__)
        if not is_anonymous(code):
            self._parts[f"the function {code.co_qualname}{place}"].add(code_digest(code))
        read = list(reach.globals_read(function))
        for module, path in reach.files_imported(function).items():
            part = f"the file {_file_name(module, path)}"
            self._parts[part].add(source_digest(read_source(path)))
            read += reach.attributes_imported(function, module)
        for namespace, name in read:
            self._note_global(namespace, name)

    def _note_global(self, namespace: reach.Namespace, name: str) -> None:
        if not name.startswith("__") and self._is_new((id(namespace), name), namespace):
            value = namespace.get(name, NameError)
            self._waiting.append(("the variable", name, self._place(namespace), value))

    def _place(self, namespace: reach.Namespace) -> str:
        """Words for the module with this namespace. The script has none, so it can be renamed."""
        module, path = namespace.get("__name__"), namespace.get("__file__")
        if module in (None, "__main__") or path is None:
            return ""
        file = _file_name(str(module), path)
        if self._is_new(id(namespace), namespace):
            self._parts[f"the file {file}(edited)"].add(_edit_since_import(namespace))
        return f" in {file}"


def _may_move(item: Any) -> bool:
    """Whether a field could be or hold a setting. That spares a torch module's empty tables."""
    return type(item).__name__ not in ("dict", "OrderedDict", "set") or len(item) > 0


def _edit_since_import(namespace: reach.Namespace) -> str:
    """Workers import a module's file as it is now, while a notebook holds it as it was."""
    spec, now = namespace.get("__spec__"), source_digest(read_source(namespace["__file__"]))
    first = _first_read.setdefault(id(spec), (spec, now))[1]
    return digest(None) if spec is None or now == first else now


def _file_name(module: str, path: str) -> str:
    """The file's path from the top of its package."""
    depth = module.count(".") + 1 + path.endswith("__init__.py")
    return "/".join(Path(path).parts[-depth:])


def _script_folder(objective: object) -> str:
    """Where the objective's module lies, or else the script. A notebook works in its own folder."""
    for name in (getattr(objective, "__module__", None), "__main__"):
        path: str | None = getattr(sys.modules.get(str(name)), "__file__", None)
        if path and is_user_path(path):
            return os.path.dirname(os.path.abspath(path))
    return os.getcwd()


def _project_folder(script_folder: str) -> str:
    for folder in (Path(script_folder), *Path(script_folder).parents):
        if os.path.exists(folder / ".git") or os.path.exists(folder / "pyproject.toml"):
            return str(folder)
    return script_folder
