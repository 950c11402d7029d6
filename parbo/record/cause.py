"""Why a trial failed. It is set where the failure happens, and groups failures that are alike."""

from __future__ import annotations

import re
import traceback
from typing import Literal

from msgspec import Struct

from parbo.record.results import cause_of, clean_text

Kind = Literal[
    "raised",  # an exception
    "shape",  # the result is no number, or lacks a metric
    "not_finite",
    "exit",  # a command's exit code
    "crashed",
    "timeout",
    "memory",
    "lost",  # with its node or worker, which says nothing about the point
    "told",  # in words, through `Study.fail`
]

_LONGEST_SUMMARY = 300
_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_NUMBER = re.compile(r"(?<!code )(?<!signal )(?<![\w.])-?\d[\w.+-]*")


class Cause(Struct, frozen=True, omit_defaults=True):
    """A failure's kind, a line that says what happened, and the exception's type and place."""

    kind: Kind
    summary: str
    type: str = ""
    place: str = ""

    @property
    def group(self) -> tuple[str, ...]:
        """Equal for failures that have one cause."""
        if self.place:
            return self.type, self.place
        return self.kind, _NUMBER.sub("#", self.summary)


def cause_of_exception(error: BaseException) -> Cause:
    return cause_of_text("".join(traceback.format_exception(error)), "raised")


def cause_of_text(text: str, kind: Kind = "told") -> Cause:
    """The cause of an error that is known only as text, which may hold a traceback."""
    summary = clean_text(cause_of(text)[:_LONGEST_SUMMARY])
    if not (frames := _FRAME.findall(text)):
        return Cause(kind, summary)
    file, line, function = frames[-1]
    place = clean_text(f"{file}:{line} in {function}")
    return Cause("raised" if kind == "told" else kind, summary, summary.partition(":")[0], place)
