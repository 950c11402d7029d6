"""What a worker needs for every trial of a run: the objective, its modules, the space's objects."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, FunctionType
from typing import Any

from parbo.run.worker.evaluation import Objective

Sources = dict[str, tuple[str, bytes]]  # module name to its path and its text


@dataclass(frozen=True)
class Work:
    objective: Objective
    template: dict[str, Any]  # every name in order, with the fixed values
    listed: dict[str, Sequence[Any]]  # the values of each choice, which a task names by index

    def params(self, searched: dict[str, Any]) -> dict[str, Any]:
        """`searched` holds a number, an index, or None for an inactive parameter."""
        params = dict(self.template)
        for name, key in searched.items():
            if key is None:
                del params[name]
            else:
                params[name] = self.listed[name][key] if name in self.listed else key
        return params


@dataclass(frozen=True)
class Payload:
    pickled_work: bytes  # opened by our own code, so that an import error fails just the trial
    sources: Sources
    import_path: list[str]
    directory: str

    def open(self) -> Work:
        with suppress(OSError):  # this node may not share the driver's file system
            os.chdir(self.directory)
        sys.path[:0] = [entry for entry in self.import_path if entry not in sys.path]
        sys.meta_path[:] = [f for f in sys.meta_path if not isinstance(f, _Snapshot)]
        sys.meta_path.insert(0, _Snapshot(self.sources))
        for name, (_, source) in self.sources.items():  # an earlier run may have had other text
            loader = getattr(sys.modules.get(name), "__loader__", None)
            if getattr(loader, "source", None) != source:
                sys.modules.pop(name, None)
        unpickler = pickle.Unpickler(io.BytesIO(self.pickled_work))
        work: Work = unpickler.load()
        for value in unpickler.memo.copy().values():
            if isinstance(value, FunctionType | type) and value.__qualname__.isidentifier():
                self._publish(value)
        return work

    def _publish(self, definition: FunctionType | type) -> None:
        """Let pickle find a function or class of the script, for a checkpoint or a process pool."""
        module, name = definition.__module__, definition.__qualname__
        is_users = module == "__main__" or module in self.sources
        if is_users and getattr(sys.modules.get(module), name, None) is not definition:
            definition.__module__ = "__main__"
            setattr(sys.modules["__main__"], name, definition)


class _Snapshot(MetaPathFinder):
    """Imports the user's modules as they were when the run began, under their own paths.

    That serves nodes without the files, and keeps an edit made during a run out of its results.
    """

    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        file, source = self._sources[name]
        return spec_from_file_location(name, file, loader=_Loader(name, file, source))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self.source = source

    def get_data(self, path: str) -> bytes:
        return self.source if path == self.path else super().get_data(path)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)
