"""`parbo logs`, and what `parbo status` and `parbo stop` do for a submitted sweep."""

from __future__ import annotations

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parbo.cli.arguments import study_argument

if TYPE_CHECKING:
    from parbo.run.driver import Companion
    from parbo.submit.job import Job

_END_WAIT_SECONDS = 60  # Slurm gives a cancelled job 30 s, and then runs its epilog
_SUMMARY_LINES = 50  # enough for the status that ends a run's log


@click.command()
@study_argument
@click.option("--trial", "trial_id", type=int, help="Print what this trial has printed instead.")
@click.option("-f", "--follow", is_flag=True, help="Go on until it ends; exit 1 if a job fails.")
def logs(folder: Path, trial_id: int | None, follow: bool) -> None:
    """Print the log of the job that was submitted for STUDY, or that of one trial.

    \b
    Examples:
      parbo logs runs/svm --follow
      parbo logs runs/svm --trial 7
    """
    from parbo.cli import follow as following

    if trial_id is None:
        following.print_job_log(folder, follow)
    else:
        following.print_trial_log(folder, trial_id, follow)


def companions() -> list[Companion]:
    """What runs beside the driver of `parbo run`: in a driver's job, the keeper of its workers."""
    from parbo.submit.slurm import template

    if (workers := template.from_environment()) is None:
        return []
    from parbo.submit.slurm.pool import Pool

    return [Pool(workers)]


def places(job: Job, folder: Path) -> list[tuple[str, str]]:
    """Rows that say where the job's study and log are."""
    study = job.study + ("" if job.scheduler == "slurm" else " on the cluster")
    return [("Study", study), ("Log", job.log or f"parbo logs {shlex.quote(str(folder))}")]


def report(folder: Path) -> tuple[str, dict[str, Any]]:
    """The job's part of `parbo status`, as text and as data. Empty if none was submitted."""
    from parbo.submit.job import State, find_job
    from parbo.views.text import table

    if (job := find_job(folder)) is None:
        return "", {}
    is_here, state, latest = _is_here(job, folder), None, []
    try:
        state = job.state()
        latest = [] if is_here else _latest(job.read_log())
    except OSError as error:  # the study may be readable though its scheduler is out of reach
        state = state or State("unknown", False, str(error))
    study, log = places(job, folder)
    rows = [("Job", f"{job}: {state}"), *([] if is_here else [study]), log]
    rows += [("" if index else "Latest", line) for index, line in enumerate(latest)]
    facts = {"scheduler": job.scheduler, "id": job.id, "study": job.study, "log": job.log}
    data = {"job": facts | {"state": state.name, "active": state.active, "detail": state.detail}}
    return table(*rows), data if is_here else {"state": "submitted", **data}


def _is_here(job: Job, folder: Path) -> bool:
    """Whether the journal in `folder` is the job's, and not just that of a run before it."""
    from parbo.record import journal
    from parbo.submit.job import NAME

    with suppress(FileNotFoundError):
        written, submitted = (folder / journal.NAME).stat(), (folder / NAME).stat()
        is_shared = job.scheduler == "slurm" or written.st_mtime > submitted.st_mtime
        return is_shared and written.st_size > 0
    return False


def _latest(log: str) -> list[str]:
    """The summary that `parbo run` ends with, or else the last line."""
    _, found, summary = log.rpartition("\nState   ")
    if found:
        return (found + summary).strip().splitlines()[:_SUMMARY_LINES]
    return log.strip().splitlines()[-1:]


def cancel(folder: Path) -> bool:
    """End a job whose driver is not to be seen from here. False if there is no such job."""
    from parbo.submit.job import find_job

    if (job := find_job(folder)) is None:
        return False
    if not (state := job.state()).active:
        job.cancel_workers()
        click.echo(f"The study in {folder} is not running: {job} is {state}.")
        return True
    job.cancel()
    if not _ends(job):
        raise TimeoutError(f"{job} is cancelled but still {job.state()}; see `parbo status`")
    click.echo(f"Stopped {job}; all is saved. To resume, submit it again with the path {folder}")
    return True


def await_end(folder: Path) -> None:
    """After its driver has stopped, so that the sweep can be submitted again at once."""
    from parbo.submit.job import find_job

    with suppress(OSError):
        if job := find_job(folder):
            _ends(job)


def _ends(job: Job) -> bool:
    """Wait for a job that has been told to end, and end its workers. False if it has not."""
    from parbo.submit.programs import Backoff

    deadline = time.monotonic() + _END_WAIT_SECONDS
    asking = Backoff(0.5, 4)
    while time.monotonic() < deadline:
        time.sleep(0.1)
        with suppress(TimeoutError):
            if not asking.is_due():
                continue
            if not (state := job.state()).active:
                job.cancel_workers()
                return True
            if state.name == "PENDING":  # it has requeued itself just now
                job.cancel()
    return False
