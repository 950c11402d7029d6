"""Tells from shell code which files it writes. Like `ledger`, it must run on Python 3.8.

No hook hears what a shell opens. A path that the code does not spell out is left out, because
a file that is wrongly taken for an output is no longer watched.
"""

from __future__ import annotations

import itertools
import os
import re
import shlex
from contextlib import suppress
from string import Template
from typing import Iterator  # noqa: UP035

_OWN_FOLDER = re.compile(
    r"""\$\((?:cd "?\$\()?dirname "?\$\{?(?:0|BASH_S)[^)]*\)(?:[^(\n]*pwd\))?"""
)
_SEPARATORS = {";", ";;", "|", "||", "&", "&&", "(", ")", "then", "else", "do"}
_REDIRECTIONS = {">", ">>", ">|", "&>", "&>>"}


def outputs(code: str, cwd: str, script: str | None = None) -> Iterator[str]:
    """The paths that `code` redirects to, or gives to tee, cp, mv or sed -i."""
    variables = {"PWD": cwd}
    if script is not None:
        variables["_own_folder"] = os.path.dirname(script)
    for command in _commands(_OWN_FOLDER.sub("${_own_folder}", code)):
        words = [Template(word).safe_substitute(variables) for word in command]
        if assignment := re.fullmatch(r"(?:export )?(\w+)=(.*)", " ".join(words)):
            variables[assignment[1]] = assignment[2]
        elif words[0] in ("cd", "pushd"):
            variables["PWD"] = os.path.join(variables["PWD"], words[-1])
        for target in _targets(words):
            if "$" not in (path := os.path.join(variables["PWD"], target)):
                yield os.path.normpath(path)


def _commands(code: str) -> Iterator[list[str]]:
    for line in code.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):  # a quote that goes on in the next line
            for is_separator, words in itertools.groupby(list(lexer), _SEPARATORS.__contains__):
                if not is_separator:
                    yield list(words)


def _targets(words: list[str]) -> list[str]:
    targets = [words[index + 1] for index, word in enumerate(words[:-1]) if word in _REDIRECTIONS]
    if words[0] in ("tee", "cp", "mv") or words[:2] == ["sed", "-i"]:
        targets.append(words[-1])
    return targets
