"""Runs trials on a simulated clock, so that tests and benchmarks can have a thousand workers."""

from __future__ import annotations

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from parbo.record.results import Step
from parbo.run.executors.protocol import Attempt, Judge, Message, Started
from parbo.run.worker.evaluation import Outcome, outcome_of

TimedObjective = Callable[[dict[str, Any]], tuple[Any, ...]]


class SimulatedExecutor:
    """`objective` returns its result, the seconds that it would have taken, and any steps.

    `workers` is a number, or one for each host.
    With `charge_driver`, the processor time of the driver passes on the simulated clock too.
    """

    def __init__(
        self,
        objective: TimedObjective,
        workers: int | Mapping[str, int],
        *,
        required: Sequence[str] = ("value",),
        charge_driver: bool = False,
    ) -> None:
        self._objective = objective
        self._slots = dict(workers) if isinstance(workers, Mapping) else {"simulated": workers}
        self._aside: set[str] = set()
        self._placed: dict[Attempt, str] = {}
        self._load: Counter[str] = Counter()
        self._required = required
        self._spent = time.process_time if charge_driver else lambda: 0.0
        self._offset = -self._spent()
        self._queue: list[tuple[float, int, Attempt, Started | Outcome | Step]] = []
        self._order = itertools.count()
        self._ahead: dict[Attempt, list[tuple[float, Outcome | Step]]] = {}  # last first

    def now(self) -> float:
        return self._offset + self._spent()

    def capacity(self, wanted: int) -> int:
        return sum(slots for host, slots in self._slots.items() if host not in self._aside)

    def hosts(self) -> set[str]:
        return set(self._slots)

    def set_aside(self, hosts: set[str]) -> None:
        self._aside = hosts

    def host_of(self, attempt: Attempt) -> str:
        """The host that it is pinned to, or else the one with the most room."""
        if attempt not in self._placed:
            usable = [host for host in self._slots if host not in self._aside] or list(self._slots)
            host = attempt.node or max(usable, key=lambda h: self._slots[h] - self._load[h])
            self._placed[attempt] = host
            self._load[host] += 1
        return self._placed[attempt]

    def cancel(self, attempt: Attempt) -> None:
        self._queue = [entry for entry in self._queue if entry[2] is not attempt]
        heapq.heapify(self._queue)
        self._ahead.pop(attempt, None)
        self._free(attempt)

    def _free(self, attempt: Attempt) -> None:
        if host := self._placed.pop(attempt, None):
            self._load[host] -= 1

    def submit(self, attempt: Attempt) -> None:
        started = self.now()
        result, seconds, *curve = self._objective(attempt.params)
        self._offset = started - self._spent()  # the objective's own time is not the driver's
        self.deliver(attempt, Started(started, self.host_of(attempt)))
        steps: list[Step] = curve[0] if curve else []
        self._ahead[attempt] = [
            (started + seconds, outcome_of(result, self._required, started + seconds)),
            *((started + seconds * step[0] / steps[-1][0], step) for step in reversed(steps)),
        ]
        self._advance(attempt)

    def deliver(self, attempt: Attempt, news: Started | Outcome) -> None:
        heapq.heappush(self._queue, (news.at, next(self._order), attempt, news))

    def _advance(self, attempt: Attempt) -> None:
        at, news = self._ahead[attempt].pop()
        if isinstance(news, Outcome):
            del self._ahead[attempt]
            self.deliver(attempt, news)
        else:
            heapq.heappush(self._queue, (at, next(self._order), attempt, news))

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        now = self.now()
        until = max(now, min(now + seconds, self._queue[0][0] if self._queue else now + 1))
        self._offset = until - self._spent()
        messages: list[Message] = []
        while self._queue and self._queue[0][0] <= until:
            at, _, attempt, news = heapq.heappop(self._queue)
            if isinstance(news, tuple):
                if not judge(attempt, [news]):
                    self._ahead[attempt] = [(at, Outcome(at, pruned=True))]
                self._advance(attempt)
                continue
            if isinstance(news, Outcome):
                self._free(attempt)
            messages.append((attempt, news))
        return messages
