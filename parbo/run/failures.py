"""What becomes of a trial that has failed or is lost, and when a run that never works gives up."""

from __future__ import annotations

import errno
import logging
import math
import os
import shutil
from collections import Counter

from parbo.errors import RunFailed
from parbo.record.reach import Reach
from parbo.record.trial import Trial
from parbo.run.worker.evaluation import Outcome
from parbo.study.study import Study

logger = logging.getLogger("parbo")

MOST_LOSSES = 10  # times that a trial may be lost without a new step, before it is the cause

_FULL_DISK_BYTES = 2**20
_FAILURES_TO_GIVE_UP = 16  # with half of the space failing, that is one run in 65,000
_BUGS_TO_GIVE_UP = 5
_BUGS = {  # exceptions that seldom depend on the params
    *("NameError", "UnboundLocalError", "AttributeError", "KeyError", "TypeError"),
    *("ImportError", "ModuleNotFoundError", "SyntaxError", "FileNotFoundError"),
}


class FailurePolicy:
    """Counts each trial's retries and losses, and the failures before the first result."""

    def __init__(self, study: Study, retries: int) -> None:
        self._study, self._most_retries = study, retries
        self._retries: Counter[int] = Counter()
        self._losses: Counter[int] = Counter()
        self._reach = Reach()
        self._early: list[Trial] = []  # this run's failures, until it has a result
        self._has_result = self._has_pruned = False
        self._failures_to_give_up = _FAILURES_TO_GIVE_UP

    def requeue_after_failed_run(self) -> None:
        """After a run in which all failed, the mend may be outside the code: a package, a file."""
        history = self._study.history
        if history.stop_reason == "failed" and history.run is not None:
            since = history.run.at if history.results else -math.inf
            for trial in self._study.trials:
                is_recent = trial.state == "failed" and (trial.ended or 0) >= since
                if is_recent and not history.is_excluded(trial.id):
                    self._failures_to_give_up += 1  # or every run would end at the same points
                    self._study.requeue(trial)

    def runs_again(self, trial_id: int, outcome: Outcome) -> bool:
        """Whether a trial whose attempt gave this error gets another."""
        self._check_disk(outcome.error)
        if outcome.lost:
            if self._reach.extend(trial_id, self._study.history.attempt_curve(trial_id)):
                self._losses[trial_id] = 0
            self._losses[trial_id] += 1
            goes_on = self._losses[trial_id] <= MOST_LOSSES
        else:
            self._retries[trial_id] += 1
            is_misshapen = outcome.cause is not None and outcome.cause.kind == "shape"
            goes_on = self._retries[trial_id] <= self._most_retries and not is_misshapen
        if goes_on:
            summary = outcome.cause.summary if outcome.cause else outcome.error
            logger.warning("trial %d runs again: %s", trial_id, summary)
        return goes_on

    def follow(self, trial: Trial) -> None:
        """Take a trial that has finished."""
        self._retries.pop(trial.id, None)
        self._losses.pop(trial.id, None)
        if trial.state == "done":
            self._has_result, self._early = True, []
        elif trial.state == "pruned":  # it shows less, since the fault may come later in a trial
            self._has_pruned, self._early = True, []
        elif not self._has_result:
            self._early.append(trial)

    def is_hopeless(self, running: int) -> bool:
        """Whether the first failures mean a broken objective, and not a bad region of the space."""
        causes = [trial.cause for trial in self._early if trial.cause is not None]
        if any(cause.kind == "shape" for cause in causes):  # each costs a whole training
            return len(causes) + running >= _BUGS_TO_GIVE_UP
        is_one_bug = len({cause.group for cause in causes}) == 1 and causes[0].type in _BUGS
        return len(causes) >= (_BUGS_TO_GIVE_UP if is_one_bug else self._failures_to_give_up)

    @property
    def nothing_worked(self) -> bool:
        """Whether the run has ended on failures, without a result of its own."""
        return len(self._early) >= (_BUGS_TO_GIVE_UP if self._has_pruned else 1)

    def error(self) -> RunFailed:
        which = f"{'the last' if self._has_pruned else 'all'} {len(self._early)} trials"
        if len(self._early) == 1:
            which = "the last trial" if self._has_pruned else "the only trial"
        return RunFailed(
            f"{which} of this run failed; mend the objective and "
            f"run it again. The first error:\n{self._early[0].error}"
        )

    def _check_disk(self, error: str) -> None:
        """A trial that meets a full disk first would fail, and so would all that follow."""
        path, no_space = self._study.path, os.strerror(errno.ENOSPC)
        if path and no_space in error and shutil.disk_usage(path).free < _FULL_DISK_BYTES:
            raise OSError(
                errno.ENOSPC, f"No space left on the disk of {path}; free some and resume"
            )
