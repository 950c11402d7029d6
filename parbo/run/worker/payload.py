"""What a worker needs for every trial of a run: the objective, its modules, the space's objects."""

from __future__ import annotations

import io
import linecache
import pickle
import runpy
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, reduce
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from parbo.run.worker import generators
from parbo.run.worker.evaluation import Objective
from parbo.run.worker.surroundings import Settings, Surroundings
from parbo.space.nesting import Nesting
from parbo.usercode import hook


@dataclass(frozen=True)
class Work:
    """The objective, and what turns a task's few numbers back into its params."""

    objective: Objective
    template: dict[str, Any]  # every dotted name in order, with the fixed values
    listed: dict[str, Sequence[Any]]  # the values of each choice, which a task names by index
    nesting: Nesting
    settings: Settings

    def params(self, searched: dict[str, Any]) -> dict[str, Any]:
        """`searched` holds a number, an index, or None for an inactive parameter."""
        params = dict(self.template)
        for name, key in searched.items():
            if key is None:
                del params[name]
            else:
                params[name] = self.listed[name][key] if name in self.listed else key
        return self.nesting.nest(params)


@dataclass(frozen=True)
class Assignment:
    """A value that a module has on the driver. `name` has a dot if it is that of a class."""

    module: str
    name: str
    value: Any

    def make(self) -> None:
        *owners, name = self.name.split(".")
        setattr(reduce(getattr, owners, import_module(self.module)), name, self.value)


@dataclass(frozen=True)
class Script:
    """A module whose top level ran on the driver only. Its definitions travel by value."""

    name: str
    file: str | None
    run_as: str | None  # its real name, after `python -m`

    def stand_in(self) -> ModuleType:
        """A module for those definitions. Pickle looks there, and so does a spawned child."""
        module = ModuleType(self.name)
        module.__spec__ = ModuleSpec(self.run_as, None) if self.run_as else None
        if self.file is None:
            return module
        module.__file__ = file = self.file
        top_level = cache(lambda: runpy.run_path(file, run_name=f"{self.name}_imported"))

        def look_up(name: str) -> Any:
            """Another module may import more from it than the objective has brought along."""
            if name.startswith("__") or name not in top_level():
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return top_level()[name]

        if self.name != "__main__":
            module.__getattr__ = look_up  # type: ignore[method-assign]
        return module


@dataclass(frozen=True)
class Payload:
    """It travels once. Our own code opens it, so that an import error fails just the trial."""

    pickled: bytes  # the `Work`, the values to assign, then each `Assignment`
    files: dict[str, bytes]  # the user's code as it was at the start
    cells: dict[str, list[str]]  # the lines of code that has no file, as in a notebook
    scripts: list[Script]
    imports: list[str]  # the modules that the scripts import only for their effect
    surroundings: Surroundings
    uses_ray_data: bool

    def open(self, undo: ExitStack, seed: int | None) -> Work:
        """Make this process like the script's. With a `seed`, its random numbers differ."""
        self.surroundings.install(undo)
        hook.serve(self.files)
        undo.callback(hook.serve, {})  # another run imports them anew, without these assignments
        for name, lines in self.cells.items():
            linecache.cache[name] = (0, None, lines, name)
        for name in self.imports:
            with suppress(Exception):  # it may be merely unused, and not work on this node
                import_module(name)
        unpickler = pickle.Unpickler(io.BytesIO(self.pickled))
        work: Work = unpickler.load()
        for script in self.scripts:
            if script.name == "__main__" or script.name not in sys.modules:
                sys.modules[script.name] = script.stand_in()
                undo.callback(_drop, script.name)
        sys.modules["__mp_main__"] = sys.modules["__main__"]  # its name in a spawned child
        unpickler.load()
        self._assign(unpickler.load())
        work.settings.install(undo)
        if seed is not None:
            generators.diverge(unpickler.memo.copy().values(), seed)
        return work

    def _assign(self, assignments: list[Assignment]) -> None:
        for assignment in assignments:
            assignment.make()
        for script in self.scripts:  # their functions have come with globals of their own
            own = {each.name: each.value for each in assignments if each.module == script.name}
            for value in own.values():
                if type(value) is FunctionType and value.__globals__.get("__name__") == script.name:
                    value.__globals__.update(own)


def _drop(name: str) -> None:
    if name != "__main__":
        sys.modules.pop(name, None)
