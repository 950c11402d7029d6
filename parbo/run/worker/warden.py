"""A worker's warden: a process beside it that enforces its timeout and outlives it.

It ends the worker's children when the worker dies. Nothing else can: the driver may be dead too,
and while a fork holds the worker's sockets, Ray does not notice that the worker has died.
"""

from __future__ import annotations

import json
import math
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from parbo.run.worker import leftovers, processes, scratch

TIMED_OUT = "Timeout"  # the first word of the crash report
SHOW_STACK = signal.SIGVTALRM  # frameworks take SIGALRM, SIGUSR1 and SIGUSR2 for themselves

_TICK_SECONDS = 0.25  # so a timeout may come this late
_LONGEST_TICK = 2.0  # a longer one means that the warden was suspended too
_STACK_SECONDS = 0.2  # for the worker to write its stack

_START = (
    "import sys; sys.path = sys.argv[5:]; from parbo.run.worker.warden import main; "
    "main(*sys.argv[1:5])"
)


class Warden:
    """The worker's end. It sends lines of JSON down a pipe, which closes when the worker dies."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(8)
        with suppress(PermissionError):  # it leads a session already
            os.setpgid(0, 0)
        watched, pipe = os.pipe()
        self._pipe: int | None = pipe
        orders = [os.getpid(), watched, self.token, scratch.own_folder(), *sys.path]
        # By way of a shell, to be no child of the worker: Ray kills those.
        shell = ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 &', "sh"]
        subprocess.run(
            [*shell, sys.executable, "-P", "-c", _START, *map(str, orders)],
            pass_fds=[watched],
            start_new_session=True,
            check=True,
        )
        os.close(watched)
        os.environ.update(leftovers.marker_with(self.token))
        os.register_at_fork(after_in_child=self._announce_fork)

    def allow(self, seconds: float | None, report: Path) -> None:
        """Unless this is called again within `seconds`, say so in `report` and kill the worker."""
        self._send("allow", seconds, str(report))

    def count(self, is_counting: bool) -> None:
        """Stop or restart the clock."""
        self._send("count", is_counting)

    def _announce_fork(self) -> None:
        """A fork may leave the process group, and its environment shows no marker."""
        if self._pipe is not None:
            self._send("fork", os.getpid())
            os.close(self._pipe)
            self._pipe = None

    def _send(self, *message: object) -> None:
        if self._pipe is not None:
            with suppress(BrokenPipeError):  # a dead warden must not cost the trial's result
                os.write(self._pipe, f"{json.dumps(message)}\n".encode())


class _Watch:
    """The warden's end."""

    def __init__(self, worker: psutil.Process) -> None:
        self.forks: list[psutil.Process] = []
        self._worker = worker
        self._seconds_left, self._is_counting, self._report = math.inf, True, ""

    def until_death(self, pipe: int) -> None:
        unread, ticked = b"", time.monotonic()
        while processes.is_alive(self._worker):
            has_news = select.select([pipe], [], [], _TICK_SECONDS)[0]
            passed, ticked = time.monotonic() - ticked, time.monotonic()
            if self._is_counting and passed < _LONGEST_TICK and not self._is_suspended():
                self._seconds_left -= passed
            if has_news:
                if not (news := os.read(pipe, 2**16)):
                    return
                *lines, unread = (unread + news).split(b"\n")
                for line in lines:
                    self._hear(json.loads(line))
            if self._is_counting and self._seconds_left <= 0:
                self._time_out()

    def _hear(self, message: list[Any]) -> None:
        match message:
            case ["allow", seconds, report]:
                self._seconds_left, self._report = seconds or math.inf, report
            case ["count", is_counting]:
                self._is_counting = is_counting
            case ["fork", pid]:
                with suppress(psutil.NoSuchProcess):
                    self.forks = [*filter(processes.is_alive, self.forks), psutil.Process(pid)]

    def _is_suspended(self) -> bool:
        """Whether the whole job is, Ray's node included. A trial that stops itself times out."""
        if self._worker.status() != psutil.STATUS_STOPPED:
            return False
        node = self._worker.parent()
        return node is not None and node.status() == psutil.STATUS_STOPPED

    def _time_out(self) -> None:
        with suppress(OSError), open(self._report, "a") as report:
            print(TIMED_OUT, file=report)
        self.forks += self._worker.children(recursive=True)  # its death would orphan them
        self._worker.send_signal(SHOW_STACK)
        self._worker.resume()
        time.sleep(_STACK_SECONDS)
        processes.end_tree(self._worker.pid)


def main(worker: str, pipe: str, token: str, folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # at the end of a job it has work to do
    forks = []
    with suppress(psutil.NoSuchProcess):
        watch = _Watch(psutil.Process(int(worker)))
        try:
            watch.until_death(int(pipe))
        finally:
            forks = watch.forks

    def children() -> list[psutil.Process]:
        group = processes.matching(lambda process: os.getpgid(process.pid) == int(worker))
        return [*forks, *group, *leftovers.marked(token)]

    processes.end(children)
    shutil.rmtree(folder, ignore_errors=True)
