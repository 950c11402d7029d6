"""The `command` of a sweep file, with `cwd` and `metrics`, and the files that make it up."""

from __future__ import annotations

import logging
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from parbo import checks
from parbo.record.results import clean_text
from parbo.space.space import Space
from parbo.sweep.arguments import Arguments
from parbo.sweep.command import TRIAL_FILE_VARIABLE, Command
from parbo.sweep.output import check_patterns
from parbo.sweep.scripts import Script
from parbo.usercode import hook
from parbo.usercode.digest import digest
from parbo.usercode.imports import imported_files
from parbo.usercode.ledger import SETTINGS, Ledger
from parbo.usercode.source import source_digest

logger = logging.getLogger("parbo")

MOST_SCRIPT_BYTES = 2**25  # a copy travels to every worker; a larger program is only watched

# Only these are looked for beside the sweep file. Any other name may be that of an output.
_SCRIPT = re.compile(r".+\.(py|r|jl|m|sh|bash|js|mjs|ts|rb|pl|php|lua|tcl|awk|jar|java|go)", re.I)
_PATH_IN_SHELL = re.compile(r"[\w./~+-]+")
_MODULE_IN_SHELL = re.compile(r"\s(?:-m|--module)\s+[\"']?([\w.]+)")
_FOLDERS_IN_SHELL = re.compile(r"(?:PYTHONPATH=|\bcd\s)(.*)")


class Program:
    """A command as the driver sees it. `folder` is that of the sweep file."""

    def __init__(
        self, words: object, cwd: Path | None, metrics: object, space: Space, folder: Path
    ) -> None:
        with checks.at("command"):
            self._arguments = Arguments(words, space)
        self._words, self._metrics, self._space = self._arguments.words, metrics, space
        self._folder, self._cwd = folder.absolute(), cwd and cwd.absolute()
        self._places = [os.path.realpath(place) for place in (cwd, folder) if place]

        self.words, self.own_files = self._words, self._scripts

    def check(self, required: Sequence[str]) -> dict[str, re.Pattern[str]] | None:
        """Find the mistakes that show on any machine, and return the patterns of `metrics`."""
        with checks.at("metrics"):
            return None if self._metrics is None else check_patterns(self._metrics, required)

    def scripts(self) -> list[Path]:
        """The scripts that the command names relative to the sweep file."""
        found = self._scripts().items()
        return [path for index, path in found if not self._words[index].startswith(("/", "~"))]

    def files(self) -> dict[str, bytes]:
        """What to copy: the command's scripts, the Python that those start, and its imports."""
        paths = {index: path for index, path in self._scripts().items() if self._is_copied(path)}
        scripts = [self._script(index, hook.read(path)) for index, path in paths.items()]
        code = self._shell_code(scripts)
        places = [*self._places, *(os.path.dirname(script.path) for script in scripts)]
        folders = [
            path
            for line in _FOLDERS_IN_SHELL.findall(code)
            for path in _paths_in(line, places)
            if os.path.isdir(path)
        ]
        folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        started = [script.path for script in scripts if script.is_python]
        started += [
            path
            for path in _paths_in(self._shell_code(scripts, words=False), places + folders)
            if path.endswith(".py") and os.path.isfile(path)
        ]
        modules = [f"{name}.__main__" for name in _MODULE_IN_SHELL.findall(code)]
        files = imported_files(places + folders, modules=modules)
        for path in started:
            files |= imported_files([os.path.dirname(os.path.realpath(path)), *folders], [path])
        return files | {script.path: script.text for script in scripts}

    def parts(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """The command's version. Files are named from the sweep file, so a project can move."""
        home = os.path.realpath(self._folder)
        cwd = self._cwd and os.path.relpath(os.path.realpath(self._cwd), home)
        parts = {"the command": digest(self._words), "cwd": digest(cwd)}
        parts["metrics"] = digest(self._metrics)
        for path, text in files.items():
            version = source_digest(text) if path.endswith(".py") else digest(text)
            parts[f"the file {clean_text(os.path.relpath(path, home))}"] = version
        return parts

    def objective(
        self, required: Sequence[str], files: dict[str, bytes], ledger: Ledger
    ) -> Command:
        """The objective that runs the command on this copy of its files."""
        paths = {index: hook.canonical(path) for index, path in self._scripts().items()}
        self._check_start(paths.get(0))
        self._warn_of_unused_parameters(files)
        scripts = {i: self._script(i, files[path]) for i, path in paths.items() if path in files}
        # A file that has no copy is named by its full path, since the command runs elsewhere.
        replaced = {index: [path] for index, path in paths.items() if index not in scripts}
        named = {*self._named_in_words(), *(path for (path,) in replaced.values())}
        places = [*self._places, *(os.path.dirname(script.path) for script in scripts.values())]
        in_scripts = {*_paths_in(self._shell_code([*scripts.values()], words=False), places)}
        inputs = {path for path in named if path.endswith(SETTINGS)}
        inputs |= {path for path in in_scripts if _SCRIPT.fullmatch(path)}
        return Command(
            arguments=self._arguments,
            scripts=scripts,
            replaced=replaced,
            files=files,
            sweep_folder=self._folder,
            cwd=self._cwd,
            module_folder=self._module_folder(),
            patterns=self.check(required),
            goal=required[0],
            ledger=ledger,
            inputs=sorted(inputs - files.keys()),
            other_files=sorted((named | in_scripts) - files.keys()),
            hint=self._hint(paths),
        )

    def _scripts(self) -> dict[int, Path]:
        """The program and the scripts that are files of the user's, by their word's index."""
        scripts = {}
        for index, word in enumerate(self._words):
            name = os.path.expanduser(word.removeprefix("{sweep.folder}/"))
            bases = [self._cwd, self._folder] if name == word and self._cwd else [self._folder]
            for path in (base / name for base in reversed(bases)):
                is_served = hook.canonical(path) in hook.served
                is_program = index == 0 and ("/" in word or is_served or os.access(path, os.X_OK))
                if (is_program or _SCRIPT.fullmatch(word)) and (is_served or os.path.isfile(path)):
                    scripts[index] = path
        return scripts

    def _script(self, index: int, text: bytes) -> Script:
        return Script(hook.canonical(self._scripts()[index]), text, tuple(self._words[:index]))

    def _is_copied(self, path: Path) -> bool:
        """Not so a tool that is installed, even in an environment inside the project."""
        is_in_project = hook.canonical(path).startswith(tuple(p + os.sep for p in self._places))
        is_tool = any((path.parent.parent / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
        is_users = (is_in_project and not is_tool) or _SCRIPT.fullmatch(path.name) is not None
        return is_users and os.access(path, os.R_OK) and path.stat().st_size <= MOST_SCRIPT_BYTES

    def _shell_code(self, scripts: Sequence[Script], words: bool = True) -> str:
        """The text in which to look for what gets started: shell scripts, and the command itself.

        Without `words`, only a word that follows `-c` counts.
        """
        pairs = zip(["", *self._words], self._words, strict=False)
        own = [word for before, word in pairs if words or re.fullmatch(r"-\w*c", before)]
        texts = [" ".join(own), *(os.fsdecode(s.text) for s in scripts if s.is_shell)]
        return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(texts))

    def _named_in_words(self) -> Iterator[str]:
        for word in self._words[1:]:
            for value in {word, word.partition("=")[2]}:
                path = value.replace("{sweep.folder}", str(self._folder))
                if self._cwd or os.path.isabs(path):
                    yield os.path.join(self._cwd or "", path)

    def _module_folder(self) -> str | None:
        """The sweep file's folder, if `python -m` would not find a module that lies there."""
        names = [name.partition(".")[0] for name in _MODULE_IN_SHELL.findall(self._shell_code([]))]
        is_there = any(hook.find(name, [str(self._folder)]) for name in names)
        return str(self._folder) if is_there and self._cwd is None else None

    def _check_start(self, program: str | None) -> None:
        word = self._words[0]
        if self._cwd and not self._cwd.is_dir():
            raise ValueError(f"cwd: there is no folder {self._cwd}; name it from the sweep file")
        if program and os.path.exists(program) and not os.access(program, os.X_OK):
            raise ValueError(
                f"command: {program} is not executable; run chmod +x on it, "
                "or put its interpreter first"
            )
        is_unknown_yet = "{" in word or os.path.isabs(word)  # only the workers may have it
        if program is None and not is_unknown_yet and ("/" in word or not shutil.which(word)):
            remedy = "check its name" if " " not in word else "give each argument its own quotes"
            raise ValueError(
                f"command: there is no program {word!r} in {self._cwd or self._folder}"
                f"{'' if '/' in word else ' or on PATH'}; {remedy}"
            )

    def _warn_of_unused_parameters(self, files: Mapping[str, bytes]) -> None:
        unused = [name for name in self._space.searched if not self._arguments.mentions(name)]
        texts = [*files.values(), *map(str.encode, self._words)]
        if unused and not any(TRIAL_FILE_VARIABLE.encode() in text for text in texts):
            logger.warning(
                'the command never mentions %s, so the search for it has no effect; add "{%s}", '
                '"{args}" or "{overrides}" to the command, unless the program reads $%s',
                ", ".join(map(repr, unused)),
                unused[0],
                TRIAL_FILE_VARIABLE,
            )

    def _hint(self, scripts: Mapping[int, str]) -> str:
        return "".join(
            f"\nThe command runs in the trial's folder. For the {word} by the sweep file, "
            f'write "{{sweep.folder}}/{word}", or set cwd = ".".'
            for index, word in enumerate(self._words)
            if index and index not in scripts and word and not os.path.isabs(word)
            if self._cwd is None and os.path.exists(self._folder / word)
        )


def _paths_in(shell_code: str, folders: Sequence[str]) -> Iterator[str]:
    """The existing paths that shell code may mean. `$HERE/src/a.py` is tried as `src/a.py` too."""
    for word in dict.fromkeys(_PATH_IN_SHELL.findall(shell_code)):
        for name in {os.path.expanduser(word), word.partition("/")[2]} - {""}:
            paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            yield from filter(os.path.exists, paths)
