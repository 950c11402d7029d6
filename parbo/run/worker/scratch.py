"""Private temporary folders. One that a killed process leaves behind is removed by a later one."""

from __future__ import annotations

import atexit
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

PARENT = "PARBO_SCRATCH"  # names the folder in which a private Ray's workers make their own

_PREFIX = "parbo"
_LOCK = "in-use"  # locked for as long as the folder's maker lives
_LONGEST_PARENT = 20  # Ray's sockets lie deep below it, and their paths hold 103 bytes on macOS


@contextmanager
def temp_folder(parent: str | None = None) -> Iterator[str]:
    """A folder that only this user can enter, with a path that is short enough for sockets."""
    parent = parent or _short_parent()
    _remove_abandoned(Path(parent))
    folder, maker = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)), os.getpid()
    try:
        with (folder / "new").open("w") as lock:
            with suppress(OSError):  # without locks it is never taken for abandoned
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "new").rename(folder / _LOCK)
            yield str(folder)
    finally:
        if os.getpid() == maker:  # a fork gets here too, as it exits
            shutil.rmtree(folder, ignore_errors=True)


def own_folder() -> Path:
    """This process's folder, which is there until it exits."""
    if not _folder_of(os.getpid()).is_dir():  # the system clears old temporary files
        _folder_of.cache_clear()
    return _folder_of(os.getpid())


@cache
def _folder_of(pid: int) -> Path:
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    parent = os.environ.get(PARENT, "")
    return Path(until_exit.enter_context(temp_folder(parent if os.path.isdir(parent) else None)))


def _short_parent() -> str:
    parent = os.path.abspath(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir())
    is_usable = len(os.fsencode(parent)) <= _LONGEST_PARENT and os.path.isdir(parent)
    return parent if is_usable else "/tmp"


def _remove_abandoned(parent: Path) -> None:
    for path in parent.glob(f"{_PREFIX}????????/{_LOCK}"):
        with suppress(OSError):  # above all, it is still locked
            if path.parent.lstat().st_uid == os.getuid():
                with path.open("r+") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(path.parent)
