"""Lends the Slurm job that this process runs in to a sweep's Ray cluster."""

from __future__ import annotations

import logging
import os
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from parbo.errors import RunFailed
from parbo.submit.job import find_job
from parbo.submit.programs import Backoff
from parbo.submit.slurm import controller, invitation
from parbo.submit.slurm.allocation import Allocation
from parbo.submit.slurm.invitation import Invitation
from parbo.submit.slurm.watch import Ended, Watch, this_job_id

logger = logging.getLogger("parbo")

_MARGIN_SECONDS = 10  # before the time limit. There is nothing to save, only Ray to stop
_LONGEST_WAIT_SECONDS = 600  # for a requeued driver, which Slurm holds back for two minutes
_LOOK_SECONDS = 1.0
_ANSWER_SECONDS = 5


def join(study: Path, interface: str | None) -> int:
    """Serve the sweep until it ends or has no use for this job. Return the exit status."""
    watch = Watch(this_job_id("join"), _MARGIN_SECONDS)
    has_joined = False
    with suppress(Ended):
        while (cluster := _await_driver(study, watch, has_joined)) is not None:
            has_joined = True
            if not _serve(replace(cluster, interface=interface or cluster.interface), watch):
                logger.warning("the sweep has no more use for this job")
                return 0
            logger.warning("the sweep's driver has gone")
        if not has_joined:
            raise ValueError(
                f"no sweep is running under Slurm in {study}; start one with `parbo submit slurm`, "
                "or with `parbo with-ray --study`"
            )
    return 0 if watch.signal in (None, signal.SIGUSR1) else 128 + watch.signal


def _serve(cluster: Invitation, watch: Watch) -> bool:
    """Be nodes of `cluster`. True if its head goes first, and False if the nodes are released."""

    def check() -> None:
        watch.check()
        # Mere silence may pass, so it is left to Ray, which ends a node after a minute of it.
        if isinstance(error := _connect(cluster), ConnectionRefusedError):
            raise error

    try:
        with Allocation(watch.job.id, check) as allocation:
            nodes = allocation.start_nodes(list(allocation.shares), cluster)
            logger.warning("joined the sweep with %s", allocation)
            while any(node.poll() is None for node in nodes):
                time.sleep(_LOOK_SECONDS)
                check()
    except ConnectionRefusedError:
        return True
    except RunFailed:
        watch.check()  # the signal that ends the job has reached Ray too
        raise
    watch.check()
    if _connect(cluster) is not None:
        return True
    if any(node.returncode for node in nodes):
        raise RunFailed("Ray has died in this job; its trials go on elsewhere")
    return False


def _connect(cluster: Invitation) -> OSError | None:
    """What goes wrong, if anything, in connecting to the head."""
    host, _, port = cluster.address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), _ANSWER_SECONDS).close()
    except OSError as error:
        return error
    return None


def _await_driver(study: Path, watch: Watch, has_joined: bool) -> Invitation | None:
    """The sweep's cluster, once it is up. None if the driver's job has ended."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    asking = Backoff(2, 30)
    while time.monotonic() < deadline:
        watch.check()
        if (cluster := invitation.read(study)) is not None and _connect(cluster) is None:
            return cluster
        if asking.is_due():
            with suppress(TimeoutError):
                if _has_ended(study, has_joined):
                    return None
        time.sleep(_LOOK_SECONDS)
    raise RunFailed(
        f"the driver of {study} has not been up, or within reach, for "
        f"{_LONGEST_WAIT_SECONDS // 60} minutes; `parbo status` shows its job"
    )


def _has_ended(study: Path, has_joined: bool) -> bool:
    """Whether the driver's job has. Then its workers are ended, as a killed driver cannot do."""
    driver = find_job(study)
    if driver is None or driver.scheduler != "slurm":
        return True
    state = driver.state()
    if not state.active:
        controller.cancel_workers(driver)
        return True
    # A worker that started while the driver was being requeued may have taken its room, or the
    # last job that the user may run. BeginTime is the pause that Slurm makes after any requeue.
    is_blocked = state.name == "PENDING" and state.detail not in ("", "BeginTime")
    if is_blocked and not has_joined and os.environ.get("SLURM_JOB_NAME") == driver.workers:
        logger.warning("the driver's job is waiting (%s), so this one makes room", state.detail)
        raise Ended
    return False
