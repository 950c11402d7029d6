"""The one loop: fill the free workers, wait, tell."""

from __future__ import annotations

import errno
import logging
import math
import re
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from parbo.errors import RunFailed, SpaceExhausted
from parbo.options import RunOptions
from parbo.record.results import Step, cause_of
from parbo.record.trial import RunStart, RunStop, Trial, trial_seed
from parbo.run.executors.protocol import Attempt, Executor, Started
from parbo.run.worker.evaluation import Outcome
from parbo.search.bayes import BayesSampler
from parbo.study.study import MOST_TRIALS, Study

logger = logging.getLogger("parbo")

MOST_LOSSES = 10  # times that a trial may be lost in one run before it is taken for the cause

_FEWEST_ROUNDS = 4  # the default number of workers leaves the model this many rounds to learn
_FULL_DISK_BYTES = 2**20
_FAILURES_TO_GIVE_UP = 16
_BUGS_TO_GIVE_UP = 5
_BUG = re.compile(
    r"(Name|UnboundLocal|Attribute|Key|Type|Import|ModuleNotFound|Syntax|FileNotFound)Error"
    r"|the result is None"
)
_WRONG_SHAPE = re.compile("the result .*( has no '|; return a dict)")  # whatever its numbers


class Driver:
    def __init__(
        self,
        study: Study,
        executor: Executor,
        options: RunOptions,
        *,
        interruption: Callable[[], str | None] = lambda: None,
        show: Callable[[Trial | None], None] = lambda finished: None,
    ) -> None:
        self._study = study
        self._history = study.history
        self._executor = executor
        self._options = options
        self._interruption = interruption
        self._show = show
        self._budget = options.trials or MOST_TRIALS
        self._running: dict[int, Attempt] = {}
        self._losses: Counter[int] = Counter()
        self._retries: Counter[int] = Counter()
        self._exhausted = False
        self._any_result = False
        self._early_errors: list[str] = []  # of the trials that failed before the first result
        self._failures_to_give_up = _FAILURES_TO_GIVE_UP

    def run(self) -> None:
        """Run until a limit is reached, and leave the reason in `study.stop_reason`."""
        self._begin()
        try:
            while (reason := self._reason_to_stop()) is None:
                self._fill()
                if self._reason_to_stop() is None:
                    self._receive(self._seconds_left())
                self._show(None)
            self._receive(0.0, stopping=True)
        except BaseException:
            with suppress(OSError, ValueError):  # the journal may be the very cause
                self._end("error")
            raise
        nothing_worked = self._early_errors and not self._history.results
        is_limit = reason in ("trials", "time_limit", "exhausted")
        self._end("failed" if nothing_worked and is_limit else reason)
        if self._history.stop_reason == "failed":
            error = RunFailed(
                f"all {len(self._early_errors)} trials of this run failed; mend the objective and "
                f"run it again. The first error:\n{self._early_errors[0]}"
            )
            error.study = self._study
            raise error

    def _begin(self) -> None:
        study = self._study
        study.clock = self._executor.now
        # After a run in which all failed, the mend may be outside the code: a package, a file.
        if self._history.stop_reason == "failed":
            assert self._history.run is not None
            since = self._history.run.at if self._history.results else -math.inf
            for trial in study.trials:
                if trial.state == "failed" and (trial.ended or 0) >= since:
                    self._failures_to_give_up += 1  # or every run would end at the same points
                    study.requeue(trial)
        self._requeue_running()
        study.record(RunStart(study.clock(), self._options.trials, self._options.time_limit))

    def _end(self, reason: str) -> None:
        self._requeue_running()
        self._study.record(RunStop(self._executor.now(), reason))

    def _requeue_running(self) -> None:
        for trial in self._study.trials:
            if trial.state == "running":
                self._study.requeue(trial)

    def _seconds_left(self) -> float:
        limit = self._options.time_limit
        return math.inf if limit is None else limit - self._history.seconds(self._executor.now())

    def _reason_to_stop(self) -> str | None:
        return self._reason_to_cancel() or (None if self._running else self._reason_to_hold())

    def _reason_to_cancel(self) -> str | None:
        """A reason to stop that does not wait for running trials."""
        return self._interruption() or self._options.reached(self._history, self._executor.now())

    def _reason_to_hold(self) -> str | None:
        """A reason to start nothing more. A trial that is still running may yet remove it."""
        if self._history.finished + len(self._running) >= self._budget:
            return "trials"
        if self._options.out_of_patience(self._history):
            return "patience"
        if not self._any_result and _hopeless(self._early_errors, self._failures_to_give_up):
            return "failed"
        return "exhausted" if self._exhausted else None

    def _wanted_workers(self) -> int:
        wanted = self._options.workers
        if wanted is None:
            learns = isinstance(self._study.sampler, BayesSampler)
            wanted = math.ceil(self._budget / _FEWEST_ROUNDS) if learns else self._budget
        return min(max(wanted, 1), self._budget - self._history.finished)

    def _fill(self) -> None:
        if self._options.synchronous and self._running:
            return
        wanted = self._wanted_workers()
        workers = min(wanted, self._executor.capacity(wanted))
        while len(self._running) < workers and not (
            self._reason_to_cancel() or self._reason_to_hold()
        ):
            try:
                self._submit(self._study.ask())
            except SpaceExhausted:
                self._exhausted = True

    def _submit(self, trial: Trial) -> None:
        seed = trial_seed(self._history.definition.seed, trial.id)
        self._running[trial.id] = attempt = Attempt(
            trial.id, dict(trial.params), seed, str(trial.id)
        )
        self._executor.submit(attempt)

    def _receive(self, seconds: float, stopping: bool = False) -> None:
        finished = []
        for attempt, news in self._executor.wait(max(seconds, 0.0), self._judge):
            if self._running.get(attempt.trial_id) is not attempt:
                continue  # late or repeated: the trial has moved on
            if isinstance(news, Started):
                self._study.mark_started(attempt.trial_id, news.node, news.at)
            elif news.error and (stopping or self._interruption()):
                continue  # whatever is stopping the run may have ended it; it will run again
            elif trial := self._conclude(attempt.trial_id, news):
                finished.append(trial)
        for trial in finished:  # after all are saved, since a callback may raise
            self._show(trial)
            if self._options.callback is not None:
                self._options.callback(trial)

    def _judge(self, attempt: Attempt, steps: list[Step]) -> bool:
        if self._running.get(attempt.trial_id) is not attempt:
            return False
        self._study.record_steps(attempt.trial_id, steps)
        return not self._study.is_hopeless(attempt.trial_id)

    def _conclude(self, trial_id: int, outcome: Outcome) -> Trial | None:
        del self._running[trial_id]
        if outcome.steps:
            self._study.record_steps(trial_id, outcome.steps)
        if outcome.pruned:
            trial = self._study.prune(trial_id, ended=outcome.at)
            self._any_result |= trial.state == "pruned"
            if trial.error and not self._any_result:
                self._early_errors.append(trial.error)
            return trial
        if outcome.metrics is not None:
            self._any_result = True
            return self._study.tell(trial_id, outcome.metrics, ended=outcome.at)
        self._check_disk(outcome.error)
        tally, most = (
            (self._losses, MOST_LOSSES) if outcome.lost else (self._retries, self._options.retries)
        )
        tally[trial_id] += 1
        if tally[trial_id] <= most:
            logger.warning("trial %d runs again: %s", trial_id, cause_of(outcome.error))
            self._submit(self._history.trials[trial_id])
            return None
        error = f"lost {tally[trial_id]} times: {outcome.error}" if outcome.lost else outcome.error
        if not self._any_result:
            self._early_errors.append(error)
        return self._study.fail(trial_id, error, ended=outcome.at)

    def _check_disk(self, error: str) -> None:
        """A trial that meets a full disk first would fail, and so would all that follow."""
        path = self._study.path
        if path and "No space left" in error and shutil.disk_usage(path).free < _FULL_DISK_BYTES:
            raise OSError(
                errno.ENOSPC, f"No space left on the disk of {path}; free some and resume"
            )


def _hopeless(errors: list[str], most: int) -> bool:
    """Whether these first errors mean a broken objective, rather than a bad region of the space."""
    if len(errors) >= most:
        return True
    causes = set(map(cause_of, errors))
    is_one_bug = len(causes) == 1 and all(map(_BUG.match, causes))
    return len(errors) >= _BUGS_TO_GIVE_UP and (is_one_bug or all(map(_WRONG_SHAPE.match, causes)))
