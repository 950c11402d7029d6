"""The `command` of a sweep file, with `cwd` and `metrics`: its checks, version and objective."""

from __future__ import annotations

import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from parbo import checks
from parbo.record.results import clean_text
from parbo.space.space import Space
from parbo.sweep.arguments import Arguments
from parbo.sweep.command import TRIAL_FILE_VARIABLE, Command
from parbo.sweep.output import check_patterns
from parbo.sweep.program_files import ProgramFiles
from parbo.usercode.comments import without_comments
from parbo.usercode.digest import digest
from parbo.usercode.ledger import Ledger
from parbo.usercode.source import source_digest

logger = logging.getLogger("parbo")


class Program:
    """A command as the driver sees it. `folder` is that of the sweep file."""

    def __init__(
        self, words: object, cwd: Path | None, metrics: object, space: Space, folder: Path
    ) -> None:
        with checks.at("command"):
            self._arguments = Arguments(words, space)
        self._words, self._metrics, self._space = self._arguments.words, metrics, space
        self._folder, self._cwd = folder.absolute(), cwd and cwd.absolute()
        self.files = ProgramFiles(self._words, self._cwd, self._folder)

    def check(self, required: Sequence[str]) -> dict[str, re.Pattern[str]] | None:
        """Find the mistakes that show on any machine, and return the patterns of `metrics`."""
        with checks.at("metrics"):
            return None if self._metrics is None else check_patterns(self._metrics, required)

    def scripts(self) -> list[Path]:
        """The scripts that the command names relative to the sweep file."""
        found = self.files.paths().items()
        return [path for index, path in found if not self._words[index].startswith(("/", "~"))]

    def parts(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """The command's version. Files are named from the sweep file, so a project can move."""
        home = os.path.realpath(self._folder)
        cwd = self._cwd and os.path.relpath(os.path.realpath(self._cwd), home)
        parts = {"the command": digest(self._words), "cwd": digest(cwd)}
        parts["metrics"] = digest(self._metrics)
        for path, text in files.items():
            digest_of = source_digest if path.endswith(".py") else digest
            name = clean_text(os.path.relpath(path, home))
            parts[f"the file {name}"] = digest_of(without_comments(path, text))
        return parts

    def objective(
        self, required: Sequence[str], files: dict[str, bytes], ledger: Ledger
    ) -> Command:
        """The objective that runs the command on this copy of its files."""
        paths, scripts = self.files.paths(), self.files.scripts(files)
        self._check_start(paths.get(0))
        self._warn_of_unused_parameters(files)
        inputs, other_files = self.files.to_watch(files)
        not_python = {script.path for script in scripts.values() if not script.is_python}
        return Command(
            arguments=self._arguments,
            scripts=scripts,
            full_paths={index: str(path) for index, path in paths.items() if index not in scripts},
            files={path: text for path, text in files.items() if path not in not_python},
            sweep_folder=self._folder,
            cwd=self._cwd,
            has_module=self.files.has_module(),
            patterns=self.check(required),
            goal=required[0],
            ledger=ledger,
            inputs=inputs,
            other_files=other_files,
            outputs=self.files.outputs(files),
            hint=self._hint(paths),
        )

    def _check_start(self, program: Path | None) -> None:
        word = self._words[0]
        if self._cwd and not self._cwd.is_dir():
            raise ValueError(f"cwd: there is no folder {self._cwd}; name it from the sweep file")
        if program and program.exists() and not os.access(program, os.X_OK):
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

    def _hint(self, scripts: Mapping[int, Path]) -> str:
        return "".join(
            f"\nThe command runs in the trial's folder. For the {word} by the sweep file, "
            f'write "{{sweep.folder}}/{word}", or set cwd = ".".'
            for index, word in enumerate(self._words)
            if index and index not in scripts and word and not os.path.isabs(word)
            if self._cwd is None and os.path.exists(self._folder / word)
        )
