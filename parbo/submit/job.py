"""`job.json` in a study's folder: the job that runs the study, and how to ask after it."""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from typing import NamedTuple, Protocol, cast

import msgspec

from parbo.errors import StudyInUse

NAME = "job.json"

_MODULES = {"slurm": "slurm.controller", "ray": "ray_jobs.api", "kuberay": "kuberay.kubectl"}


class State(NamedTuple):
    """What a scheduler says of a job."""

    name: str  # the scheduler's own word
    active: bool  # whether the job runs or will run
    detail: str = ""
    succeeded: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.detail})" if self.detail else self.name


class Job(msgspec.Struct, frozen=True, omit_defaults=True):
    """A submitted sweep. Its methods ask the scheduler, and raise `OSError` if they cannot."""

    scheduler: str
    id: str
    study: str  # its folder, as the job sees it
    where: dict[str, str] = {}  # what else the scheduler needs to find the job
    log: str | None = None  # a file, if the scheduler writes one
    key: str = ""  # PARBO_JOB in the job, or else its Slurm id: the same through its restarts
    exit_status: int | None = None  # for when Slurm has forgotten the job
    idle_requeues: int = 0  # in a row, in which no trial got further
    workers: str | None = None  # the name of the Slurm jobs that it submits, if it does

    def __str__(self) -> str:
        return f"{self.scheduler} job {self.id}"

    def state(self) -> State:
        return self._scheduler().state(self)

    def check_ended(self) -> None:
        if (state := self.state()).active:
            raise StudyInUse(
                f"the study has {self} already, which is {state.name}; "
                "wait for it, end it with `parbo stop`, or use another path"
            )

    def cancel(self) -> None:
        self._scheduler().cancel(self)

    def cancel_workers(self) -> None:
        """End the worker jobs, which a driver that is queued or was killed cannot do."""
        if self.workers is not None:
            from parbo.submit.slurm import controller

            controller.cancel_workers(self)

    def read_log(self) -> str:
        return self._scheduler().read_log(self)

    def save(self, folder: Path) -> None:
        draft = folder / f"{NAME}.{os.getpid()}"
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        draft.replace(folder / NAME)

    def _scheduler(self) -> Scheduler:
        return cast(Scheduler, importlib.import_module(f"parbo.submit.{_MODULES[self.scheduler]}"))


class Scheduler(Protocol):
    """A module of these functions. Each raises `OSError` if the scheduler cannot be asked."""

    def state(self, job: Job) -> State: ...

    def cancel(self, job: Job) -> None: ...

    def read_log(self, job: Job) -> str: ...


def find_job(folder: Path) -> Job | None:
    """The job that was last submitted for the study in `folder`."""
    try:
        job = msgspec.json.decode((folder / NAME).read_bytes(), type=Job)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        job = None
    if job is None or job.scheduler not in _MODULES:
        raise ValueError(f"{folder / NAME} is damaged; delete it, since it holds no results")
    return job


def active_job(folder: Path) -> Job | None:
    """The study's job, if it is queued or running. Raises `OSError` if that cannot be told."""
    job = find_job(folder)
    return job if job is not None and job.state().active else None
