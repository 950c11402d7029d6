"""Who may write to a study: a lease file that its holder keeps touching. It needs no `flock`."""

from __future__ import annotations

import logging
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import SoftFileLease, Timeout

from parbo.errors import StudyInUse

logger = logging.getLogger("parbo")

# Every writer of a folder must use the same lease, so it is part of the study's format.
LEASE_SECONDS = 20.0
_HEARTBEAT_SECONDS = 1.0
_CONTAINER = "?pidns-"
_NO_CONTAINER = 0xEFFFFFFC  # the first PID namespace of Linux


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
        began, warned = time.monotonic(), False
        while True:
            try:
                self._lease.acquire(timeout=0.2)
                return
            except Timeout:
                seen, is_alive = self._heartbeat(), self._is_alive_here()
            if is_alive or (first_seen is not None and seen not in (None, first_seen)):
                raise self.refusal()
            first_seen, waited = seen, time.monotonic() - began
            if is_alive is False or waited > 1.25 * LEASE_SECONDS:
                # The lease spares a process that is not yet reaped, and never ends an empty file.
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
        """The live holder, in words, as far as a reader can tell without waiting."""
        owner, heartbeat = self._lease.owner, self._heartbeat()
        # Twice the lease leaves room for clocks that differ between hosts.
        if owner is None or heartbeat is None or time.time() - heartbeat > 2 * LEASE_SECONDS:
            return None
        return None if self._is_alive_here() is False else self._describe()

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
        return f"process {owner.pid} on {owner.hostname.partition(_CONTAINER)[0]}"

    def _heartbeat(self) -> float | None:
        try:
            with self._path.open("rb") as file:  # opening makes NFS drop its cached attributes
                return os.fstat(file.fileno()).st_mtime
        except FileNotFoundError:
            return None


def _this_host() -> str:
    """As a lease records it: containers may share a name, but not their process ids."""
    with suppress(OSError):
        if (namespace := os.stat("/proc/self/ns/pid").st_ino) != _NO_CONTAINER:
            return f"{socket.gethostname()}{_CONTAINER}{namespace:x}"
    return socket.gethostname()
