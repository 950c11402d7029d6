"""What a driver needs to know to submit its worker jobs. Its batch script puts it in a variable."""

from __future__ import annotations

import os

import msgspec

from parbo.submit.slurm.controller import Options

VARIABLE = "PARBO_WORKER_JOBS"


class WorkerTemplate(msgspec.Struct, frozen=True):
    """One worker job, and how many of them there may be."""

    study: str
    jobs: int  # the most at once
    trials: int  # that one job is expected to hold
    resources: dict[str, float]  # of a trial
    options: Options
    script: list[str]  # as lines, so that a dry run is readable

    @property
    def name(self) -> str:
        return str(self.options["job-name"])

    def encode(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


def from_environment() -> WorkerTemplate | None:
    """None, unless this is a driver's job."""
    text = os.environ.get(VARIABLE)
    return msgspec.json.decode(text, type=WorkerTemplate) if text else None
