"""Keeps as many worker jobs queued or running as the driver can use."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from parbo.errors import RunFailed
from parbo.submit.needs import Needs
from parbo.submit.programs import Backoff
from parbo.submit.slurm import controller, errands, loans
from parbo.submit.slurm.controller import Listed
from parbo.submit.slurm.errands import Answer, Errand
from parbo.submit.slurm.loans import Loan
from parbo.submit.slurm.template import WorkerTemplate

if TYPE_CHECKING:
    from parbo.run.driver import Driver

logger = logging.getLogger("parbo")

_PASS_SECONDS = 1.0
_SUBMISSIONS_PER_PASS = 10  # sites limit the rate of a user's calls
_FAILURES_TO_GIVE_UP = 3  # in a row: one or two may be a node's bad moment
_LONGEST_PAUSE_SECONDS = 300  # between submissions that fail
_LEAVING_SECONDS = 10  # a job that has left the cluster ends by itself, or is cancelled after this
_ENDED_FROM_OUTSIDE = ("CANCELLED", "PREEMPTED")
_WAITS_ITS_TURN = ("None", "Priority", "Resources")  # reasons that are not worth a note


@dataclass
class _Worker:
    """A worker job that is queued or running."""

    listed: Listed
    loan: Loan | None = None  # from when it joins
    has_worked: bool = False
    is_released: bool = False
    cancel_at: float = math.inf

    @property
    def is_wanted(self) -> bool:
        return not self.is_released and self.cancel_at == math.inf


class Pool:
    """The driver's companion. It decides on the driver's thread, and calls Slurm on another."""

    def __init__(self, template: WorkerTemplate) -> None:
        self._template = template
        self._nodes_per_trial = Needs.of(template.resources).nodes
        self._trials_per_job = template.trials
        self._workers: dict[str, _Worker] = {}
        self._lent_by_user = 0  # room for trials in the jobs that the user has joined
        self._caller = ThreadPoolExecutor(max_workers=1)
        self._errand: Future[Answer] | None = None
        self._listing = Backoff(2, 60)
        self._knows_queue = False  # a requeued driver finds workers there already
        self._next_pass = 0.0
        self._submit_at = 0.0
        self._failures: list[str] = []  # since a job last began to work
        self._unused = 0  # jobs that have ended with no trial since then, for whatever reason
        self._failed_hosts: set[str] = set()
        self._any_has_worked = False

    def __call__(self, run: Driver) -> None:
        if time.monotonic() < self._next_pass or (self._errand and not self._errand.done()):
            return
        self._next_pass = time.monotonic() + _PASS_SECONDS
        answer = self._errand.result() if self._errand else Answer()
        self._follow_submissions(run, answer)
        self._follow_cluster(run)
        if answer.listing is not None:
            self._follow_queue(run, answer.listing)
        self._give_up_if_hopeless()
        for job_id in list(self._surplus(run)):
            self._release(job_id)
        errand = Errand(
            cancel=self._due_for_cancelling(),
            submit=self._missing(_wanted(run)),
            # Until one job has worked, the fault is more likely in the table than in a node.
            avoid={*run.history.nodes_aside, *(self._failed_hosts if self._any_has_worked else ())},
            look=self._listing.is_due(),
        )
        self._errand = self._caller.submit(errands.run, errand, self._template)

    def _add(self, run: Driver, job_id: str) -> _Worker:
        self._workers[job_id] = worker = _Worker(Listed("PENDING", "None", ""))
        _note(run, job_id, "queued", "is queued")
        return worker

    def _follow_submissions(self, run: Driver, answer: Answer) -> None:
        for job_id in answer.submitted:
            self._add(run, job_id)
            self._listing.hurry()
        if answer.is_in_doubt:
            self._knows_queue = False
            self._listing.hurry()
        if answer.refusal is None:
            return
        self._failed_hosts.clear()  # avoiding them may have left no node
        if self._workers:  # so the job is sound, and this is a limit such as on a user's jobs
            logger.warning("sbatch refuses another worker job for now: %s", answer.refusal)
            self._submit_at = time.monotonic() + _LONGEST_PAUSE_SECONDS
        else:
            self._count_failure(f"sbatch refuses it: {answer.refusal}")

    def _follow_cluster(self, run: Driver) -> None:
        current = loans.current(self._template.resources)
        self._lent_by_user = sum(
            loan.trials for job_id, loan in current.items() if job_id not in self._workers
        )
        for job_id, worker in self._workers.items():
            if (loan := current.get(job_id)) is None:
                continue
            if worker.loan is None and loan.nodes:
                _note(run, job_id, "running", f"runs on {', '.join(loan.nodes.values())}")
            worker.loan = loan
            if loan.is_busy and not worker.has_worked:
                worker.has_worked = self._any_has_worked = True
                self._trials_per_job = max(loan.trials, 1)
                self._unused = 0
                self._forget_failures()
            if len(loan.nodes) >= self._nodes_per_trial and not loan.trials and worker.is_wanted:
                self._count_failure(f"job {job_id} is too small for a trial's resources")
                self._failed_hosts.update(loan.nodes.values())
                self._release(job_id)
            is_leaving = not loan.nodes or (worker.is_released and not loan.is_busy)
            if is_leaving and worker.cancel_at == math.inf:
                worker.cancel_at = time.monotonic() + _LEAVING_SECONDS
                self._listing.hurry()

    def _follow_queue(self, run: Driver, listing: dict[str, Listed]) -> None:
        self._knows_queue = True
        for job_id, listed in listing.items():
            if listed.state not in controller.ENDED:
                worker = self._workers.get(job_id) or self._add(run, job_id)
                is_held = listed.state == "PENDING" and listed.reason not in _WAITS_ITS_TURN
                if is_held and listed != worker.listed:
                    _note(run, job_id, "queued", f"is queued ({listed.reason})")
                worker.listed = listed
        for job_id in list(self._workers):
            last = listing.get(job_id, Listed("ENDED", "", ""))
            if job_id not in listing or last.state in controller.ENDED:
                self._end(run, job_id, last)

    def _end(self, run: Driver, job_id: str, last: Listed) -> None:
        worker = self._workers.pop(job_id)
        has_left_well = worker.loan is not None and last.state == "COMPLETED"
        self._unused += not (worker.has_worked or worker.is_released)
        # Now and then that is bad luck. If it goes on, the site does not let these jobs run.
        is_bad_luck = (
            last.state in _ENDED_FROM_OUTSIDE
            and self._unused <= _FAILURES_TO_GIVE_UP * self._template.jobs
        )
        if worker.is_released:
            _note(run, job_id, "ended", "is released")
        elif worker.has_worked or has_left_well or is_bad_luck:
            _note(run, job_id, "ended", f"ended as {last.state}")
            self._forget_failures()  # or its end might be taken for the last straw
        else:
            text = f"ended as {last.state} on {last.nodes or 'no node'}, before it ran a trial"
            _note(run, job_id, "failed", text)
            log = errands.end_of_log(self._template, job_id)
            self._count_failure(f"job {job_id} {text}{log}")
            if last.nodes:
                self._failed_hosts.add(last.nodes)

    def _count_failure(self, text: str) -> None:
        self._failures.append(text)
        pause = min(2 ** len(self._failures), _LONGEST_PAUSE_SECONDS)
        self._submit_at = time.monotonic() + pause

    def _forget_failures(self) -> None:
        self._failures.clear()
        self._submit_at = 0.0

    def _give_up_if_hopeless(self) -> None:
        """When jobs keep failing to start, and none is at work or about to be."""
        all_wait = all(
            worker.loan is None and worker.listed.state == "PENDING"
            for worker in self._workers.values()
        )
        if len(self._failures) >= _FAILURES_TO_GIVE_UP and all_wait and not self._lent_by_user:
            raise RunFailed(
                f"{len(self._failures)} worker jobs in a row have failed to start; mend [slurm] "
                f"and submit again. The last: {self._failures[-1]}"
            )

    def _holds(self, worker: _Worker) -> int:
        return self._trials_per_job if worker.loan is None else worker.loan.trials

    def _room(self) -> int:
        """For trials at once, when all the jobs that are wanted have started."""
        wanted = [worker for worker in self._workers.values() if worker.is_wanted]
        return self._lent_by_user + sum(map(self._holds, wanted))

    def _surplus(self, run: Driver) -> Iterator[str]:
        """The jobs that the run can do without, from those that lose least by it."""
        room, wanted = self._room(), _wanted(run)
        history = run.history
        budget = history.run.trials if history.run else None
        # Otherwise a busy job's trials are followed by others, and it would never fall idle.
        all_have_started = budget is not None and wanted >= budget - history.finished
        candidates = [(job_id, w) for job_id, w in reversed(self._workers.items()) if w.is_wanted]
        has_spare = True
        for job_id, worker in sorted(candidates, key=lambda item: _stake(item[1])):
            loan = worker.loan
            # Once one job is needed, so are those after it, which are worth more.
            has_spare = has_spare and room - self._holds(worker) >= wanted
            if loan is not None and {*loan.nodes.values()} <= {*history.nodes_aside}:
                yield job_id
            elif has_spare and not (all_have_started and loan is not None and loan.is_busy):
                room -= self._holds(worker)
                yield job_id

    def _release(self, job_id: str) -> None:
        worker = self._workers[job_id]
        worker.is_released = True
        if worker.loan is None:
            worker.cancel_at = time.monotonic()
        else:
            loans.drain(worker.loan)

    def _due_for_cancelling(self) -> list[str]:
        now = time.monotonic()
        due = [job_id for job_id, worker in self._workers.items() if worker.cancel_at <= now]
        for job_id in due:
            self._workers[job_id].cancel_at = now + _LEAVING_SECONDS  # in case scancel fails
            self._listing.hurry()
        return due

    def _missing(self, wanted: int) -> int:
        """How many jobs to submit now."""
        if not self._knows_queue or time.monotonic() < self._submit_at:
            return 0
        useful = math.ceil((wanted - self._room()) / self._trials_per_job)
        allowed = self._template.jobs - len(self._workers)
        return max(min(useful, allowed, 1 if self._failures else _SUBMISSIONS_PER_PASS), 0)


def _wanted(run: Driver) -> int:
    """At least one, since a run that holds trials back may yet need a node to look into why."""
    return max(run.wanted_workers(), 1)


def _stake(worker: _Worker) -> int:
    """What releasing a job throws away: a place in the queue, a start, a node, or a busy node."""
    if worker.loan is None:
        return 0 if worker.listed.state == "PENDING" else 1
    return 3 if worker.loan.is_busy else 2


def _note(run: Driver, job_id: str, state: str, text: str) -> None:
    run.note("job", job_id, state, f"worker job {job_id} {text}")
