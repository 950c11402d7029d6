"""Ends processes together with all that they have started."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

_MOST_ROUNDS = 10  # each kills what was forked during the one before
_POLL_SECONDS = 0.01
_DYING_SECONDS = 0.2  # a process that is stuck in a disk's driver outlasts even SIGKILL


def end_tree(pid: int, grace: float = 0.0) -> None:
    """End a process and its descendants. With a `grace`, SIGKILL comes that long after SIGTERM."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        end(lambda: [root], grace)


def end(find: Callable[[], Iterable[psutil.Process]], grace: float = 0.0) -> bool:
    """As `end_tree`, for all that `find` gives, until it gives none. Says whether there were any.

    It never ends the calling process, and leaves exit codes for their parents to collect.
    """
    family = with_descendants(find())
    were_any = bool(family)
    if grace:
        _signal(family, psutil.Process.terminate, grace)
    for _ in range(_MOST_ROUNDS if were_any else 0):
        if not (family := with_descendants([*family, *find()])):
            break
        _signal(family, psutil.Process.kill, _DYING_SECONDS)
    return were_any


def matching(test: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    """This machine's processes that pass the test, of those that it is allowed to look at."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if test(process):
                found.append(process)
    return found


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def with_descendants(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    family: set[psutil.Process] = set()
    for root in roots:
        if root not in family and root.pid != os.getpid() and is_alive(root):
            with suppress(psutil.Error):
                family |= {root, *root.children(recursive=True)}
    return {member for member in family if member.pid != os.getpid() and is_alive(member)}


def _signal(
    family: set[psutil.Process], send: Callable[[psutil.Process], None], seconds: float
) -> None:
    for member in family:
        with suppress(psutil.Error):
            send(member)
    deadline = time.monotonic() + seconds
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
