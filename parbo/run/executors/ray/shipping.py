"""Packs the objective, with the user's own modules that it may import, to travel once."""

from __future__ import annotations

import dis
import io
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from parbo.run.worker.evaluation import Objective
from parbo.run.worker.payload import Payload, Sources, Work
from parbo.space.parameters import Choice, Ordinal
from parbo.space.space import Space
from parbo.usercode.modules import is_user_path, module_files


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that unpickling the result, or running its code, may import."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(value, CodeType):
            self.modules.update(_imports(value))
        elif callable(value):
            self.modules.add(str(getattr(value, "__module__", "")))
        return super().reducer_override(value)


def pack(objective: Objective, space: Space) -> Payload:
    listed = {n: p.values for n, p in space.searched.items() if isinstance(p, Choice | Ordinal)}
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(Work(objective, dict.fromkeys(space.entries) | space.fixed, dict(listed)))
    except Exception as error:
        raise TypeError(
            f"the objective cannot be sent to Ray's workers ({error}); create locks, open files "
            "and connections inside it, or run it in this process with workers=0"
        ) from None
    import_path = [path for path in map(os.path.abspath, sys.path) if is_user_path(path)]
    return Payload(file.getvalue(), _sources(pickler.modules), import_path, os.getcwd())


def _sources(modules: set[str]) -> Sources:
    """The text of the user's packages among `modules`, and of those that they import in turn."""
    sources: Sources = {}
    seen = {"__main__", ""}
    while waiting := {name.partition(".")[0] for name in modules} - seen:
        seen |= waiting
        for package in waiting:
            for name, path in module_files(package).items():
                with suppress(OSError, SyntaxError, ValueError):  # such a file may never be used
                    sources[name] = path, Path(path).read_bytes()
                    modules.update(_imports(compile(sources[name][1], path, "exec")))
    for name, (path, _) in list(sources.items()):  # folders without an __init__.py
        for depth in range(1, name.count(".") + 1):
            folder = Path(path).parents[depth - 1 + path.endswith("__init__.py")]
            sources.setdefault(name.rsplit(".", depth)[0], (str(folder / "__init__.py"), b""))
    return sources


def _imports(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _imports(step.argval)
