"""Finds the user's own modules, as opposed to installed libraries."""

from __future__ import annotations

import importlib.util
import os
import sys
import sysconfig
from functools import cache

_PARBO_FOLDER = os.path.dirname(os.path.dirname(__file__))
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib") + os.sep, _PARBO_FOLDER + os.sep)


@cache
def is_user_path(path: str) -> bool:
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
    path = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return path if path and os.path.exists(path) and is_user_path(path) else None


def module_files(name: str) -> dict[str, str]:
    """Module name to source file, for a top-level module of the user's and all below it."""
    location = user_location(name)
    if location is None or os.path.isfile(location):
        return {name: location} if location and location.endswith(".py") else {}
    files = {}
    for folder, subfolders, names in os.walk(location):
        subfolders[:] = sorted(filter(str.isidentifier, subfolders))
        package = (name + folder.removeprefix(location)).replace(os.sep, ".")
        for stem, suffix in map(os.path.splitext, sorted(names)):
            if suffix == ".py" and stem.isidentifier():
                module = package if stem == "__init__" else f"{package}.{stem}"
                files[module] = os.path.join(folder, stem + suffix)
    return files
