"""Runs a command beside Ray in a Slurm job, and requeues the job when its time runs out."""

from __future__ import annotations

import logging
import os
import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from parbo.errors import RunFailed
from parbo.record.claim import Claim
from parbo.record.runs import JOB_VARIABLE
from parbo.run.executors.ray import FIXED_CLUSTER
from parbo.submit.job import Job, find_job
from parbo.submit.slurm import controller, invitation, progress, template
from parbo.submit.slurm.allocation import Allocation, Process
from parbo.submit.slurm.watch import Ended, Watch, this_job_id

logger = logging.getLogger("parbo")

_MARGIN_SECONDS = 60  # before the time limit: to save, to stop Ray and to requeue
_SAVE_SECONDS = 20  # Slurm's default gives a job 30 s between SIGTERM and SIGKILL
_BUSY_SECONDS = 20  # how long a job that is ending waits for a busy controller


def launch(
    command: Sequence[str], study: Path | None, most_idle_requeues: int, interface: str | None
) -> int:
    """Return the job's exit status. With the command's `study`, the job is requeued."""
    job_id = this_job_id("with-ray")
    if shutil.which(command[0]) is None:
        raise ValueError(f"there is no program {command[0]!r}; for a script, put python before it")
    watch = Watch(job_id, _MARGIN_SECONDS)
    if study is None:
        return _run(command, None, interface, watch)
    job = _record_of(job_id, study)
    study.mkdir(parents=True, exist_ok=True)
    job.save(study)
    before, status, is_requeued = progress.of(study), 1, False
    try:
        exit_status = _run(command, study, interface, watch)
        if exit_status and watch.out_of_time:
            job = replace(job, idle_requeues=_idle_runs(job, before, progress.of(study)))
            job.save(study)  # now, since the requeue may end this process
            is_requeued = _requeue(job, most_idle_requeues, watch)
            exit_status = 128 + signal.SIGTERM
        status = exit_status
    finally:
        replace(job, exit_status=status).save(study)
        if job.workers is not None and not is_requeued:
            _dismiss_workers(job, watch)
    return status


def _record_of(job_id: str, study: Path) -> Job:
    """This job as `job.json` is to have it. That of a submitted job is there already."""
    job = find_job(study)
    if job is None or job.id != job_id:
        if Claim(study).writer():
            raise Claim(study).refusal()
        workers = template.from_environment()
        job = Job(
            "slurm",
            job_id,
            str(study),
            {"name": os.environ.get("SLURM_JOB_NAME", "")},
            key=os.environ.get(JOB_VARIABLE, job_id),
            workers=workers.name if workers else None,
        )
    log = os.path.realpath("/dev/stderr")
    return replace(job, log=log if os.path.isfile(log) else None, exit_status=None)


def _run(command: Sequence[str], study: Path | None, interface: str | None, watch: Watch) -> int:
    has_workers = template.VARIABLE in os.environ
    token = secrets.token_hex(32)
    try:
        with Allocation(watch.job.id, watch.check) as allocation:
            head, ready = allocation.start_head(token, interface, runs_trials=not has_workers)
            cluster = invitation.Invitation(ready.address, token, interface)
            others = [host for host in allocation.shares if host != allocation.here]
            allocation.start_nodes(others, cluster)
            logger.warning("Ray is up on %s", allocation)
            can_be_joined = study and allocation.enter_context(invitation.published(cluster, study))
            if has_workers and not can_be_joined:
                raise ValueError(
                    f"the file system of {study} lets others read every file, so the workers' "
                    "token cannot be kept there; use another path, or drop jobs"
                )
            environment = allocation.environment | ready.variables | {"RAY_ADDRESS": ready.address}
            if has_workers:
                environment[template.VARIABLE] = os.environ[template.VARIABLE]
            else:
                environment[FIXED_CLUSTER] = "1"
            return _supervise(subprocess.Popen(command, env=environment), head, watch)
    except (Ended, RunFailed):
        if watch.signal is None:
            raise
        return 128 + (signal.SIGTERM if watch.out_of_time else watch.signal)


def _supervise(process: Process, head: Process, watch: Watch) -> int:
    """Wait for the command, or make it save and stop. Return its status as a shell would."""
    while process.poll() is None and head.poll() is None and not watch.must_end():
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


def _idle_runs(job: Job, before: progress.Progress, after: progress.Progress) -> int:
    """How many of the job's runs in a row have got nowhere, with this one."""
    if after.is_beyond(before):
        return 0
    has_waited_for_workers = job.workers is not None and after.starts == before.starts
    return job.idle_requeues if has_waited_for_workers else job.idle_requeues + 1


def _requeue(job: Job, most_idle_requeues: int, watch: Watch) -> bool:
    """False if the job is being cancelled, which a requeue would undo."""
    if job.idle_requeues > most_idle_requeues:
        raise RunFailed(
            f"no trial has finished in the job's last {job.idle_requeues} runs, or reported a new "
            "step, so it is not requeued; give it more time than a trial needs, and submit again"
        )

    def requeue() -> bool:
        if is_running := watch.job.state().name == "RUNNING":
            controller.requeue(watch.job)
        return is_running

    try:
        is_requeued = controller.patiently(requeue, _BUSY_SECONDS)
    except OSError as error:
        raise RunFailed(f"cannot requeue the job ({error}); submit again to resume") from None
    if is_requeued:
        logger.warning("the job is requeued, and will resume the study")
    return is_requeued


def _dismiss_workers(job: Job, watch: Watch) -> None:
    """Unless Slurm has requeued this job: then they keep their places in the queue."""
    here = replace(job, where={})

    def dismiss() -> None:
        earlier_restarts = int(os.environ.get("SLURM_RESTART_COUNT", "0"))
        if watch.signal is None or controller.restarts(here) == earlier_restarts:
            controller.cancel_workers(here)

    try:
        controller.patiently(dismiss, _BUSY_SECONDS)
    except OSError as error:
        logger.warning("cannot cancel the worker jobs (%s); the first to notice will", error)
