"""Ends the processes that trials start. Run as a program, it is a worker's warden.

The warden outlives its worker to end them. Nothing else can: the driver may be dead too, and while
a forked child holds the worker's sockets, Ray does not notice that the worker has died.
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import psutil

MARKER = "PARBO_WORKER"  # in the environment of every program that a trial starts


def end(marker: str, is_child: Callable[[int], bool]) -> None:
    """Kill every process that has the marker, or whose id `is_child` accepts."""

    def descends(process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE:
                return process.environ().get(MARKER, "").startswith(marker) or is_child(process.pid)
        return False

    for _ in range(10):  # again, for any that were forked meanwhile
        children = list(filter(descends, psutil.process_iter()))
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        if not children:
            return
        time.sleep(0.02)


def start_warden(timeout: float) -> BinaryIO:
    """Returns the end of a pipe. The warden acts when that is closed, or this process has died."""
    watched, held = os.pipe()
    warden = [sys.executable, "-P", __file__, str(os.getpid()), str(watched), str(timeout)]
    # By way of a shell, to be no child of the worker: Ray kills those.
    subprocess.run(
        ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *warden],
        pass_fds=[watched],
        start_new_session=True,
        check=False,
    )
    os.close(watched)
    return os.fdopen(held, "wb")


def _guard(worker: int, pipe: int, timeout: float) -> None:
    with suppress(psutil.NoSuchProcess):
        process, last_ran = psutil.Process(worker), time.monotonic()
        while (status := process.status()) != psutil.STATUS_ZOMBIE:
            if status != psutil.STATUS_STOPPED:
                last_ran = time.monotonic()
            elif time.monotonic() - last_ran > timeout:
                process.resume()  # its watchdog is stopped with it
            if select.select([pipe], [], [], 0.25)[0]:
                break
    name = f"pipe:[{os.fstat(pipe).st_ino}]"
    has_forks = not select.select([pipe], [], [], 0)[0]

    def is_child(pid: int) -> bool:
        files = map(os.readlink, Path(f"/proc/{pid}/fd").iterdir() if has_forks else ())
        return pid != worker and (os.getpgid(pid) == worker or name in files)  # a fork has the pipe

    end(os.environ[MARKER], is_child)


if __name__ == "__main__":
    _guard(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
