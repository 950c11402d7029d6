"""What the driver asks of an executor, and what it hears back."""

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
    folder: str  # its name below the study's `trials`
    fresh_starts: int = 0  # times that the folder was moved aside, for a node that has its own
    node: str | None = None  # the host that it must run on, even if that is set aside


@dataclass(frozen=True)
class Started:
    """An attempt has begun on the host `node`."""

    at: float
    node: str


Message = tuple[Attempt, Started | Outcome]
Judge = Callable[[Attempt, list[Step]], bool]  # takes reported steps; says whether to go on


class Executor(Protocol):
    """Runs attempts. Each gives `Started` and then an `Outcome`, unless it is cancelled."""

    def now(self) -> float:
        """Unix seconds, or simulated ones."""

    def capacity(self, wanted: int) -> int:
        """How many trials can run at once just now, given that `wanted` could be used."""

    def hosts(self) -> set[str]:
        """The live hosts that could hold a trial, whether or not they are set aside."""

    def set_aside(self, hosts: set[str]) -> None:
        """From now on just these hosts get no trials, and count in no capacity."""

    def submit(self, attempt: Attempt) -> None:
        """Start an attempt, or queue it until there is room."""

    def cancel(self, attempt: Attempt) -> None:
        """End one attempt, with the processes that it started."""

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        """What has happened, after waiting at most `seconds` for something to. May be empty."""
