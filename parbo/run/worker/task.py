"""The body of a trial's Ray task: its folder, its log, and a watchdog on its time."""

from __future__ import annotations

import faulthandler
import math
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from threadpoolctl import threadpool_limits

from parbo.record.results import Step
from parbo.run.worker import children
from parbo.run.worker.evaluation import LOG_NAME, CurrentTrial, Outcome, evaluate, failure
from parbo.run.worker.payload import Payload, Work
from parbo.run.worker.reporting import Send

CRASH_NAME = ".crash"
TERMINATED = "Terminated by SIGTERM"

_MOST_LOG_BYTES = 10 * 2**20
_SLURM_SIGNAL_SECONDS = 2.0
_IMPORT_SECONDS = 600.0  # the least that a worker gets to load the objective, whatever the timeout


@dataclass(frozen=True)
class Run:
    """What is the same for every trial of a run."""

    id: str
    required: tuple[str, ...]  # metrics
    trials_folder: Path
    timeout: float | None
    threads: int | None


@dataclass(frozen=True)
class Place:
    """Where and when a trial began."""

    at: float
    host: str
    marker: str
    folder: Path
    shared: bool  # whether the driver sees `folder` too


_opened: tuple[str, Work] | None = None
_wardens: dict[str, BinaryIO] = {}  # for the latest run


def begin(run: Run, trial_id: int) -> Place:
    shared = run.trials_folder.is_dir()
    parent = run.trials_folder if shared else Path(tempfile.gettempdir(), f"parbo-{run.id}")
    parent.mkdir(mode=0o700, exist_ok=True)
    folder = parent / str(trial_id)
    folder.mkdir(exist_ok=True)
    os.environ[children.MARKER] = marker = f"{run.id}:{os.getpid()}:"
    if run.id not in _wardens:
        _wardens.clear()
        _wardens[run.id] = children.start_warden(run.timeout or math.inf)
        with open(os.devnull, "rb") as nothing:  # reading the terminal would stop the worker
            os.dup2(nothing.fileno(), 0)
    return Place(time.time(), socket.gethostname(), marker, folder, shared)


def perform(
    run: Run,
    place: Place,
    trial: CurrentTrial,
    searched: dict[str, Any],
    fetch: Callable[[], Payload],
    send: Send,
) -> Outcome:
    global _opened  # noqa: PLW0603
    with _output_to(place.folder / LOG_NAME), _crash_report(place.folder / CRASH_NAME) as report:
        if _opened is None or _opened[0] != run.id:
            payload = fetch()
            _Watchdog(run.timeout and max(run.timeout, _IMPORT_SECONDS), report)
            try:
                _opened = run.id, payload.open()
            except (Exception, SystemExit) as error:
                return failure(error)
            if run.threads:  # libraries that are loaded already have read OMP_NUM_THREADS
                threadpool_limits(run.threads)
        work = _opened[1]
        send = partial(_Watchdog(run.timeout, report).paused_for, send)
        outcome = evaluate(work.objective, work.params(searched), run.required, trial, send)
        if outcome.error:
            with suppress(OSError, ValueError):
                print(outcome.error, file=sys.stderr)
            if "SLURM_JOB_ID" in os.environ:
                # Slurm may be ending the job, and have reached the objective's children first.
                faulthandler.cancel_dump_traceback_later()
                time.sleep(_SLURM_SIGNAL_SECONDS)
        return outcome


class _Watchdog:
    """A thread in C that needs no GIL. Cancelling from the driver could hit the next trial."""

    def __init__(self, seconds: float | None, report: int) -> None:
        self._report = report
        self._set(seconds or math.inf)

    def _set(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        if seconds < math.inf:
            faulthandler.dump_traceback_later(max(seconds, 1e-3), exit=True, file=self._report)

    def paused_for(self, send: Send, steps: list[Step]) -> bool | None:
        """A slow driver is no fault of the trial."""
        left = self._deadline - time.monotonic()
        faulthandler.cancel_dump_traceback_later()
        try:
            return send(steps)
        finally:
            self._set(left)


def collect_log(place: Place) -> bytes:
    """The end of a log that the driver cannot see. Files that the objective wrote stay."""
    if place.shared:
        return b""
    log, text = place.folder / LOG_NAME, b""
    with suppress(OSError):
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - _MOST_LOG_BYTES, 0))
            text = file.read()
        log.unlink()
        place.folder.rmdir()
    return text


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """By file descriptor, which also catches C libraries and child processes."""
    with ExitStack() as restore, path.open("ab") as log:
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            _flush(stream)
            saved = os.dup(descriptor)
            restore.callback(os.close, saved)
            restore.callback(os.dup2, saved, descriptor)
            restore.callback(_flush, stream)
            os.dup2(log.fileno(), descriptor)
        yield


def _flush(stream: Any) -> None:
    with suppress(OSError, ValueError):  # a full disk or a closed stream must not cost the result
        stream.flush()


@contextmanager
def _crash_report(path: Path) -> Iterator[int]:
    """A file that is left behind only if the process dies, and then says why."""
    worker = os.getpid()
    with path.open("wb", buffering=0) as report:

        def terminated(*_: object) -> None:
            if os.getpid() == worker:  # a forked child inherits the handler
                report.write(TERMINATED.encode())
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

        # Ray's handler raises SystemExit inside the objective, which would look like its failure.
        previous = signal.signal(signal.SIGTERM, terminated)
        faulthandler.enable(report, all_threads=False)
        try:
            yield report.fileno()
        finally:
            faulthandler.cancel_dump_traceback_later()
            faulthandler.disable()
            signal.signal(signal.SIGTERM, previous)
            path.unlink(missing_ok=True)
