"""Who may write to a study: a lease file that its holder keeps touching. It needs no `flock`."""

from __future__ import annotations

import logging
import os
import socket
import time
from pathlib import Path

from filelock import SoftFileLease, Timeout

from parbo.errors import StudyInUse

logger = logging.getLogger("parbo")

# Every writer of a folder must use the same lease, so it is part of the study's format.
LEASE_SECONDS = 20.0
_HEARTBEAT_SECONDS = 1.0


class Claim:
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
        first_seen = self._heartbeat()
        warn_at = time.monotonic() + 3 * _HEARTBEAT_SECONDS
        while True:
            try:
                self._lease.acquire(timeout=0.2)
                return
            except Timeout:
                seen = self._heartbeat()
            if first_seen is not None and seen not in (None, first_seen):
                raise self.refusal()
            first_seen = seen
            if time.monotonic() > warn_at:
                logger.warning("%s is silent; waiting for its claim to lapse", self._describe())
                warn_at = float("inf")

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
        """The live holder, in words, as far as a reader can tell without waiting."""
        owner, heartbeat = self._lease.owner, self._heartbeat()
        # Twice the lease leaves room for clocks that differ between hosts.
        if owner is None or heartbeat is None or time.time() - heartbeat > 2 * LEASE_SECONDS:
            return None
        if owner.hostname == socket.gethostname() and not _is_alive(owner.pid):
            return None
        return self._describe()

    def _describe(self) -> str:
        owner = self._lease.owner
        return f"process {owner.pid} on {owner.hostname}" if owner else "another process"

    def _heartbeat(self) -> float | None:
        try:
            with self._path.open("rb") as file:  # opening makes NFS drop its cached attributes
                return os.fstat(file.fileno()).st_mtime
        except FileNotFoundError:
            return None


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
