"""Packs the objective, with the user's own modules that it may import, to travel once."""

from __future__ import annotations

import io
import linecache
import marshal
import os
import re
import sys
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from parbo.run.worker.evaluation import Objective
from parbo.run.worker.payload import Payload, Script, Work
from parbo.run.worker.surroundings import Settings, Surroundings
from parbo.space.parameters import Choice, Ordinal
from parbo.space.space import Space
from parbo.usercode import hook
from parbo.usercode.modules import imports_of, is_user_path, sources_of

_RAY_DATA = re.compile(r"^[^#\n]*(\bray\.data\b|from ray import .*\bdata\b)", re.MULTILINE)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what a worker will need besides the pickle."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()  # that unpickling, or running the code, may import
        self.code_files: set[str] = set()
        self.definitions: dict[tuple[str, str], Any] = {}  # the scripts', by module and name
        self._scripts = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.modules.update(imports_of(value))
            self.code_files.add(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file's name
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif callable(value):
            self.modules.add(str(getattr(value, "__module__", "")))
        if isinstance(value, FunctionType | type) and value.__module__ in self._scripts:
            module, name = value.__module__, value.__qualname__
            if getattr(sys.modules.get(module), name, None) is value:
                self.definitions[module, name] = value
        return super().reducer_override(value)


def pack(objective: Objective, space: Space) -> Payload:
    """All that a worker needs to call the objective as this process would."""
    listed = {n: p.values for n, p in space.searched.items() if isinstance(p, Choice | Ordinal)}
    template = dict.fromkeys(space.entries) | space.fixed
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(Work(objective, template, dict(listed), space.nesting, Settings.capture()))
        pickler.dump(dict(pickler.definitions))
    except Exception as error:
        raise TypeError(
            f"the objective cannot be sent to Ray's workers ({error}); create locks, open files "
            "and connections inside it, or run it in this process with workers=0"
        ) from None

    scripts = [_script(name) for name in {"__main__", *(m for m, _ in pickler.definitions)}]
    files = _user_files({*pickler.code_files, *(s.file for s in scripts if s.file)})
    for script in scripts:  # a spawned child runs its top level
        with suppress(KeyError, SyntaxError):
            text = files[hook.canonical(script.file or "")]
            pickler.modules.update(imports_of(compile(text, script.name, "exec")))
        pickler.modules.add(script.run_as or "")
    sources = sources_of(pickler.modules)
    files |= sources.files
    cells = {n: linecache.getlines(n) for n in pickler.code_files if not os.path.isfile(n)}
    texts = [*map("".join, cells.values()), *(t.decode(errors="replace") for t in files.values())]
    uses_ray_data = any(map(_RAY_DATA.search, texts))
    surroundings = Surroundings.capture(sources.roots)
    return Payload(file.getvalue(), files, cells, scripts, surroundings, uses_ray_data)


def _script(name: str) -> Script:
    module = sys.modules[name]
    file = getattr(module, "__file__", None)
    run_as = getattr(module.__spec__, "name", None)
    return Script(name, file and os.path.abspath(file), run_as)


def _user_files(paths: set[str]) -> dict[str, bytes]:
    files = {}
    for path in filter(is_user_path, paths):
        with suppress(OSError):  # a notebook's cell, or code from a string
            files[hook.canonical(path)] = hook.read(path)
    return files
