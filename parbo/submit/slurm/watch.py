"""The Slurm job that this process runs in, and when it must end."""

from __future__ import annotations

import math
import os
import signal
import time

from parbo.submit.job import Job
from parbo.submit.slurm import controller

_ASK_SECONDS = 120  # between questions to Slurm, since a time limit can be changed
_ASK_AGAIN_SECONDS = 10  # after it has not answered


class Ended(Exception):
    """The job must end. It breaks off a wait, as for Ray to start."""


def this_job_id(command: str) -> str:
    if "SLURM_JOB_ID" not in os.environ:
        raise ValueError(f"this is not a Slurm job; call `parbo {command}` from a batch script")
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        raise ValueError(
            f"each task would start its own Ray; drop the srun before `parbo {command}`"
        )
    return os.environ["SLURM_JOB_ID"]


class Watch:
    """Notes the signals that end a job. The approach of its time limit counts as SIGUSR1.

    Slurm's own --signal would come up to a minute early, and only to a batch shell.
    """

    def __init__(self, job_id: str, margin_seconds: float) -> None:
        self.signal: int | None = None
        self.job = Job("slurm", job_id, "")  # without its name, which may be changed as it runs
        self._longest_margin = margin_seconds
        self._margin: float | None = None
        self._ask_at = 0.0
        self._end_at = math.inf
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, self._handle)

    @property
    def out_of_time(self) -> bool:
        return self.signal == signal.SIGUSR1

    def must_end(self) -> bool:
        if self.signal is None and time.monotonic() >= min(self._ask_at, self._end_at):
            self._ask()
            if time.monotonic() >= self._end_at:
                self._handle(signal.SIGUSR1, None)
        return self.signal is not None

    def check(self) -> None:
        if self.must_end():
            raise Ended

    def _ask(self) -> None:
        try:
            left = controller.seconds_left(self.job)
        except OSError:  # a busy controller is no reason to end; its last answer holds
            self._ask_at = time.monotonic() + _ASK_AGAIN_SECONDS
            return
        if self._margin is None:
            self._margin = min(self._longest_margin, left / 4)  # a short job keeps most of its time
        self._end_at = time.monotonic() + left - self._margin
        self._ask_at = time.monotonic() + _ASK_SECONDS

    def _handle(self, number: int, frame: object) -> None:
        if self.signal is None or self.out_of_time:  # a cancelled job must not requeue itself
            self.signal = number
