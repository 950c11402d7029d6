"""Executors run trials for the driver, and are its only source of time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from parbo.record.results import Step
from parbo.run.worker.evaluation import Outcome


@dataclass(frozen=True, eq=False)
class Attempt:
    """One run of a trial. Compared by identity: a late word from an earlier attempt is stale."""

    trial_id: int
    params: dict[str, Any]
    seed: int


@dataclass(frozen=True)
class Started:
    at: float
    node: str


Message = tuple[Attempt, Started | Outcome]
Judge = Callable[[Attempt, list[Step]], bool]  # takes reported steps; says whether to go on


class Executor(Protocol):
    def now(self) -> float:
        """Unix seconds, or simulated ones."""

    def capacity(self, wanted: int) -> int:
        """How many trials can run at once just now, given that `wanted` could be used."""

    def submit(self, attempt: Attempt) -> None: ...

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        """What has happened, after waiting at most `seconds` for something to. May be empty."""
