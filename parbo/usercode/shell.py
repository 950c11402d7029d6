"""Tells from shell code which files it writes. Like `ledger`, it must run on Python 3.8.

No hook hears what a shell opens. A path that the code does not spell out is left out, because
a file that is wrongly taken for an output is no longer watched.
"""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from itertools import groupby, takewhile
from string import Template
from typing import Iterator  # noqa: UP035

_OWN_FOLDER = re.compile(
    r"""\$\((?:cd "?\$\()?dirname "?\$\{?(?:0|BASH_S)[^)]*\)(?:[^(\n]*pwd\))?"""
)
_SEPARATOR = re.compile(r"[;|&()]+|if|then|else|do")
_REDIRECTION = re.compile(r"&?>[>|]?")
_UNKNOWN = "$unknown"  # a path with a variable left in it is no output


def outputs(code: str, cwd: str | None, script: str | None = None) -> Iterator[str]:
    """The paths that `code` redirects to, or gives to tee, cp, mv or sed -i."""
    variables = {"PWD": cwd or _UNKNOWN}
    if script is not None:
        variables["_own_folder"] = os.path.dirname(script)
    tested: set[str] = set()  # what is only made if it is missing may well be the user's settings
    for command in _commands(_OWN_FOLDER.sub("${_own_folder}", code)):
        words = [Template(word).safe_substitute(variables) for word in command]
        if assignment := re.fullmatch(r"(?:export )?(\w+)=(.*)", " ".join(words)):
            variables[assignment[1]] = assignment[2]
        elif words[0] in ("cd", "pushd", "popd"):
            variables["PWD"] = os.path.join(variables["PWD"], words[-1] if words[1:] else _UNKNOWN)
        elif words[0] in ("[", "[[", "test"):
            tested.update(words)
        for target in _targets(words):
            path = os.path.join(variables["PWD"], target)
            if "$" not in path and (target not in tested or {">>", "-a", "-i"} & {*words}):
                yield os.path.normpath(path)


def _commands(code: str) -> Iterator[list[str]]:
    for line in code.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        with suppress(ValueError):  # a quote that goes on in the next line
            words = list(lexer)
            for is_separator, command in groupby(words, lambda w: bool(_SEPARATOR.fullmatch(w))):
                if not is_separator:
                    yield list(command)
            if "cd" in words and "(" in line:  # that may have held only inside the parentheses
                yield ["cd", _UNKNOWN]


def _targets(words: list[str]) -> list[str]:
    targets = [words[i + 1] for i, word in enumerate(words[:-1]) if _REDIRECTION.fullmatch(word)]
    plain = [*takewhile(lambda word: not re.fullmatch(r"[&<>|]+|\d", word), words)]
    if (words[0] in ("tee", "cp", "mv") and "-t" not in words) or words[:2] == ["sed", "-i"]:
        targets.append(plain[-1])
    return targets
