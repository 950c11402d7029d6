"""Keeps a node within the memory of its Slurm job.

Ray's own monitor watches the whole machine. It would let this job overrun its share, and kill its
trials when another user's job fills the machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from parbo.run.worker.processes import end_tree

_FULL = 0.95  # of the limit, as in Ray's monitor: the kernel, at 1, may pick the driver instead


def enforce(limit: int, root: psutil.Process, kills: Path) -> None:
    """If `root` and its descendants use more than `limit` bytes, kill the largest Ray worker.

    A file in `kills`, named for the worker's process, tells its trial why it died.
    """
    family = _family(root)
    # The first measure is quick, but counts twice the pages that forked processes share.
    if _total(family, _resident) < _FULL * limit or _total(family, _own) < _FULL * limit:
        return
    workers = list(filter(_is_ray_worker, family))
    if workers:
        largest = max(workers, key=lambda worker: _total(_family(worker), _own))
        (kills / str(largest.pid)).touch()
        end_tree(largest.pid)


def _family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return [process]


def _is_ray_worker(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        parent = process.parent()
        is_raylets = parent is not None and parent.name() == "raylet"
        return is_raylets and process.name().startswith("ray::") and "Agent" not in process.name()
    return False


def _resident(process: psutil.Process) -> int:
    """Without mapped files, which the kernel can drop."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def _own(process: psutil.Process) -> int:
    """The same, with only its part of the pages that it shares. It errs on the low side."""
    memory = process.memory_full_info()
    return max(memory.pss - memory.shared, 0)


def _total(processes: Iterable[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += measure(process)
    return total
