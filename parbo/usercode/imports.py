"""Finds the user's files that a script imports, by reading them. It runs none of their code."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from functools import cache

from parbo.usercode import hook
from parbo.usercode.modules import is_user_path, package_files, user_location
from parbo.usercode.source import syntax

_ADDERS = ("append", "insert", "extend")
_LEVELS_UP = 3  # scripts put their own folder on sys.path, or one that is at most two above it


def imported_files(
    folders: Iterable[str], scripts: Iterable[str] = (), modules: Iterable[str] = ()
) -> dict[str, bytes]:
    """The text of these scripts and modules and of all that they import, by canonical path.

    Modules are looked for in `folders`, and then among those that this Python can import.
    """
    search = _Search(list(folders))
    for script in scripts:
        search.add_file(script)
    search.names.update(modules)
    return search.finish()


class _Search:
    def __init__(self, folders: list[str]) -> None:
        self.names: set[str] = set()  # one that ends in a dot stands for a whole package
        self._folders = folders
        self._files: dict[str, bytes] = {}
        self._find = cache(hook.find)  # the names in one package share their first parts
        self._installed = cache(user_location)

    def finish(self) -> dict[str, bytes]:
        """Look up every name, and again whenever a file has added folders to the search."""
        done: set[tuple[str, int]] = set()
        while waiting := {(name, len(self._folders)) for name in self.names} - done:
            done |= waiting
            for name, _ in sorted(waiting):
                installed = self._installed(name.partition(".")[0])  # such as by pip install -e
                elsewhere = [os.path.dirname(installed)] if installed else []
                self._add_module(name, self._folders + elsewhere)
        return self._files

    def add_file(self, path: str) -> None:
        path = hook.canonical(path)
        if path in self._files or not is_user_path(path):
            return
        try:
            self._files[path] = hook.read(path)
        except OSError:
            return  # if a trial does import this file, Python will say what is wrong with it
        if (tree := syntax(self._files[path])) is not None:
            for node in ast.walk(tree):
                if isinstance(node, (ast.Import, ast.ImportFrom, ast.Call)):
                    self._follow(node, os.path.dirname(path))

    def _add_module(self, name: str, folders: list[str]) -> None:
        """Add the module and the packages above it. The last part may be a mere attribute."""
        for part in name.split("."):
            if not part:
                for folder in folders:
                    for path in package_files(folder).values():
                        self.add_file(path)
            if not part or (spec := self._find(part, tuple(folders))) is None:
                return
            if spec.origin is not None and spec.origin.endswith(".py"):
                self.add_file(spec.origin)
            folders = list(spec.submodule_search_locations or ())

    def _follow(self, node: ast.AST, folder: str) -> None:
        match node:
            case ast.Import(names=names):
                self.names.update(alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                for alias in names:
                    name = f"{module}.{alias.name}" if module else alias.name
                    if level == 0:
                        self.names.add(name)
                    else:
                        self._add_module(name, [_above(folder, level - 1)])
            case ast.Call(func=function, args=[first, *_]):
                called = getattr(function, "id", getattr(function, "attr", ""))
                if called.endswith(("import_module", "__import__")):
                    self._add_computed(first)
                elif called in _ADDERS and ast.unparse(function).startswith("sys.path."):
                    self._guess_folders(folder, os.path.join("", *_texts(node)))

    def _add_computed(self, name: ast.expr) -> None:
        """Follow `import_module("nets.cnn")`. For `f"nets.{kind}"`, take the whole package."""
        start = next(_texts(name), "")
        if isinstance(name, ast.JoinedStr | ast.BinOp):
            start = start[: start.rfind(".") + 1]
        elif not isinstance(name, ast.Constant):
            return
        if start and not start.startswith("."):
            self.names.add(start)

    def _guess_folders(self, folder: str, text: str) -> None:
        """A wrong guess costs nothing, since only modules that are imported get taken."""
        for levels in range(_LEVELS_UP):
            guess = os.path.normpath(os.path.join(_above(folder, levels), text))
            if guess not in self._folders and os.path.isdir(guess):
                self._folders.append(guess)


def _above(folder: str, levels: int) -> str:
    return os.path.normpath(os.path.join(folder, *[os.pardir] * levels))


def _texts(node: ast.AST) -> Iterator[str]:
    """The string constants in an expression, from left to right."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        yield from _texts(child)
