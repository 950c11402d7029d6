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
    from parbo.submit.job import Job

_FOLLOW_SECONDS = 2.0
_END_WAIT_SECONDS = 60


@click.command()
@study_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends; exit 1 if it fails.")
def logs(folder: Path, follow: bool) -> None:
    """Print the log of the job that was submitted for STUDY."""
    print_log(folder, follow)


def print_log(folder: Path, follow: bool) -> None:
    from parbo.submit.job import find_job

    shown = ""
    while True:
        # Each time, since a Slurm job notes its log and its exit status there.
        if (job := find_job(folder)) is None:
            raise ValueError(f"no job was submitted for {folder}; name the folder that submit gave")
        state = job.state() if follow else None  # first, so that the log's end is not missed
        if text := job.read_log():
            click.echo(text.removeprefix(shown), nl=False)
            shown = text
        if state is None or state.succeeded:
            return
        if not state.active:
            raise ChildProcessError(f"{job} ended as {state}")
        time.sleep(_FOLLOW_SECONDS)


def companions() -> list[Any]:
    """What runs beside the driver of `parbo run`."""
    return []


def places(job: Job, folder: Path) -> list[tuple[str, str]]:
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
    rows = [("Job", f"{job}: {state}"), *places(job, folder)[is_here:]]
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
    return (found + summary).strip().splitlines()[:50] if found else log.strip().splitlines()[-1:]


def cancel(folder: Path) -> bool:
    """End a job whose driver is not to be seen from here. False if there is no such job."""
    from parbo.submit.job import find_job

    if (job := find_job(folder)) is None:
        return False
    if not (state := job.state()).active:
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
    deadline = time.monotonic() + _END_WAIT_SECONDS
    while (state := job.state()).active and time.monotonic() < deadline:
        if state.name == "PENDING":  # it has requeued itself just now
            job.cancel()
        time.sleep(0.5)
    return not state.active
