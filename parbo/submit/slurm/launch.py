"""Runs a command beside Ray in a Slurm job, and requeues the job when its time runs out."""

from __future__ import annotations

import logging
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from parbo.errors import RunFailed
from parbo.record import journal
from parbo.record.claim import Claim
from parbo.submit.job import Job, find_job
from parbo.submit.slurm import controller
from parbo.submit.slurm.allocation import Ray, ray_on

logger = logging.getLogger("parbo")

_MARGIN_SECONDS = 60  # before the time limit; a quarter of a short job
_ASK_SECONDS = 120  # between questions to Slurm, since a time limit can be changed
_SAVE_SECONDS = 20  # Slurm's default gives a job 30 s between SIGTERM and SIGKILL


class _Ended(Exception):
    """The job is told to end before its command has started."""


class _Watch:
    """Why the job must end: SIGUSR1, if it is out of time, or another signal."""

    def __init__(self, job: Job) -> None:
        self.signal: int | None = None
        self._job = job = replace(job, where={})  # its name may be changed as it runs
        self._margin = min(_MARGIN_SECONDS, controller.seconds_left(job) / 4)
        self._ask_at = 0.0
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, self._handle)

    @property
    def out_of_time(self) -> bool:
        return self.signal == signal.SIGUSR1

    def must_end(self) -> bool:
        # Slurm's own --signal comes up to a minute early, and only to a batch shell.
        if self.signal is None and time.monotonic() >= self._ask_at:
            left = 10.0
            with suppress(OSError):  # a busy controller is no reason to end
                left = controller.seconds_left(self._job) - self._margin
            self._ask_at = time.monotonic() + min(left, _ASK_SECONDS)
            if left <= 0:
                self._handle(signal.SIGUSR1, None)
        return self.signal is not None

    def check(self) -> None:
        if self.must_end():
            raise _Ended

    def _handle(self, number: int, frame: object) -> None:
        if self.signal is None or self.out_of_time:
            self.signal = number


def launch(command: Sequence[str], study: Path | None, most_idle_requeues: int) -> int:
    """Return the job's exit status. With the command's `study`, the job is requeued."""
    job = _this_job(study)
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        raise ValueError("each task would start its own Ray; drop the srun before `parbo with-ray`")
    if shutil.which(command[0]) is None:
        raise ValueError(f"there is no program {command[0]!r}; for a script, put python before it")
    watch = _Watch(job)
    if study is None:
        return _run(command, job, watch)
    study.mkdir(parents=True, exist_ok=True)
    job.save(study)
    before, status = _finished_trials(study), 1
    try:
        status = _run(command, job, watch)
        if status and watch.out_of_time:
            idle = 0 if _finished_trials(study) > before else job.idle_requeues + 1
            job, status = replace(job, idle_requeues=idle), 1
            job.save(study)
            status = _requeue(job, most_idle_requeues)
    finally:
        replace(job, exit_status=status).save(study)
    return status


def _this_job(study: Path | None) -> Job:
    if "SLURM_JOB_ID" not in os.environ:
        raise ValueError("this is not a Slurm job; call it from a batch script, or use `parbo run`")
    job_id, log = os.environ["SLURM_JOB_ID"], os.path.realpath("/dev/stderr")
    where = {"name": os.environ.get("SLURM_JOB_NAME", "")}
    earlier = find_job(study) if study else None
    job = earlier if earlier and earlier.id == job_id else Job("slurm", job_id, str(study), where)
    if study and job is not earlier and Claim(study).writer():
        raise Claim(study).refusal()
    return replace(job, log=log if os.path.isfile(log) else None, exit_status=None)


def _finished_trials(study: Path) -> int:
    return journal.read_history(study).finished if (study / journal.NAME).exists() else 0


def _run(command: Sequence[str], job: Job, watch: _Watch) -> int:
    try:
        with ray_on(job.id, watch.check) as ray:
            return _supervise(command, ray, watch)
    except (_Ended, RunFailed):
        if watch.signal is None:
            raise
        return 128 + (signal.SIGTERM if watch.out_of_time else watch.signal)


def _supervise(command: Sequence[str], ray: Ray, watch: _Watch) -> int:
    process = subprocess.Popen(command, env=ray.environment)
    while process.poll() is None and ray.head.poll() is None and not watch.must_end():
        time.sleep(0.1)
    if process.poll() is None:
        if watch.out_of_time:
            logger.warning("the job's time is nearly up; saving")
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SAVE_SECONDS)
        process.kill()
        if process.wait() and watch.signal is None:
            raise RunFailed("Ray's head has died; all finished trials are saved, so submit again")
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _requeue(job: Job, most_idle_requeues: int) -> int:
    if job.idle_requeues > most_idle_requeues:
        raise RunFailed(
            f"no trial has finished in the job's last {job.idle_requeues} runs, so it is not "
            "requeued; give it more time than a trial needs, and submit again"
        )
    if (
        replace(job, where={}).state().name == "RUNNING"
    ):  # requeueing would also revive a job that was just cancelled
        try:
            controller.requeue(job)
        except OSError as error:
            raise RunFailed(f"cannot requeue the job ({error}); submit again to resume") from None
        logger.warning("the job is requeued, and will resume the study")
    return 128 + signal.SIGTERM
