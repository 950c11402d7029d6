"""Finds the user's own modules, as opposed to installed libraries."""

from __future__ import annotations

import dis
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import CodeType
from typing import NamedTuple

from parbo.usercode import hook

_PARBO_FOLDER = os.path.dirname(os.path.dirname(__file__))
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib") + os.sep, _PARBO_FOLDER + os.sep)


class Sources(NamedTuple):
    """Some of the user's modules, ready for `hook.serve`."""

    files: dict[str, bytes]  # by canonical path
    roots: list[str]  # the folders in which their top-level names are found


@cache
def is_user_path(path: str) -> bool:
    """Whether a file or folder is no part of Python, of parbo or of an installed library."""
    installed = {"site-packages", "dist-packages"} & set(path.split(os.sep))
    return not (installed or (path + os.sep).startswith((*_LIBRARY_FOLDERS, "<frozen")))


def user_location(name: str) -> str | None:
    """The file of a top-level module, or the folder of a package, if it is the user's own."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None or name in sys.stdlib_module_names:
        return None
    # A library may make up its own spec, and transformers puts a Path in it.
    path = str(next(iter(spec.submodule_search_locations or ()), spec.origin))
    return path if os.path.isabs(path) and is_user_path(path) else None


def module_files(name: str) -> dict[str, str]:
    """Module name to source file, for a top-level module of the user's and all below it."""
    location = user_location(name)
    if location is None or os.path.splitext(location)[1]:
        return {name: location} if location and location.endswith(".py") else {}
    return {f"{name}{below}": path for below, path in package_files(location).items()}


def package_files(package: str) -> dict[str, str]:
    """The source files in a package's folder, by the rest of their module's name: ".nets.cnn"."""
    package = os.path.realpath(package)
    paths = {path for path in hook.served if path.startswith(package + os.sep)}
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = filter(str.isidentifier, subfolders)
        paths.update(os.path.join(folder, name) for name in names)
    files = {}
    for path in sorted(paths):
        stem, suffix = os.path.splitext(path.removeprefix(package))
        if suffix == ".py" and os.path.basename(stem).isidentifier():
            files[stem.replace(os.sep, ".").removesuffix(".__init__")] = path
    return files


def sources_of(names: Iterable[str]) -> Sources:
    """The user's packages among these modules, whole, and those that they import in turn."""
    sources, names, seen = Sources({}, []), set(names), {"__main__", ""}
    while waiting := {name.partition(".")[0] for name in names} - seen:
        seen |= waiting
        for package in sorted(waiting):
            for path in module_files(package).values():
                with suppress(OSError, SyntaxError, ValueError):  # such a file may never be used
                    text = sources.files[hook.canonical(path)] = hook.read(path)
                    names.update(_imports_of_file(path, text))
            location = user_location(package)
            if (
                location
                and (root := os.path.dirname(hook.canonical(location))) not in sources.roots
            ):
                sources.roots.append(root)
    return sources


@cache
def _imports_of_file(path: str, text: bytes) -> frozenset[str]:
    return frozenset(imports_of(compile(text, path, "exec")))


def imports_of(code: CodeType) -> Iterator[str]:
    """The names in the import statements of a function or a module, nested ones included."""
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:  # most have none, and disassembly is slow
        yield from (s.argval for s in dis.get_instructions(code) if s.opname == "IMPORT_NAME")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_of(constant)
