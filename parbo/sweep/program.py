"""The `command` of a sweep file: its placeholders, and the files that make up its program."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import string
from pathlib import Path

from parbo import checks
from parbo.record.goals import check_goals
from parbo.space.space import Space
from parbo.sweep.command import Argument, Command

PLACEHOLDERS = ("trial.id", "trial.seed", "trial.folder", "sweep.folder")

# Only these are looked for beside the sweep file. Any other name may be that of an output.
_SCRIPT = re.compile(r".+\.(py|r|jl|m|sh|bash|js|mjs|ts|rb|pl|php|lua|tcl|awk|jar|java|go)", re.I)
_BRACES = "write {{ and }} for a brace itself"


class Program:
    def __init__(self, words: object, space: Space, folder: Path) -> None:
        self._folder = folder.absolute()
        with checks.at("command"):
            self.words = _check_words(words)
            self._arguments = [_parse(word, space) for word in self.words]
            self._joins_previous = [
                self._is_value_of_option(index, space) for index in range(len(self.words))
            ]

    def _is_value_of_option(self, index: int, space: Space) -> bool:
        """Whether this is the value of an option that goes when its parameter is inactive."""
        word, before = self.words[index], self.words[index - 1] if index else ""
        for _, name in self._arguments[index]:
            if name in space.searched and space.searched[name].when:
                if word == f"{{{name}}}" and re.fullmatch(r"--?\w[\w.-]*", before):
                    return True
                if not re.fullmatch(r"[-+\w.]+=" + re.escape(f"{{{name}}}"), word):
                    raise ValueError(
                        f"{name!r} is not always active, and {checks.show(word)} cannot be left "
                        f'out safely; write "--{name}", "{{{name}}}" or "{name}={{{name}}}"'
                    )
        return False

    def own_files(self) -> dict[int, Path]:
        """The program and its scripts that lie by the sweep file, by their place in the command."""
        files = {}
        for index, word in enumerate(self.words):
            path = self._folder / os.path.expanduser(word.removeprefix("{sweep.folder}/"))
            is_program = index == 0 and ("/" in word or os.access(path, os.X_OK))
            if (is_program or _SCRIPT.fullmatch(word)) and os.path.isfile(path):
                files[index] = path
        return files

    def version(self) -> str:
        """Changes with the command and with those files, wherever they have been copied to."""
        digest = hashlib.sha256(repr(self.words).encode())
        for path in self.own_files().values():
            if path.is_relative_to(self._folder):
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    def objective(self, goals: object) -> Command:
        files = self.own_files()
        self._check_program(files.get(0))
        groups: list[list[Argument]] = []
        for index, argument in enumerate(self._arguments):
            if not self._joins_previous[index]:
                groups.append([])
            groups[-1].append([(str(files[index]), None)] if index in files else argument)
        hints = [
            f"\nThe command runs in the trial's folder. For the {word} by the sweep file, "
            f'write "{{sweep.folder}}/{word}".'
            for index, word in enumerate(self.words)
            if index and index not in files and word and not os.path.isabs(word)
            if os.path.exists(self._folder / word)
        ]
        return Command(groups, self._folder, next(iter(check_goals(goals))), "".join(hints))

    def _check_program(self, file: Path | None) -> None:
        word = self.words[0]
        if file is not None and not os.access(file, os.X_OK):
            raise ValueError(
                f"command: {file} is not executable; run chmod +x on it, "
                "or put its interpreter first"
            )
        is_unknown_yet = "{" in word or os.path.isabs(word)  # only the workers may have it
        if file is None and not is_unknown_yet and ("/" in word or not shutil.which(word)):
            remedy = "check its name" if " " not in word else "give each argument its own quotes"
            raise ValueError(
                f"command: there is no program {word!r} in {self._folder}"
                f"{'' if '/' in word else ' or on PATH'}; {remedy}"
            )


def _check_words(words: object) -> list[str]:
    if not isinstance(words, list) or not words:
        raise TypeError(
            f"expected a list, got {checks.show(words)}; no shell splits it, "
            'so write ["./simulate", "--rate", "{rate}"]'
        )
    for word in words:
        if not isinstance(word, str) or "\0" in word:
            raise TypeError(f"an argument must be text, got {checks.show(word)}; put it in quotes")
    return words


def _parse(word: str, space: Space) -> Argument:
    try:
        pieces = list(string.Formatter().parse(word))
    except ValueError:
        raise ValueError(f"{checks.show(word)} has an unmatched brace; {_BRACES}") from None
    known = [*space.entries, *PLACEHOLDERS]
    for _, name, form, conversion in pieces:
        if name is not None and name not in known:
            remedy = checks.suggest(f"trial.{name}" if f"trial.{name}" in known else name, known)
            raise ValueError(f"unknown placeholder {checks.show(name)}; {remedy} ({_BRACES})")
        if form or conversion:
            raise ValueError(
                f"{checks.show(word)} formats {name!r}, so the program would get another value "
                f"than the study records; write {{{name}}}"
            )
    return [(text, name) for text, name, _, _ in pieces]
