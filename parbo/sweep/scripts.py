"""A script that a command names, and how to start its copy so that it still finds its data."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from parbo.usercode.snapshot import STARTUP, write_private

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
_END_OF_OPTIONS = ("-", "--")  # after these, a shell would take -c for the name of a file


@dataclass(frozen=True)
class Script:
    """`before` holds the words of the command that precede it. A compiled program counts too."""

    path: str
    text: bytes
    before: tuple[str, ...]

    @property
    def is_python(self) -> bool:
        return self.path.endswith(".py") or self._runner.startswith("python")

    @property
    def is_shell(self) -> bool:
        takes_options = not {"-c", *_END_OF_OPTIONS} & {*self.before[-1:]}
        return not self.is_python and self._runner in SHELLS and takes_options

    @property
    def _first_line(self) -> list[str]:
        """The interpreter and its one argument, if the script is itself the program."""
        if self.before or not self.text.startswith(b"#!"):
            return []
        return os.fsdecode(self.text[2:].partition(b"\n")[0]).strip().split(maxsplit=1)

    @property
    def _runner(self) -> str:
        """The name of what may be its interpreter: the nearest word that is no option."""
        words = " ".join(self._first_line).split() or list(self.before)
        plain = [word for word in words if not word.startswith("-") and word != "pipefail"]
        return os.path.basename(plain[-1]) if plain else ""

    def words(self, copy: Path) -> list[str]:
        """What stands for it in a trial's command. It may write a private file at `copy`."""
        if self.is_python:  # the import hook swaps in the text
            return [*self._first_line, self.path]
        if self.is_shell:
            # The word after the code becomes $0. No shell lets BASH_SOURCE be set in that way.
            text = re.sub(r"(\$\{?)BASH_SOURCE(\[0\]|\b(?!\[))", r"\g<1>0", os.fsdecode(self.text))
            write_private(copy, os.fsencode(keep_startup(text)))
            shell = [word for word in self._first_line if word not in _END_OF_OPTIONS]
            return [*shell, "-c", f'eval "$(cat {shlex.quote(str(copy))})"', self.path]
        # Other languages cannot be told where they lie, so the original runs while it is the same.
        with suppress(OSError):
            if Path(self.path).read_bytes() == self.text:
                return [self.path]
        write_private(copy, self.text)
        copy.chmod(0o700)
        return [str(copy)]


def keep_startup(shell_code: str) -> str:
    """Code that sets PYTHONPATH would drop the folder that installs the import hook."""
    return re.sub(r"\bPYTHONPATH=", lambda found: f"{found[0]}{shlex.quote(STARTUP)}:", shell_code)
