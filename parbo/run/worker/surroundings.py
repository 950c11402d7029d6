"""What a script has set for its whole process, carried to the workers that run its objective."""

from __future__ import annotations

import importlib
import logging
import multiprocessing
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from parbo.run.worker import logs, variables
from parbo.usercode.modules import is_user_path

# Each node has its own values of these.
_NOT_CARRIED = ("RAY_", "PARBO_", "SLURM_", "PYTHON", "PATH", "LD_", "TMPDIR", "HOSTNAME")

# Settings that change results: the module, how to read and to set one, and its default.
_SETTINGS = (
    ("sys", "getrecursionlimit", "setrecursionlimit", "1000"),
    ("torch", "get_default_dtype", "set_default_dtype", "torch.float32"),
    ("torch", "get_float32_matmul_precision", "set_float32_matmul_precision", "highest"),
    ("torch", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms", "False"),
    ("torch", "is_grad_enabled", "set_grad_enabled", "True"),
)
# The same, for those that are read as a dict and set by keywords. Only the listed keys count.
_OPTIONS = (
    ("numpy", "geterr", "seterr", {"divide": "warn", "over": "warn", "invalid": "warn"}),
    ("numpy", "geterr", "seterr", {"under": "ignore"}),
    ("sklearn", "get_config", "set_config", {"transform_output": "default"}),
    ("sklearn", "get_config", "set_config", {"assume_finite": False}),
    ("sklearn", "get_config", "set_config", {"enable_metadata_routing": False}),
)


@dataclass(frozen=True)
class Surroundings:
    """Plain data. A worker needs it before it imports the user's modules, which may read it."""

    directory: str
    arguments: list[str]
    import_path: list[str]
    variables: dict[str, str]

    @classmethod
    def capture(cls, roots: list[str]) -> Surroundings:
        """`roots` hold the user's packages. An editable install keeps them off the path."""
        path = [entry for entry in map(os.path.abspath, sys.path) if is_user_path(entry)]
        inherited = psutil.Process().environ()  # as it was when the process started
        own = {
            name: value
            for name, value in os.environ.items()
            if inherited.get(name) != value
            if not name.startswith(_NOT_CARRIED) and not name.endswith("_VISIBLE_DEVICES")
        }
        return cls(os.getcwd(), list(sys.argv), list(dict.fromkeys(path + roots)), own)

    def install(self, undo: ExitStack) -> None:
        with suppress(OSError):  # this node may not share the driver's file system
            os.chdir(self.directory)
        undo.callback(setattr, sys, "path", sys.path)
        sys.path = [*self.import_path, *(e for e in sys.path if e not in self.import_path)]
        sys.argv = list(self.arguments)
        undo.enter_context(variables.changed(self.variables | variables.without_slurm_task()))


@dataclass(frozen=True)
class Settings:
    """Of Python and of libraries. A worker takes them on after its imports, as the script did."""

    loggers: list[logs.LoggerSetup]
    logging_disabled: int
    warning_filters: list[Any]
    start_method: str | None
    calls: list[tuple[str, str, str, Any]]  # a module, its getter, its setter and the value

    @classmethod
    def capture(cls) -> Settings:
        calls = []
        filters: Sequence[Any] = warnings.filters
        for module, getter, setter, default in _SETTINGS:
            if module in sys.modules and str(value := _call(module, getter)) != default:
                calls.append((module, getter, setter, value))
        for module, getter, setter, defaults in _OPTIONS:
            now = _call(module, getter) if module in sys.modules else defaults
            if changes := {key: now[key] for key in defaults if now[key] != defaults[key]}:
                calls.append((module, getter, setter, changes))
        return cls(
            logs.capture(),
            logging.root.manager.disable,
            # By name, so that no worker imports a library just to ignore its warnings.
            [(*f[:2], (f[2].__module__, f[2].__name__), *f[3:]) for f in filters],
            multiprocessing.get_start_method(allow_none=True),
            calls,
        )

    def install(self, undo: ExitStack) -> None:
        for logger in self.loggers:
            logger.install(undo)
        logging.disable(self.logging_disabled)
        undo.callback(multiprocessing.set_start_method, None, force=True)
        multiprocessing.set_start_method(self.start_method, force=True)
        warnings.resetwarnings()
        for action, message, (module, name), *where in self.warning_filters:
            if category := getattr(sys.modules.get(module), name, None):
                warnings.filters.append((action, message, category, *where))  # type: ignore[attr-defined]
        for module, getter, setter, value in self.calls:
            undo.callback(_set, module, setter, _call(module, getter))
            _set(module, setter, value)


def _call(module: str, name: str, *arguments: Any, **keywords: Any) -> Any:
    return getattr(importlib.import_module(module), name)(*arguments, **keywords)


def _set(module: str, setter: str, value: Any) -> None:
    if isinstance(value, dict):
        _call(module, setter, **value)
    else:
        _call(module, setter, value)
