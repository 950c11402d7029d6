"""Runs on a node after a trial's process has died: ends its children and finds the cause."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from contextlib import suppress

from parbo.record.results import error_text
from parbo.run.worker import children
from parbo.run.worker.evaluation import LOG_NAME, Outcome
from parbo.run.worker.task import CRASH_NAME, TERMINATED, Place, collect_log

# When a job is cancelled its workers die first. The wait lets the node or the driver follow.
_SHUTDOWN_GRACE_SECONDS = 1.0


def clear_up(run_id: str, cancelled: Collection[Place]) -> None:
    """After a run: end all that its trials started on this node."""
    _end_children(f"{run_id}:", cancelled)
    for place in cancelled:
        (place.folder / CRASH_NAME).unlink(missing_ok=True)


def _end_children(marker: str, places: Collection[Place]) -> None:
    logs = {os.path.realpath(place.folder / LOG_NAME) for place in places}
    children.end(marker, lambda pid: os.readlink(f"/proc/{pid}/fd/2") in logs)


def examine(place: Place, timeout: float | None, known_cause: str | None) -> tuple[Outcome, bytes]:
    """The outcome of a trial whose process died, and the log to send back."""
    _end_children(place.marker, [place])
    report = ""
    with suppress(OSError):
        report = (place.folder / CRASH_NAME).read_text(errors="replace").strip()
        (place.folder / CRASH_NAME).unlink()
    if TERMINATED in report:
        return Outcome.failed(time.time(), "lost", "its process got SIGTERM"), collect_log(place)
    if report.startswith("Timeout"):
        cause = f"timeout: killed after trial_timeout of {timeout:g} s"
    elif report:
        cause = f"crashed: {report.splitlines()[0].removeprefix('Fatal Python error: ')}"
    elif known_cause:
        cause = known_cause
    else:
        cause = "crashed: its process exited or was killed, as by os._exit or for lack of memory"
        time.sleep(_SHUTDOWN_GRACE_SECONDS)
    stack = report.partition("\nExtension modules")[0]
    error = error_text(f"{stack}\n{cause}".strip())
    with suppress(OSError), (place.folder / LOG_NAME).open("a", encoding="utf-8") as log:
        print(error, file=log)
    return Outcome.failed(time.time(), "crashed", cause, stack), collect_log(place)
