"""Who may write to a study: a lease file that its holder keeps touching. It needs no `flock`."""

from __future__ import annotations

import logging
import os
import tempfile
import time
from functools import cache, lru_cache
from pathlib import Path

import psutil
from filelock import SoftFileLease, Timeout

from parbo.errors import StudyInUse

logger = logging.getLogger("parbo")

# Every writer of a folder must use the same lease, so it is part of the study's format.
LEASE_SECONDS = 20.0
_HEARTBEAT_SECONDS = 1.0


class Claim:
    """A writer's hold on a study's folder, and what a reader can tell of it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "writer.lock"
        self._lease = SoftFileLease(
            self._path,
            lease_duration=LEASE_SECONDS,
            heartbeat_interval=_HEARTBEAT_SECONDS,
            thread_local=False,
        )

    def acquire(self) -> None:
        """Take the claim: at once from a dead process on this host, else after its lease."""
        self.release()
        first_seen = _heartbeat(self._path)
        began, warned = time.monotonic(), False
        while True:
            try:
                self._lease.acquire(timeout=0.2)
                return
            except Timeout:
                seen, is_alive = _heartbeat(self._path), self._is_alive_here()
            if is_alive or (first_seen is not None and seen not in (None, first_seen)):
                raise self.refusal()
            first_seen, waited = seen, time.monotonic() - began
            if is_alive is False or waited > 1.25 * LEASE_SECONDS:
                # filelock takes a zombie for alive, and never expires an empty lock file.
                self._path.unlink(missing_ok=True)
                first_seen, began = None, time.monotonic()
            elif waited > 3 * _HEARTBEAT_SECONDS and not warned:
                logger.warning("%s is silent; waiting for its claim to lapse", self._describe())
                warned = True

    def release(self) -> None:
        self._lease.release(force=True)

    @property
    def held(self) -> bool:
        owner = self._lease.owner
        return owner is not None and owner.token == self._lease.token and not self._lease.compromise

    def refusal(self) -> StudyInUse:
        return StudyInUse(
            f"the study in {self._folder} is being written by {self._describe()}; "
            "wait for it, end it with `parbo stop`, or use another path"
        )

    def writer(self) -> str | None:
        """The live holder, in words."""
        heartbeat, is_alive = _heartbeat(self._path), self._is_alive_here()
        if heartbeat is None or is_alive is False or self._lease.owner is None:
            return None
        # This clock may differ from the file server's, so an old date alone proves nothing.
        looks_fresh = abs(time.time() - heartbeat) < LEASE_SECONDS
        return self._describe() if looks_fresh or _beats_again(self._path, heartbeat) else None

    def _is_alive_here(self) -> bool | None:
        """None unless the holder is on this host."""
        owner = self._lease.owner
        if owner is None or owner.hostname != _this_host():
            return None
        try:
            return psutil.Process(owner.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return False if isinstance(error, psutil.NoSuchProcess) else None

    def _describe(self) -> str:
        owner = self._lease.owner
        if owner is None:
            return "another process"
        host = owner.hostname.partition("?")[0]  # what follows tells containers apart
        return f"process {owner.pid} on {host}"


def _heartbeat(path: Path) -> float | None:
    try:
        with path.open("rb") as file:  # opening makes NFS drop its cached attributes
            return os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return None


@lru_cache(maxsize=16)  # a dashboard asks about a dead writer again and again
def _beats_again(path: Path, last: float) -> bool:
    deadline = time.monotonic() + 2 * _HEARTBEAT_SECONDS
    while (seen := _heartbeat(path)) == last and time.monotonic() < deadline:
        time.sleep(0.05)
    return seen not in (None, last)


@cache
def _this_host() -> str | None:
    """As a lease records it: containers may share a name, but not their process ids."""
    with tempfile.TemporaryDirectory() as folder, SoftFileLease(Path(folder, "lease")) as lease:
        return lease.owner and lease.owner.hostname
