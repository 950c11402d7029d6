"""The steps that an objective reports, on their way to the driver."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

from parbo.errors import Pruned
from parbo.record.results import Step

# Delivers steps and learns whether to go on. None means that they did not arrive.
Send = Callable[[list[Step]], bool | None]

# Asking takes a round trip, so quick steps travel together: until either of these has passed.
_MOST_SECONDS = 1.0
_MOST_GROWTH = 1.15

_STEPS_START_AGAIN = (
    "the objective's steps start again, which replaces what it had reported from there on, so "
    "early stopping may compare one fold with another; report the mean over the folds at each "
    "step, or the mean so far with the fold's number as the step"
)


class Reporter:
    """One attempt's reports. `unsent` travel with its outcome."""

    def __init__(self, send: Send) -> None:
        self.unsent: list[Step] = []
        self.pruned = False
        self.is_open = True
        self.warning = ""
        self._send = send
        self._sent_step, self._sent_at = 0.0, time.monotonic()
        self._last_step, self._last_reporter = -math.inf, 0
        self._lock = threading.Lock()

    def report(self, step: float, value: float, reporter: int = 0) -> None:
        """Raises `Pruned` if the trial should end. `reporter` tells its processes apart."""
        with self._lock:
            if self.is_open and not self.pruned:
                self._note_order(step, reporter)
                self.unsent.append((step, value))
                is_due = step >= _MOST_GROWTH * self._sent_step or math.isnan(value)
                if is_due or time.monotonic() - self._sent_at >= _MOST_SECONDS:
                    self._flush(step)
        if self.pruned:
            raise Pruned(f"the trial is ended early, at step {self._sent_step:g}")

    def close(self) -> None:
        """Silence any thread or child that outlives the trial."""
        self.is_open = False
        with self._lock:  # wait for one that is sending
            pass

    def _note_order(self, step: float, reporter: int) -> None:
        """Each rank of a distributed training may report the same step, which is no mistake."""
        if step > self._last_step:
            self._last_step, self._last_reporter = step, reporter
        elif step < self._last_step or reporter == self._last_reporter:
            self.warning = _STEPS_START_AGAIN

    def _flush(self, step: float) -> None:
        go_on = self._send(self.unsent)
        self._sent_step, self._sent_at = step, time.monotonic()
        if go_on is not None:
            self.unsent, self.pruned = [], not go_on
