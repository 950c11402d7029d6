"""Finds the exceptions in a text that holds Python's tracebacks.

It reads text, and not exception objects, because a command's stderr is text, and so is the
traceback that a child process sends inside its parent's message.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

# What torchrun and an exception group put in front of each line.
_MARGIN = re.compile(r"^(\[\w+\]: ?)?( *[|+] )?", re.MULTILINE)
# What starts a traceback, joins two of a chain, or parts the members of a group.
_BREAK = re.compile(
    r"^(?:.*Traceback \(most recent call last\):|.*another exception occurred:"
    r"|.*cause of the following exception:| *\+[-+]{4}.*)$",
    re.MULTILINE,
)
_FRAME = re.compile(r'( *)  File "(.*)", line (\d+)(?:, in (.*))?')
_HEAD = re.compile(r"([^\W\d][\w.<>()]*)(?::|$) ?(.*)")
_NAME_OF_EXCEPTION = re.compile(r"[\w.]*(Error|Exception)")
_GROUP = re.compile(r"\(\d+ sub-exceptions?\)")
_LIBRARY = re.compile(r"-packages/|/lib(64)?/python3|^<frozen ")
_TEMPORARY_NAME = re.compile(r"tmp\w{8}")  # as `tempfile` makes them


class Raised(NamedTuple):
    """One exception. Its place is empty if it was made but never raised."""

    type: str
    message: str  # on one line
    place: str

    def __str__(self) -> str:
        name = self.type.rpartition(".")[2]
        return f"{name}: {self.message}" if self.message else name

    @property
    def is_group(self) -> bool:
        return bool(_GROUP.search(self.message))


class _Frame(NamedTuple):
    path: str
    line: str
    function: str | None  # a syntax error has none

    def __str__(self) -> str:
        # Just the file's name: its folder differs between nodes, and between copies of the code.
        file = _TEMPORARY_NAME.sub("tmp…", self.path.rpartition("/")[2])
        return f"{file}:{self.line}" + (f" in {self.function}" if self.function else "")


def exceptions_in(text: str) -> list[Raised]:
    """In the order in which they are printed. It is empty unless the text has a traceback."""
    blocks = _BREAK.split(_MARGIN.sub("", text))
    found = [raised for block in blocks for raised in _read(block.strip("\n").splitlines())]
    return found if any(raised.place for raised in found) else []


def _read(lines: list[str]) -> Iterator[Raised]:
    """The exception that follows the last frame in the lines."""
    matches = {at: match for at, line in enumerate(lines) if (match := _FRAME.fullmatch(line))}
    if not matches:
        head = _HEAD.fullmatch(lines[0].strip()) if lines else None
        if head and _NAME_OF_EXCEPTION.fullmatch(head[1]):
            yield Raised(head[1], head[2], "")
        return
    last = max(matches)
    indent = len(matches[last][1])
    rest = [line[indent:] for line in lines[last + 1 :]]
    for at, line in enumerate(rest):
        if head := _HEAD.fullmatch(line):
            # The whole message, since its first line may be empty or say nothing.
            # Lines without a word, such as a row of dashes, are left out.
            words = [part for part in (head[2], *rest[at + 1 :]) if re.search(r"\w", part)]
            source = rest[:at][:1]  # all that a bare assert has to say
            message = " ".join(" ".join(words or source).split())
            frames = [_Frame(*match.group(2, 3, 4)) for match in matches.values()]
            yield Raised(head[1], message, _place(frames))
            return


def _place(frames: list[_Frame]) -> str:
    """Where it was raised; and if that is in a library, the user's line that led there."""
    own = [frame for frame in frames if not _LIBRARY.search(frame.path)]
    if own and own[-1] is not frames[-1]:
        return f"{own[-1]}, through {frames[-1]}"
    return str(frames[-1])
