"""The steps that an objective reports, on their way to the driver."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable

from parbo.errors import Pruned
from parbo.record.results import Step, read_step

# Delivers steps and learns whether to go on. None means that they did not arrive.
Send = Callable[[list[Step]], bool | None]

# Asking takes a round trip, so quick steps travel together: until either of these has passed.
_MOST_SECONDS = 1.0
_MOST_GROWTH = 1.15


class Reporter:
    def __init__(self, send: Send, goal: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.unsent: list[Step] = []
        self.pruned = False
        self._send, self._goal, self._clock = send, goal, clock
        self._sent_step, self._sent_at = 0.0, clock()
        self._lock = threading.Lock()
        self._process: int | None = os.getpid()

    def report(self, step: object, value: object) -> None:
        step, value = read_step(step, value, self._goal)
        if os.getpid() != self._process:
            return  # a forked child must touch neither Ray nor the journal
        with self._lock:
            if self._process and not self.pruned:
                self.unsent.append((step, value))
                is_due = step >= _MOST_GROWTH * self._sent_step or math.isnan(value)
                if is_due or self._clock() - self._sent_at >= _MOST_SECONDS:
                    self._flush(step)
        if self.pruned:
            raise Pruned(f"the trial is ended early, at step {self._sent_step:g}")

    def close(self) -> None:
        """Silence any thread that outlives the trial."""
        with self._lock:
            self._process = None

    def _flush(self, step: float) -> None:
        go_on = self._send(self.unsent)
        self._sent_step, self._sent_at = step, self._clock()
        if go_on is not None:
            self.unsent, self.pruned = [], not go_on
