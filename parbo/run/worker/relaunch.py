"""Stops Lightning from starting the whole program again, as its strategy "ddp" does for each rank.

That program is the sweep, not the trial. The ranks would never meet, and the trial would hang.
"""

from __future__ import annotations

import functools
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")


@contextmanager
def refused() -> Iterator[None]:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_unless_rank(*arguments: Any, **options: Any) -> None:
        caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if caller in _LIGHTNING and "LOCAL_RANK" in (options.get("env") or ()):
            raise RuntimeError(
                'Lightning\'s strategy "ddp", its default on several devices, would start the '
                'whole sweep again for each rank; use strategy="ddp_spawn", or run the training '
                "script as the `command` of a sweep file"
            )
        start(*arguments, **options)

    subprocess.Popen.__init__ = start_unless_rank  # type: ignore[method-assign]
    try:
        yield
    finally:
        subprocess.Popen.__init__ = start  # type: ignore[method-assign]
