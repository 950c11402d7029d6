"""Finds the user's files that a `command` runs or names. It runs nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from parbo.sweep.scripts import Script
from parbo.usercode import hook, shell
from parbo.usercode.imports import imported_files
from parbo.usercode.ledger import SETTINGS, WATCHED

MOST_SCRIPT_BYTES = 2**25  # a copy travels to every worker; a larger program is only watched

# Only these are looked for beside the sweep file. Any other name may be that of an output.
_SCRIPT = re.compile(r".+\.(py|r|jl|m|sh|bash|js|mjs|ts|rb|pl|php|lua|tcl|awk|jar|java|go)", re.I)
_PATH = re.compile(r"[\w./~+-]+")
_MODULE = re.compile(r"\s(?:-m|--module)\s+[\"']?([\w.]+)")
_LINE_WITH_FOLDERS = re.compile(r"(?:PYTHONPATH=|\bcd\s)(.*)")
_COMMENT = re.compile(r"(?m)(^|\s)#.*")


class ProgramFiles:
    """`folder` is that of the sweep file. A file that the import hook serves counts as present."""

    def __init__(self, words: Sequence[str], cwd: Path | None, folder: Path) -> None:
        self._words, self._cwd, self._folder = words, cwd, folder
        self._project = [os.path.realpath(place) for place in (cwd, folder) if place]

    def paths(self) -> dict[int, Path]:
        """The program and the scripts that the command names as files, by their word's index."""
        paths: dict[int, Path] = {}
        for index, word in enumerate(self._words):
            name = os.path.expanduser(word.removeprefix("{sweep.folder}/"))
            bases = [self._cwd, self._folder] if name == word and self._cwd else [self._folder]
            for path in (base / name for base in bases):
                is_served = hook.canonical(path) in hook.served
                is_program = index == 0 and ("/" in word or is_served or os.access(path, os.X_OK))
                if (is_program or _SCRIPT.fullmatch(word)) and (is_served or os.path.isfile(path)):
                    paths.setdefault(index, path)
        return paths

    def scripts(self, copied: Mapping[str, bytes]) -> dict[int, Script]:
        """Those of `paths` that have a copy."""
        paths = {index: hook.canonical(path) for index, path in self.paths().items()}
        return {
            index: Script(path, copied[path], tuple(self._words[:index]))
            for index, path in paths.items()
            if path in copied
        }

    def to_copy(self) -> dict[str, bytes]:
        """The command's scripts, the Python that those start, and what that imports."""
        own = filter(self._can_be_copied, map(hook.canonical, self.paths().values()))
        texts = {path: hook.read(path) for path in own}
        scripts = [*self.scripts(texts).values()]
        code, places = self._other_code(scripts), self._places(scripts)
        with_words = f"{' '.join(self._words)}\n{code}"
        lines = "\n".join(_LINE_WITH_FOLDERS.findall(with_words))
        folders = [*filter(os.path.isdir, _paths_in(lines, places))]
        folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))

        modules = [f"{name}.__main__" for name in _MODULE.findall(with_words)]
        files = imported_files(places + folders, modules=modules)
        started = [script.path for script in scripts if script.is_python]
        started += [path for path in _paths_in(code, places + folders) if path.endswith(".py")]
        for path in started:
            files |= imported_files([os.path.dirname(os.path.realpath(path)), *folders], [path])
        return files | texts

    def to_watch(self, copied: Mapping[str, bytes]) -> tuple[list[str], list[str]]:
        """The named files without a copy: those that are surely inputs, and all of them."""
        scripts = [*self.scripts(copied).values()]
        in_words = {*self._in_words(), *map(str, self.paths().values())}
        in_code = {*_paths_in(self._other_code(scripts), self._places(scripts))}
        named = {
            path
            for path in map(hook.canonical, in_words | in_code)
            if path not in copied and (path.endswith(WATCHED) or self._is_users(path))
        }
        named -= {*map(hook.canonical, self.outputs(copied))}
        inputs = {hook.canonical(path) for path in in_words if path.endswith(SETTINGS)}
        return sorted(p for p in named if p in inputs or _SCRIPT.fullmatch(p)), sorted(named)

    def outputs(self, copied: Mapping[str, bytes]) -> list[str]:
        """The files that the command's shell code writes, outside the trial's folder."""
        cwd = str(self._cwd) if self._cwd else None
        paths = [path for code in self._inline_code() for path in shell.outputs(code, cwd)]
        for script in self.scripts(copied).values():
            if script.is_shell:
                paths += shell.outputs(os.fsdecode(script.text), cwd, script.path)
        return paths

    def has_module(self) -> bool:
        """Whether the command has `-m` with a module that lies beside the sweep file."""
        names = _MODULE.findall(" ".join(self._words))
        return any(hook.find(name.partition(".")[0], [str(self._folder)]) for name in names)

    def _is_users(self, path: str) -> bool:
        """Not so a tool that is installed, even in an environment inside the project."""
        environment = os.path.dirname(os.path.dirname(path))
        is_tool = any(os.path.exists(f"{environment}/{n}") for n in ("pyvenv.cfg", "conda-meta"))
        is_in_project = path.startswith(tuple(place + os.sep for place in self._project))
        return (is_in_project and not is_tool) or _SCRIPT.fullmatch(path) is not None

    def _can_be_copied(self, path: str) -> bool:
        is_readable = self._is_users(path) and os.access(path, os.R_OK)
        return is_readable and os.path.getsize(path) <= MOST_SCRIPT_BYTES

    def _places(self, scripts: Iterable[Script]) -> list[str]:
        """The folders from which a script may name a file."""
        return [*self._project, *(os.path.dirname(script.path) for script in scripts)]

    def _other_code(self, scripts: Iterable[Script]) -> str:
        """The code that is not Python."""
        texts = self._inline_code()
        texts += [os.fsdecode(s.text) for s in scripts if not s.is_python and b"\0" not in s.text]
        return _COMMENT.sub("", "\n".join(texts))

    def _inline_code(self) -> list[str]:
        """What follows a shell's `-c`."""
        pairs = zip(self._words, self._words[1:], strict=False)
        texts = [word for before, word in pairs if re.fullmatch(r"-\w*c", before)]
        return [text.replace("{sweep.folder}", str(self._folder)) for text in texts]

    def _in_words(self) -> Iterator[str]:
        """What the arguments name if they are paths, also after `--config=`."""
        for word in self._words[1:]:
            for value in {word, word.partition("=")[2]} - {""}:
                path = value.replace("{sweep.folder}", str(self._folder))
                if self._cwd or os.path.isabs(path):
                    yield os.path.join(self._cwd or "", path)


def _paths_in(code: str, folders: Sequence[str]) -> Iterator[str]:
    """The existing paths that code may mean. `$HERE/src/a.py` is tried as `src/a.py` too."""
    for word in dict.fromkeys(_PATH.findall(code)):
        for name in filter(None, (os.path.expanduser(word), word.partition("/")[2])):
            paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            yield from filter(os.path.exists, paths)
