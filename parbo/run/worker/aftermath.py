"""Runs on a node after a trial's process has died: ends its children and finds the cause."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from parbo.record.cause import Kind
from parbo.run.worker import MEMORY_KILLS, leftovers, processes
from parbo.run.worker.evaluation import Outcome
from parbo.run.worker.task import TERMINATED, Place, collect_log
from parbo.run.worker.warden import TIMED_OUT

# When a job is cancelled its workers die first. The wait lets the node or the driver follow.
_SHUTDOWN_GRACE_SECONDS = 1.0


def clear_up(run_id: str, cancelled: Collection[Place]) -> None:
    """After a run: end all that its trials started on this node."""
    for token in (run_id, *(place.token for place in cancelled)):
        _end_children(token)
    for place in cancelled:
        _take_report(place)


def after_cancel(place: Place) -> tuple[Outcome | None, bytes]:
    """As `examine`, for a task that the driver ended. It has an outcome only if it was lost."""
    _end_children(place.token)
    was_lost = TERMINATED in _take_report(place)
    return Outcome.failed(time.time(), "lost", TERMINATED) if was_lost else None, collect_log(place)


def examine(place: Place, timeout: float | None, by_ray_monitor: bool) -> tuple[Outcome, bytes]:
    """The outcome of a trial whose process died, and the log to send back."""
    _end_children(place.token)
    report = _take_report(place)
    if TERMINATED in report:
        return Outcome.failed(time.time(), "lost", TERMINATED), collect_log(place)
    stack = report.removeprefix(TIMED_OUT).partition("\nExtension modules")[0]
    kind, summary = _cause(place, report, timeout, by_ray_monitor)
    outcome = Outcome.failed(time.time(), kind, summary, stack)
    with suppress(OSError), place.log.open("a", encoding="utf-8") as log:
        print(outcome.error, file=log)
    return outcome, collect_log(place)


def _cause(
    place: Place, report: str, timeout: float | None, by_ray_monitor: bool
) -> tuple[Kind, str]:
    if report.startswith(TIMED_OUT):
        return "timeout", f"timeout: killed after trial_timeout of {timeout:g} s"
    if report:
        return "crashed", f"crashed: {report.splitlines()[0].removeprefix('Fatal Python error: ')}"
    if by_ray_monitor:
        return "memory", "out of memory: killed by Ray's memory monitor"
    if MEMORY_KILLS in os.environ and Path(os.environ[MEMORY_KILLS], str(place.pid)).exists():
        return "memory", "out of memory: killed because its Slurm job had none left"
    time.sleep(_SHUTDOWN_GRACE_SECONDS)
    return (
        "crashed",
        "crashed: its process exited or was killed, as by os._exit or for lack of memory",
    )


def _end_children(token: str) -> None:
    """The warden does so too, but the trial must not run again before they are gone."""
    processes.end(lambda: leftovers.marked(token))


def _take_report(place: Place) -> str:
    report = ""
    with suppress(OSError):
        report = place.crash_report.read_text(errors="replace").strip()
        place.crash_report.unlink()
    return report
