"""The Python that a sweep file names, as "train.py:score" or "package.module:score"."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from parbo import checks
from parbo.usercode import hook
from parbo.usercode.imports import imported_files


def source_of(reference: str) -> str:
    """The file or the module in a reference."""
    return reference.rpartition(":")[0].strip()


def files_of(reference: str, folder: Path) -> dict[str, bytes]:
    """The user's files that `load` would import. It runs none of them."""
    source = source_of(reference)
    if source.endswith(".py"):
        return imported_files([str((folder / source).parent)], scripts=[str(folder / source)])
    return imported_files([str(folder)], modules=[source])


def load(reference: str, folder: Path) -> Any:
    """Import what a reference names, from the sweep file's `folder`."""
    source, name = source_of(reference), reference.rpartition(":")[2].strip()
    module = _import(source, folder)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [found for found, value in vars(module).items() if callable(value)]
        raise ValueError(f"{source} has no {name!r}; {checks.suggest(name, public)}") from None


def _import(source: str, folder: Path) -> ModuleType:
    path, is_file = folder / source, source.endswith(".py")
    if is_file and not path.is_file() and hook.canonical(path) not in hook.served:
        nearby = [found.name for found in path.parent.glob("*.py")]
        remedy = checks.suggest(path.name, nearby) if nearby else "it is relative to the sweep file"
        raise ValueError(f"there is no file {path}; {remedy}")
    sys.path.insert(0, os.fspath(path.parent if is_file else folder))
    try:
        return _execute(path) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" at line {frames[-1].lineno}" if frames else ""
        remedy = 'mend it, and keep what only a script should do under if __name__ == "__main__"'
        if is_file and isinstance(error, ImportError) and "relative import" in str(error):
            module = ".".join(Path(source).with_suffix("").parts)
            remedy = f'name it as a module of its package, as in "{module}:..."'
        raise ValueError(
            f"importing {source} failed{line} with {type(error).__name__}: {error}; {remedy}"
        ) from None


def _execute(path: Path) -> ModuleType:
    """Run a file's top level, once. What it defines travels to the workers by value."""
    for name in (path.stem, f"_parbo_{path.stem}"):  # the second if the first is a library's
        if (module := sys.modules.get(name)) is None:
            break
        if getattr(module, "__file__", None) == str(path):
            return module
    spec = importlib.util.spec_from_file_location(name.replace(".", "_"), path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    cloudpickle.register_pickle_by_value(module)
    return module
