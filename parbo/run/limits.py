"""When a run ends, and how many workers it can use."""

from __future__ import annotations

import math

from parbo.options import RunOptions
from parbo.record.events import RunStart
from parbo.record.history import History
from parbo.record.trial import MOST_TRIALS

CHANGEABLE = ("trials", "time_limit", "workers")  # by `parbo set`

_FEWEST_ROUNDS = 4  # the default number of workers leaves the model this many rounds to learn


class Limits:
    """A run's limits. Those that can change are read from the history, once it has begun."""

    def __init__(
        self, history: History, options: RunOptions, planned: RunStart, sampler_learns: bool
    ) -> None:
        self._history, self._learns = history, sampler_learns
        self._target, self._patience = options.target, options.patience
        self._planned, self._earlier_runs = (
            history.runs.as_changed(planned),
            len(history.runs.starts),
        )

    @property
    def _run(self) -> RunStart:
        has_begun = len(self._history.runs.starts) > self._earlier_runs
        return self._history.run if has_begun and self._history.run else self._planned

    @property
    def trials_left(self) -> int:
        """Running ones included. A retry runs even if the budget is spent."""
        unspent = (self._run.trials or MOST_TRIALS) - self._history.finished
        retries = self._retries()
        of_results = retries & self._history.retried.keys()
        return max(unspent, len(retries - of_results)) + len(of_results)

    def _retries(self) -> set[int]:
        return self._history.requested - self._history.asked_by_hand

    def seconds_left(self, now: float | None) -> float:
        limit = self._run.time_limit
        return math.inf if limit is None else limit - self._history.seconds(now)

    def reached(self, now: float | None) -> str | None:
        """The limit, if any, that ends the run even while trials are running."""
        if self._meets_target() and not self._retries():
            return "target"
        return "time_limit" if self.trials_left and self.seconds_left(now) <= 0 else None

    def holding(self, running: int) -> str | None:
        """The limit, if any, that lets no more trials start. A running one may yet lift it."""
        history = self._history
        if running >= self.trials_left:
            return "trials"
        if history.requested & history.waiting.keys():
            return None
        if self._meets_target():
            return "target"
        if self._patience is None or history.since_best < self._patience:
            return None
        # The first feasible result may be slow to come. Wait for it, if another limit ends that.
        can_wait = not history.front_ids and (self._run.trials or self._run.time_limit)
        return None if can_wait else "patience"

    def _meets_target(self) -> bool:
        history = self._history
        if self._target is None or history.best is None:
            return False
        return history.loss(history.best.metrics[history.goal]) <= history.loss(self._target)

    def workers(self) -> int:
        """How many trials should run at once."""
        wanted, budget = self._run.workers, self._run.trials or MOST_TRIALS
        if wanted is None:
            wanted = math.ceil(budget / _FEWEST_ROUNDS) if self._learns else budget
        return min(max(wanted, 1), self.trials_left)
