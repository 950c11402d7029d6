"""Prints the log of a job or of a trial, and follows it as it grows."""

from __future__ import annotations

import logging
import os
import re
import time
from contextlib import suppress
from pathlib import Path

import click

from parbo.record import journal
from parbo.record.claim import Claim
from parbo.record.trial import Trial
from parbo.submit.job import Job, State, active_job, find_job
from parbo.submit.programs import Backoff

logger = logging.getLogger("parbo")

_READ_SECONDS = 1.0
_BLOCK_BYTES = 2**20
_TRIAL_LOG = re.compile(r"output(?:\.(\d+))?\.log")  # with the node's rank, but for the first


def print_job_log(folder: Path, follow: bool) -> None:
    """With `follow`, raises `ChildProcessError` unless the job succeeds."""
    if (job := find_job(folder)) is None:
        raise ValueError(
            f"no job was submitted for {folder}; name the folder that submit gave, "
            "or add --trial ID for what a trial has printed"
        )
    shown, asking = "", _pace(job)
    while True:
        # A Slurm job notes its log there as it starts, and its exit status as it ends.
        if (noted := find_job(folder)) is not None and noted != job:
            job = noted
            asking.hurry()
        # The state is asked first, so that the log's end is not missed.
        state = _state(job) if follow and asking.is_due() else None
        if text := job.read_log():
            click.echo(text.removeprefix(shown), nl=False)
            shown = text
        if not follow or (state is not None and state.succeeded):
            return
        if state is not None and not state.active:
            raise ChildProcessError(f"{job} ended as {state}")
        time.sleep(_READ_SECONDS)


def _pace(job: Job | None) -> Backoff:
    """Slurm's manual asks not to call squeue in tight loops. The others have no such trouble."""
    return Backoff(4, 60) if job is not None and job.scheduler == "slurm" else Backoff(2, 2)


def _state(job: Job) -> State | None:
    try:
        return job.state()
    except TimeoutError as error:
        logger.warning("%s; still following", error)
        return None


def print_trial_log(folder: Path, trial_id: int, follow: bool) -> None:
    """Print the log of each of the trial's nodes. `follow` goes on while the trial may run."""
    if not (folder / journal.NAME).exists() and (job := find_job(folder)) is not None:
        is_shared = job.scheduler == "slurm"
        remedy = "wait for it to start" if is_shared else f"run this on the cluster, on {job.study}"
        raise ValueError(f"{job} has written no trial in {folder}; {remedy}")
    logs, writer = _Logs(), _Writer(folder)
    trial, journal_size = None, -1
    while True:
        may_go_on = follow and writer.is_expected()  # first, so that the log's end is not missed
        if (size := _size(journal.find(folder))) != journal_size:
            trial, journal_size = _trial(folder, trial_id), size
        assert trial is not None and trial.folder is not None
        logs.print_new(trial.folder)
        if not may_go_on or trial.state not in ("running", "waiting"):
            break
        time.sleep(_READ_SECONDS)
    if not logs.any_printed:
        logger.warning("trial %d has printed nothing", trial_id)


def _trial(folder: Path, trial_id: int) -> Trial:
    """Its latest attempt, since a trial that is retried keeps its old result meanwhile."""
    history = journal.read_history(folder)
    trials = history.trials
    if trial_id not in trials:
        known = f"its ids run from {min(trials)} to {max(trials)}" if trials else "it has none yet"
        raise ValueError(f"the study in {folder} has no trial {trial_id}; {known}")
    return history.attempt(trial_id)


def _size(path: Path) -> int:
    with path.open("rb") as file:  # opening makes NFS drop its cached attributes
        return os.fstat(file.fileno()).st_size


class _Writer:
    """Whether a run of the study is going on or queued."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._asking = _pace(find_job(folder))
        self._has_job = True

    def is_expected(self) -> bool:
        if Claim(self._folder).writer() is not None:
            return True
        with suppress(TimeoutError):
            if self._asking.is_due():
                self._has_job = active_job(self._folder) is not None
        return self._has_job


class _Logs:
    """Prints what has been added to the logs in a trial's folder."""

    def __init__(self) -> None:
        self._printed: dict[int, int] = {}  # by inode, since a retry begins new files
        self._rank = 0  # of the node whose text was printed last

    @property
    def any_printed(self) -> bool:
        return any(self._printed.values())

    def print_new(self, folder: Path) -> None:
        with suppress(FileNotFoundError):
            # Listing a folder makes NFS forget that a name was not in it.
            names = os.listdir(folder) if folder.name in os.listdir(folder.parent) else []
            found = filter(None, map(_TRIAL_LOG.fullmatch, names))
            for rank, name in sorted((int(log[1] or 0), log[0]) for log in found):
                self._print_file(folder / name, rank)

    def _print_file(self, path: Path, rank: int) -> None:
        with path.open("rb") as file:
            inode = os.fstat(file.fileno()).st_ino
            file.seek(self._printed.get(inode, 0))
            while block := file.read(_BLOCK_BYTES):
                if rank != self._rank:
                    click.echo(f"\n==> node {rank} <==")
                    self._rank = rank
                click.echo(block, nl=False)
            self._printed[inode] = file.tell()
