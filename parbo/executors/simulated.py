"""Runs trials on a simulated clock, so that tests and benchmarks can have a thousand workers."""

from __future__ import annotations

import heapq
import itertools
import time
from collections.abc import Callable
from typing import Any

from parbo.executors import Attempt, Message, Started
from parbo.worker.evaluation import Outcome, outcome_of

TimedObjective = Callable[[dict[str, Any]], tuple[object, float]]


class SimulatedExecutor:
    """`objective` returns its result and the seconds that it would have taken.

    With `charge_driver`, the processor time of the driver passes on the simulated clock too.
    """

    def __init__(
        self,
        objective: TimedObjective,
        workers: int,
        *,
        goal: str = "value",
        charge_driver: bool = False,
    ) -> None:
        self._objective = objective
        self._workers = workers
        self._goal = goal
        self._spent = time.process_time if charge_driver else lambda: 0.0
        self._offset = -self._spent()
        self._queue: list[tuple[float, int, Message]] = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._offset + self._spent()

    def capacity(self, wanted: int) -> int:
        return self._workers

    def submit(self, attempt: Attempt) -> None:
        started = self.now()
        result, seconds = self._objective(attempt.params)
        self._offset = started - self._spent()  # the objective's own time is not the driver's
        self.deliver(attempt, Started(started, "simulated"))
        self.deliver(attempt, outcome_of(result, self._goal, started + seconds))

    def deliver(self, attempt: Attempt, news: Started | Outcome) -> None:
        heapq.heappush(self._queue, (news.at, next(self._order), (attempt, news)))

    def wait(self, seconds: float) -> list[Message]:
        now = self.now()
        until = max(now, min(now + seconds, self._queue[0][0] if self._queue else now + 1))
        self._offset = until - self._spent()
        messages = []
        while self._queue and self._queue[0][0] <= until:
            messages.append(heapq.heappop(self._queue)[2])
        return messages
