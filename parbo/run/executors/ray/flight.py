"""An attempt on its way: a task on each of its nodes, and how their outcomes make one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

from parbo.run.executors.protocol import Attempt
from parbo.run.worker.evaluation import Outcome
from parbo.run.worker.task import Order, Place


@dataclass(eq=False)
class Part:
    """One node's task. If that dies or is stopped, a second task looks at what it has left."""

    flight: Flight
    rank: int
    stream: Any
    node_id: str | None = None
    place: Place | None = None
    examination: Any = None
    is_stopped: bool = False
    start_by: float = math.inf  # set when a node dies to which it may have been sent

    @property
    def handle(self) -> Any:
        """What is ready when there is news."""
        return self.examination or self.stream


@dataclass(eq=False)
class Flight:
    """An attempt, with those of its parts that have yet to end."""

    attempt: Attempt
    order: Order
    group: Any = None  # the placement group of a trial on several nodes
    parts: list[Part] = field(default_factory=list)
    outcome: Outcome | None = None
    is_cancelled: bool = False

    @property
    def is_cut_short(self) -> bool:
        return self.is_cancelled or (self.outcome is not None and not self.outcome.succeeded)

    def take(self, part: Part, outcome: Outcome | None) -> None:
        """The first node gives the result, unless a part fails. The first to fail gives the cause.

        A lost node outranks a failure, since the other parts fail when they miss it.
        """
        self.parts.remove(part)
        before = self.outcome
        if outcome is None or (before is not None and before.pruned):
            return
        if outcome.succeeded:
            counts = part.rank == 0 and before is None
        else:
            counts = before is None or not before.error or (outcome.lost and not before.lost)
        if counts:
            if part.rank and outcome.error and part.place is not None:
                where = f"on node {part.rank} of the trial, {part.place.host}"
                outcome = replace(outcome, error=f"{outcome.error}\n({where})")
            self.outcome = replace(outcome, steps=before.steps if before else outcome.steps)
