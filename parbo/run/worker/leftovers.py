"""What a trial leaves behind in a process that goes on to the next: children, and garbage."""

from __future__ import annotations

import gc
import os
import secrets
import time
from contextlib import suppress

import psutil

from parbo.run.worker import processes

# Holds a token of the worker, of the run and of the trial. Every program that a trial starts
# inherits it, so it finds even those whose parents have gone.
MARKER = "PARBO_WORKER"

_GRACE_SECONDS = 0.5  # PyTorch's loaders take SIGTERM quietly, and raise in the parent on SIGKILL
# Libraries start these on first use and need them from then on. They do no work of their own.
_SERVICES = ("resource_tracker", "multiprocessing.forkserver", "popen_loky", "torch_shm", "wandb-c")

_MOST_GARBAGE_BYTES = 32 * 2**20
_MOST_COLLECTING = 0.01  # the share of the time that goes to collections, while memory is level


def marker_with(token: str) -> dict[str, str]:
    return {MARKER: f"{os.environ.get(MARKER, '')}{token}:"}


def marked(token: str) -> list[psutil.Process]:
    return processes.matching(lambda process: token in process.environ().get(MARKER, ""))


class Children:
    """The processes that this one starts from now on, while `marker` is in its environment."""

    def __init__(self) -> None:
        self._token = secrets.token_hex(8)
        self.marker = marker_with(self._token)
        self._earlier = _direct_children()

    def end(self) -> bool:
        """Says whether there were any."""
        return processes.end(self._find, _GRACE_SECONDS)

    def _find(self) -> set[psutil.Process]:
        children = _direct_children()
        services = set(filter(_is_service, children))
        found = {*children, *marked(self._token)} - self._earlier - services
        for service in services:  # a fork server starts processes on the trial's behalf
            with suppress(psutil.Error):
                found.update(service.children())
        return found


def _direct_children() -> set[psutil.Process]:
    if hasattr(os, "waitid"):  # far quicker than a look at every process
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return set()
    return set(psutil.Process().children())


def _is_service(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(name in word for word in process.cmdline() for name in _SERVICES)
    return False


class Collector:
    """Frees models with reference cycles. Python counts objects, not bytes, so they pile up.

    A collection can take longer than a quick trial. So it waits until memory has grown, or until
    it is cheap beside the time that has passed, which covers memory on a GPU.
    """

    def __init__(self) -> None:
        self._due = 0.0
        self._bytes = 0

    def collect_if_due(self) -> None:
        if time.monotonic() >= self._due or _resident() > self._bytes + _MOST_GARBAGE_BYTES:
            self.collect()

    def collect(self) -> None:
        began = time.monotonic()
        gc.collect()
        self._due = began + (time.monotonic() - began) / _MOST_COLLECTING
        self._bytes = _resident()


def _resident() -> int:
    return psutil.Process().memory_info().rss
