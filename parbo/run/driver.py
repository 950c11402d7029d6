"""The one loop: fill the free workers, wait, tell."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from parbo.errors import SpaceExhausted, Stop
from parbo.options import RunOptions
from parbo.record.events import Note, RunStart, RunStop, Version
from parbo.record.results import Step
from parbo.record.trial import Trial, trial_seed
from parbo.run.commands import Obedience
from parbo.run.executors.protocol import Attempt, Executor, Started
from parbo.run.failures import MOST_LOSSES, FailurePolicy
from parbo.run.limits import Limits
from parbo.run.probes import Probes
from parbo.run.worker.evaluation import Outcome
from parbo.study.opening import UNKNOWN, Origin
from parbo.study.resume import new_version_note
from parbo.study.study import Study

logger = logging.getLogger("parbo")

_BUDGETS = ("trials", "time_limit", "patience", "exhausted")

# Called on every pass of the loop, so it must not block.
Companion = Callable[["Driver"], object]


class Driver:
    """Runs a study's trials on an executor until a limit is reached.

    `interruption` gives a reason to stop at once, and `show` hears of each finished trial.
    """

    def __init__(
        self,
        study: Study,
        executor: Executor,
        options: RunOptions,
        *,
        interruption: Callable[[], str | None] = lambda: None,
        show: Callable[[Trial | None], None] = lambda finished: None,
        companions: Sequence[Companion] = (),
        origin: Origin = UNKNOWN,
    ) -> None:
        self.study, self.history = study, study.history
        self._executor, self._options = executor, options
        self._interruption, self._show, self._companions = interruption, show, companions
        limits = options.trials, options.time_limit, options.workers
        self._planned = RunStart(0.0, *limits, origin.job, origin.job_start)
        learns = getattr(study.sampler, "learns", False)
        self._limits = Limits(study.history, options, self._planned, learns)
        self._failures = FailurePolicy(study, options.retries)
        self._probes = Probes(study, executor)
        self._commands = Obedience(study, self._cancel)
        self._running: dict[int, Attempt] = {}
        self.has_run_trials = False
        self._warnings: set[str] = set()
        self._is_exhausted = False
        self._is_stopped = False  # by the callback
        study.clock = executor.now
        self._failures.requeue_after_failed_run()
        if self._limits.reached(None) is None:
            self._probes.take_back_unexamined()
        self._requeue_running()

    def end_without_trials(self) -> bool:
        """End the run at once if it is to run nothing. That needs only the executor's clock."""
        limit = self._limits.reached(None) or self._limits.holding(running=0)
        reason = self._interruption() or (None if self._commands.are_waiting() else limit)
        if reason is None:
            return False
        self._begin()
        self._end(reason)
        return True

    def run(self) -> None:
        """Run until a limit is reached, and leave the reason in `study.stop_reason`."""
        self._begin()
        try:
            while True:
                self.attend()
                for companion in self._companions:
                    companion(self)
                self._fill()
                if reason := self._reason_to_stop():
                    break
                self._receive(self._seconds_to_wait())
                self._show(None)
            self._receive(0.0, stopping=True)
        except BaseException:
            with suppress(OSError, ValueError):  # the journal may be the very cause
                self._end("error")
            raise
        nothing_worked = self._failures.nothing_worked and not self._probes.can_probe
        self._end("failed" if nothing_worked and reason in _BUDGETS else reason)
        if self.history.stop_reason in ("failed", "outage"):
            error = self._probes.error() if reason == "outage" else self._failures.error()
            error.study = self.study
            raise error

    def attend(self) -> None:
        """What cannot wait for a trial that runs in this process to end."""
        self._commands.obey()
        self._probes.end_the_survivors()

    def wanted_workers(self) -> int:
        """How many trials and probes could run at once just now."""
        busy = len(self._running) + len(self._probes.running)
        wanted = int(self._probes.has_doubts) if self._reason_to_hold() else self._limits.workers()
        return max(wanted, busy)

    def note(self, topic: Literal["node", "job"], subject: str, state: str, text: str) -> None:
        """Record something that happened around the trials."""
        self.study.record(Note(self._executor.now(), topic, subject, state, text))

    def new_version(self, version: Version, changed: list[str]) -> None:
        """Record that some parts of the objective have changed under the run."""
        changes = [f"{name} has changed" for name in changed]
        old = self.history.definition
        digests = old.version and replace(old.version, parts=version.parts)
        new = replace(old, version=digests, generation=old.generation + 1)
        self.study.record(new_version_note(new, changes, self._executor.now()))
        self.study.record(new)
        self._probes.forget_outdated()

    def _begin(self) -> None:
        self.study.record(replace(self._planned, at=self._executor.now()))

    def _end(self, reason: str) -> None:
        self._requeue_running()
        self.study.record(RunStop(self._executor.now(), reason))
        self._probes.end_all()

    def _requeue_running(self) -> None:
        for trial_id in sorted(self.history.running.keys() - self.history.asked_by_hand):
            self.study.requeue(trial_id)

    def _reason_to_stop(self) -> str | None:
        if reason := self._reason_to_cancel():
            return reason
        if self._awaits_trials() or self._probes.running:
            return None
        if self._probes.is_outage:
            return "outage"
        return None if self._probes.has_doubts else self._reason_to_hold()

    def _awaits_trials(self) -> bool:
        """After `parbo set` has lowered the budget, some that are running may not be needed."""
        return bool(self._running) and self._limits.trials_left > 0

    def _reason_to_cancel(self) -> str | None:
        """A reason to stop that does not wait for running trials."""
        stopped = "stopped" if self._is_stopped else None
        return self._interruption() or stopped or self._limits.reached(self._executor.now())

    def _reason_to_hold(self) -> str | None:
        """A reason to start nothing more. A trial that is still running may yet remove it."""
        if reason := self._limits.holding(len(self._running)):
            return reason
        if self._failures.is_hopeless(len(self._running)) and not self._probes.may_blame_a_node:
            return "failed"
        return "exhausted" if self._is_exhausted and not self.history.waiting else None

    def _seconds_to_wait(self) -> float:
        now = self._executor.now()
        return max(min(self._limits.seconds_left(now), self._probes.next_deadline - now), 0.0)

    def _fill(self) -> None:
        if self._reason_to_cancel():
            return
        self._probes.tend(is_ending=not self._awaits_trials() and bool(self._reason_to_hold()))
        if self._probes.pauses_all or (self._options.synchronous and self._running):
            return
        wanted = self._limits.workers()
        free = min(wanted, self._executor.capacity(wanted)) - len(self._probes.running)
        while len(self._running) < free and not (
            self._reason_to_cancel() or self._reason_to_hold()
        ):
            try:
                self._submit(self.study.ask())
            except SpaceExhausted:
                self._is_exhausted = True

    def _submit(self, trial: Trial) -> None:
        self._running[trial.id] = attempt = Attempt(
            trial.id,
            self.study.space.nest(trial.params),
            trial_seed(self.history.definition.seed, trial.id),
            folder=str(trial.id),
            fresh_starts=self.history.folders.fresh_starts[trial.id],
        )
        self._executor.submit(attempt)
        self.has_run_trials = True

    def _cancel(self, trial_id: int) -> None:
        if attempt := self._running.pop(trial_id, None):
            self._executor.cancel(attempt)

    def _receive(self, seconds: float, stopping: bool = False) -> None:
        finished: list[Trial] = []
        for attempt, news in self._executor.wait(seconds, self._judge):
            if isinstance(news, Outcome) and news.error and (stopping or self._interruption()):
                continue  # whatever is stopping the run may have ended it; it will run again
            if attempt in self._probes.running:
                self._probes.hear(attempt, news)
            elif self._running.get(attempt.trial_id) is not attempt:
                continue  # late or repeated: the trial has moved on
            elif isinstance(news, Started):
                self.study.mark_started(attempt.trial_id, news.node, news.at)
            elif trial := self._conclude(attempt.trial_id, news):
                finished.append(trial)
        for trial in [*self._commands.take_stopped(), *finished]:  # now that all are saved
            self._announce(trial)

    def _judge(self, attempt: Attempt, steps: list[Step]) -> bool:
        if attempt in self._probes.running:
            return self._probes.goes_on(attempt, steps)
        if self._running.get(attempt.trial_id) is not attempt:
            return False
        self.study.record_steps(attempt.trial_id, steps)
        return not self.study.is_hopeless(attempt.trial_id)

    def _conclude(self, trial_id: int, outcome: Outcome) -> Trial | None:
        """Record how an attempt ended. Returns the trial, unless it runs again."""
        del self._running[trial_id]
        is_retry = trial_id in self.history.retried
        if outcome.warning and outcome.warning not in self._warnings:
            self._warnings.add(outcome.warning)
            logger.warning("%s", outcome.warning)
        if outcome.steps:
            self.study.record_steps(trial_id, outcome.steps)
        if outcome.pruned:
            trial = self.study.prune(trial_id, ended=outcome.at)
        elif outcome.cause is not None and self._failures.runs_again(trial_id, outcome):
            self.study.requeue(trial_id)
            return None
        elif outcome.metrics is not None:  # a goal that is not finite fails the trial there
            trial = self.study.tell(trial_id, outcome.metrics, ended=outcome.at)
        else:
            error = outcome.error
            if outcome.lost:
                error = f"lost {MOST_LOSSES + 1} times: {error}"
            trial = self.study.fail(trial_id, error, ended=outcome.at, cause=outcome.cause)
        if is_retry and outcome.cause is not None:
            text = f"its retry failed, so its old result stands: {outcome.cause.summary}"
            logger.warning("trial %d: %s", trial_id, text)
            self.study.record(Note(outcome.at, "retry", str(trial_id), "failed", text))
            return None
        self._failures.follow(trial)
        self._probes.follow(trial)
        return trial

    def _announce(self, trial: Trial) -> None:
        self._show(trial)
        if self._options.callback is not None:
            try:
                self._options.callback(trial)
            except Stop:
                self._is_stopped = True
