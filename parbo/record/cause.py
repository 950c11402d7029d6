"""Why a trial failed. It is set where the failure happens, and groups failures that are alike."""

from __future__ import annotations

import re
import traceback
from http import HTTPStatus
from typing import Literal

from msgspec import Struct

from parbo.record.results import clean_text
from parbo.record.tracebacks import Raised, exceptions_in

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

_LONGEST_SUMMARY = 300  # characters: a few lines of a terminal
_MOST_EXCEPTIONS = 4  # of one failure; each gets a share of the summary

# A number that says what went wrong, unlike a size or an index: an HTTP status or an exit code.
_PHRASES = "|".join(re.escape(status.phrase.lower()) for status in HTTPStatus if status >= 400)
_CODES = (  # in lower case; as one pattern they are several times slower
    re.compile(r"""(?:status|errno|signal|code)[ :='"]{1,3}(-?\d{1,3})\b"""),
    re.compile(r"""(?:http(?:/[\d.]+|\w* ?error)?|returned|response)[ :=\['"]{1,3}([45]\d\d)\b"""),
    re.compile(rf"([45](?<![\d.].)\d\d)\W{{1,3}}(?:client error|server error|{_PHRASES})"),
)
_DETAIL = re.compile(r"[\d/]|tmp")  # in a word that differs between trials: a number or a path
_COMPLAINT = re.compile(r"Error|Exception|ERROR|\berror:|\b[Ff]atal\b|\bpanic")


class Cause(Struct, frozen=True, omit_defaults=True):
    """A failure's kind, a line that says what happened, and the exception's type and place."""

    kind: Kind
    summary: str
    type: str = ""
    place: str = ""

    @property
    def group(self) -> tuple[str, ...]:
        """Equal for failures that have one cause."""
        lower = self.summary.lower()
        codes = sorted({code for pattern in _CODES for code in pattern.findall(lower)})
        if self.place:
            return self.type, self.place, *codes
        wording = [word for word in self.summary.split() if not _DETAIL.search(word)]
        return self.kind, " ".join(wording), *codes


def cause_of_exception(error: BaseException) -> Cause:
    return cause_of_text("".join(traceback.format_exception(error)), "raised")


def cause_of_text(text: str, kind: Kind = "told") -> Cause:
    """The cause of an error that is known only as text, which may hold tracebacks."""
    text = clean_text(text)
    if exceptions := exceptions_in(text):
        return _cause_of_exceptions(exceptions, "raised" if kind == "told" else kind)
    return Cause(kind, _cut(_complaint(text, is_told=kind == "told"), _LONGEST_SUMMARY))


def _cause_of_exceptions(exceptions: list[Raised], kind: Kind) -> Cause:
    """A wrapper is raised in one place whatever went wrong, so all of a chain or a group count."""
    members = [raised for raised in exceptions if not raised.is_group] or exceptions
    if len(members) < len(exceptions):
        members, joiner = sorted(members), "; and "  # tasks fail in any order
    else:
        members, joiner = members[::-1], "; after "
    distinct = list({(raised.type, raised.place): raised for raised in members}.values())
    if len(distinct) > _MOST_EXCEPTIONS:  # the two ends of a chain say most
        distinct = [*distinct[: _MOST_EXCEPTIONS - 1], distinct[-1]]
    lines = dict.fromkeys(map(str, distinct))
    summary = joiner.join(_cut(line, _LONGEST_SUMMARY // len(lines)) for line in lines)
    types = ", ".join(dict.fromkeys(raised.type for raised in distinct))
    places = "; ".join(dict.fromkeys(raised.place for raised in distinct if raised.place))
    return Cause(kind, summary, types, places)


def _complaint(text: str, is_told: bool) -> str:
    """The text from its last line that sounds like an error. Programs often sign off after it."""
    # Indented lines are a stack or a quoted output, unless a colon announces them.
    lines = re.sub(r":\s*\n\s+", ": ", text.strip()).splitlines()
    lines = [line for line in lines if line[:1].strip()]
    complaints = [at for at, line in enumerate(lines) if _COMPLAINT.search(line)]
    # With no such line, a person has begun with the point, and a program has ended with it.
    start = complaints[-1] if complaints else 0 if is_told else -1
    return " ".join(lines[start:])


def _cut(line: str, length: int) -> str:
    return line if len(line) <= length else f"{line[: length - 1]}…"
