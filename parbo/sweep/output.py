"""Reads the steps and the result from what a program prints."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from parbo import checks

Report = Callable[[float, float], None]

_LONGEST_LINE = 2**16  # characters; a progress bar may redraw for hours without ending its line
_REDRAW = re.compile(r"\r|\x1b\[\d*[AFG]")  # the cursor goes back to the line's start, or up
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class NoResult(Exception):
    """The output holds no result. The message says why, in one line."""


class LastLine:
    """The result is the last line of standard output, and JSON lines with a `step` are steps."""

    def __init__(self, goal: str, report: Report) -> None:
        self._goal, self._report, self._last = goal, report, ""

    def read(self, text: str, is_error: bool) -> None:
        if is_error:
            return
        for line in re.split("[\r\n]", text):
            self._last = line.strip() or self._last
            record = read_result(line) if '"step"' in line else None
            if isinstance(record, dict) and isinstance(record.get("step"), int | float):
                name = self._goal if self._goal in record else "value"
                if name in record:
                    self._report(record["step"], math.nan if record[name] is None else record[name])

    def result(self) -> object:
        if (result := read_result(self._last)) is not None:
            return result
        printed = f"its last line is {checks.show(self._last)}"
        raise NoResult(
            f"{printed if self._last else 'it printed nothing'}; print a number or a JSON object "
            "last, or give the sweep file's metrics a pattern"
        )


class Matches:
    """Each metric is its pattern's last match, and each match of the goal's pattern is a step."""

    def __init__(self, patterns: Mapping[str, re.Pattern[str]], goal: str, report: Report) -> None:
        self._patterns, self._goal, self._report = patterns, goal, report
        self._last: dict[str, str] = {}
        self._step = 0.0
        self._unfinished = {False: "", True: ""}  # the line that each stream is in

    def read(self, text: str, is_error: bool) -> None:
        """Only what stays on a terminal counts, so a progress bar's redraws do not."""
        *lines, rest = (self._unfinished[is_error] + text).split("\n")
        self._unfinished[is_error] = rest[-_LONGEST_LINE:]
        for line in lines:
            self._match(_REDRAW.split(line.rstrip("\r"))[-1])

    def _match(self, line: str) -> None:
        line = _COLOUR.sub("", line)
        for name, pattern in self._patterns.items():
            if matches := list(pattern.finditer(line)):
                self._last[name] = matches[-1][_value_groups(pattern)[0]] or ""
                if name == self._goal:
                    self._take_step(matches[-1].groupdict().get("step"), _number(self._last[name]))

    def _take_step(self, printed_step: str | None, value: float | None) -> None:
        """A script that resumes does not start at step 1, so its pattern may name the step."""
        step = self._step + 1 if printed_step is None else _number(printed_step)
        if value is not None and step is not None and step != self._step:  # a summary repeats one
            self._step = step
            self._report(step, value)

    def result(self) -> object:
        for line in self._unfinished.values():
            if line and not _REDRAW.search(line):  # the program did not end its last line
                self._match(line)
        for name, pattern in self._patterns.items():
            if name not in self._last:
                raise NoResult(f"no line matches the pattern for {name}, '{pattern.pattern}'")
            if _number(self._last[name]) is None:
                raise NoResult(
                    f"the pattern for {name} took {checks.show(self._last[name])}, which is not a "
                    r"number; narrow its group, as in ([-+.\w]+)"
                )
        return {name: _number(self._last[name]) for name in self._patterns}


def check_patterns(metrics: object, required: Sequence[str]) -> dict[str, re.Pattern[str]]:
    """The sweep file's `metrics`, compiled. With `goals = "min"`, a lone one gives the value."""
    example = r"""write metrics = { loss = 'loss: (\S+)' }, with single quotes"""
    if not isinstance(metrics, dict) or not all(isinstance(text, str) for text in metrics.values()):
        raise TypeError(f"expected patterns by name, got {checks.show(metrics)}; {example}")
    patterns = {}
    for name, text in metrics.items():
        try:
            patterns[name] = re.compile(text)
        except re.error as error:
            raise ValueError(f"{name}: '{text}' is no regular expression ({error})") from None
        if len(_value_groups(patterns[name])) != 1:
            raise ValueError(
                f"{name}: '{text}' needs exactly one group, around the number; {example}, "
                "and (?:...) for any other group"
            )
    if len(patterns) == 1 and [*required] == ["value"]:
        return {"value": patterns.popitem()[1]}
    for name in required:
        if name not in patterns:
            raise ValueError(
                f"there is no pattern for {name!r}; add one, or let goals and constraints name "
                f'the metrics here, as in goals = {{ {next(iter(patterns), "loss")} = "min" }}'
            )
    return patterns


def _value_groups(pattern: re.Pattern[str]) -> list[int]:
    return [i for i in range(1, pattern.groups + 1) if i != pattern.groupindex.get("step")]


def read_result(line: str) -> float | dict[str, Any] | None:
    """The number or the JSON object that a line holds, if it holds nothing else."""
    if not line.lstrip().startswith("{"):
        return _number(line)
    with suppress(ValueError, RecursionError):
        return dict(json.loads(line))
    return None


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None
