"""The trials that lead, and how long ago the lead last changed."""

from __future__ import annotations

import math

import numpy as np

from parbo.record.goals import Goals
from parbo.record.trial import Trial


class Front:
    """The feasible trials that no other beats on every goal. With one goal, the first best."""

    def __init__(self, goals: Goals) -> None:
        self.trials: dict[int, Trial] = {}
        self.since_gain = 0  # own trials that have finished since the last improvement
        self._goals = goals
        self._losses = np.empty((0, len(goals)))  # a row for each point of the front
        self._ties: list[list[int]] = []  # for each row, the trials that have its losses
        self._least_violation = math.inf

    def follow(self, trial: Trial, is_excluded: bool) -> None:
        """Take a trial that has finished."""
        if is_excluded:
            return
        if trial.state == "done" and self._improves(trial):
            self.since_gain = 0
        elif not trial.imported:
            self.since_gain += 1

    def _improves(self, trial: Trial) -> bool:
        if not all(name in trial.metrics for name in self._goals.required):
            return False  # from before a definition whose own record is damaged
        violation = self._goals.violation(trial.metrics)
        # Until a trial is feasible, coming closer to that is the progress.
        is_closer = violation < self._least_violation
        self._least_violation = min(self._least_violation, violation)
        return is_closer if violation else self._admit(trial)

    def _admit(self, trial: Trial) -> bool:
        losses = self._goals.losses(trial.metrics)
        if len(losses) == 1 and self.trials and self._losses[0, 0] <= losses[0]:
            return False  # the common case, without NumPy's overhead
        as_good = (self._losses <= losses).all(axis=1)
        if as_good.any():
            row = int(as_good.argmax())
            if self._losses[row].tolist() == losses:
                self._ties[row].append(trial.id)
                self.trials[trial.id] = trial
            return False
        beaten = (self._losses >= losses).all(axis=1)
        for row in np.flatnonzero(beaten)[::-1]:
            for trial_id in self._ties.pop(row):
                del self.trials[trial_id]
        self._losses = np.vstack([self._losses[~beaten], losses])
        self._ties.append([trial.id])
        self.trials[trial.id] = trial
        return True
