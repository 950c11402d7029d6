"""Makes this process run the user's files from a copy of their text, under their own paths.

That keeps an edit out of a run's results, and serves nodes that lack the files. A command's Python
loads this file by itself, so it uses only the standard library and must run on Python 3.8.
"""

from __future__ import annotations

import ast
import linecache
import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from types import CodeType
from typing import Any, Callable, Iterable, Mapping  # noqa: UP035

served: dict[str, bytes] = {}  # the text of each file, by its canonical path
compiled: set[str] = set()  # those of the served files that have been run
# Each gets a module's path and its served text, if it has one, and gives the text to run.
adopters: list[Callable[[str, bytes | None], bytes | None]] = []

_names: set[str] = set()  # of the served files and their folders, to pass over other imports
_code_from_disk = SourceFileLoader.get_code


def canonical(path: str | os.PathLike[str]) -> str:
    """One spelling for a file. Its own name is kept, because a module is named after it."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def read(path: str | os.PathLike[str]) -> bytes:
    """The text that importing this file would run."""
    if canonical(path) in served:
        return served[canonical(path)]
    with open(path, "rb") as file:
        return file.read()


def serve(files: Mapping[str, bytes]) -> None:
    """Serve `files` from now on, in place of those that were served before."""
    files = {canonical(path): text for path, text in files.items()}
    if not served.items() <= files.items():
        _forget_modules()
    served.clear()
    served.update(files)
    _names.clear()
    for path, text in files.items():
        _names.update(os.path.splitext(path)[0].split(os.sep))
        _show_in_tracebacks(path, text)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
        sys.path_hooks.insert(0, _Script)
        # On the class, to reach files that others find: an editable install, or the user's code.
        SourceFileLoader.get_code = _get_code  # type: ignore[method-assign, assignment]


def find(name: str, folders: Iterable[str]) -> ModuleSpec | None:
    """Search `folders` in order as Python does, but as if the served files were all on disk."""
    folders = [folder for folder in folders if isinstance(folder, str)]  # Python ignores others
    stem = name.rpartition(".")[2]
    bases = [os.path.join(os.path.realpath(folder), stem) for folder in folders]
    for base in bases:
        for path in (os.path.join(os.path.realpath(base), "__init__.py"), f"{base}.py"):
            if path in served:
                return spec_from_file_location(name, path)
        spec = PathFinder.find_spec(stem, [os.path.dirname(base)])
        if spec is not None and spec.origin is not None:
            return spec_from_file_location(name, spec.origin)
    spec = ModuleSpec(name, None, is_package=True)  # folders without an __init__.py
    spec.submodule_search_locations = [
        base
        for base in bases
        if os.path.isdir(base) or any(path.startswith(base + os.sep) for path in served)
    ]
    return spec if spec.submodule_search_locations else None


def _forget_modules() -> None:
    """Drop all served modules, since even an unchanged one may hold parts of a changed one."""
    for path in served:
        linecache.cache.pop(path, None)
    modules = sys.modules.copy()
    files = {name: getattr(m, "__dict__", {}).get("__file__") for name, m in modules.items()}
    stale = {name for name, file in files.items() if file and canonical(file) in served}
    packages = {name.partition(".")[0] for name in stale - {"__main__"}}
    for name, file in files.items():
        if name.partition(".")[0] in packages and (name in stale or not file):
            del sys.modules[name]


def _show_in_tracebacks(path: str, text: bytes) -> None:
    """Also in `inspect.getsource`, from which TorchScript and Triton compile."""
    with suppress(SyntaxError, ValueError):  # not text
        lines = [f"{line}\n" for line in decode_source(text).rstrip("\n").split("\n")]
        linecache.cache[path] = (len(text), None, lines, path)  # with no time, it never expires


def _text_to_run(path: str) -> bytes | None:
    """None for a file that is to be read from the disk."""
    if f"{os.sep}site-packages{os.sep}" in path:  # most imports; spare them the look-up
        return None
    text = served.get(canonical(path))
    if path.endswith(".py"):
        for adopt in adopters:
            text = adopt(path, text)
    if text is not None:
        compiled.add(canonical(path))
        _show_in_tracebacks(path, text)
    return text


def _get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    if (text := _text_to_run(os.fspath(loader.path))) is None:
        return _code_from_disk(loader, name)
    return compile(text, loader.path, "exec", dont_inherit=True)


class _Finder:
    """Finds a served module even if its file has gone, or was never on this node."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if name == "__main__" or name.rpartition(".")[2] not in _names:
            return None
        spec = find(name, sys.path if path is None else path)
        if spec is not None and spec.origin is None:  # a mere folder, which Python may find too
            return PathFinder.find_spec(name, path) or spec
        return spec if spec is not None and spec.origin in served else None


class _Script(SourceFileLoader):
    """Runs a served file as the main program.

    Before `python train.py` or `runpy.run_path` reads a file, it asks the path hooks whether that
    is an archive. If one says so, the path goes on `sys.path` and its `__main__` module is run.
    """

    def __init__(self, path: str) -> None:
        if (text := _text_to_run(path)) is None:
            raise ImportError(f"{path} is not served")
        super().__init__("__main__", path)
        self._text = text

    def find_spec(self, name: str, target: object = None) -> ModuleSpec | None:
        return spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def get_code(self, fullname: str) -> CodeType:
        """Also undoes what tells an archive from a script: `sys.path[0]` and `__spec__`."""
        sys.path[sys.path.index(self.path)] = os.path.dirname(os.path.realpath(self.path))
        tree = ast.parse(self._text, self.path)
        # Nothing may stand before the docstring and the imports from __future__.
        start = int(ast.get_docstring(tree) is not None)
        start += sum(getattr(line, "module", None) == "__future__" for line in tree.body)
        tree.body[start:start] = ast.parse("__spec__ = __package__ = None").body
        return compile(tree, self.path, "exec", dont_inherit=True)
