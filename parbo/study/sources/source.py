"""Earlier results as every reader gives them: under this study's names, and not yet judged."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from parbo.record.trial import State
from parbo.space.space import Params

UNNAMED = "value"  # the name of a goal that was given none

# How a metric was matched: by its name; as one side names none; or although the names differ.
Basis = Literal["same", "unnamed", "other"]


class Match(NamedTuple):
    """What stands for one of this study's goals or constraints in a source."""

    title: str  # what the source calls it
    basis: Basis
    sign: int | None = None  # 1 if lower is better and -1 if higher is, where the source tells


@dataclass
class Row:
    """One earlier trial. Its values may lie outside this study's space."""

    place: str  # such as "line 3"
    state: State
    params: Params = field(default_factory=dict)  # by dotted name, just the matched ones
    metrics: dict[str, Any] = field(default_factory=dict)
    # Why the row is no result of this study's objective as it stands. The first is reported.
    flaws: list[str] = field(default_factory=list)
    unreadable: str = ""  # the flaw, if a cell that should hold a number holds something else


class Source(Protocol):
    params: list[str]  # the names of the space that the source has
    other_params: list[str]  # those that it varies and the space lacks
    metrics: dict[str, Match]

    def rows(self, *, with_other_metrics: bool) -> Iterator[Row]: ...

    def lacks_param(self, name: str) -> str:
        """The error for a parameter that it lacks."""

    def lacks_metric(self, name: str) -> str:
        """The error for a goal or a constraint that it lacks."""


def depends_on(name: str) -> str:
    return f"it depends on the parameter {name!r}, which the space must search or fix"
