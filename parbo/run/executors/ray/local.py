"""A private Ray on this machine: on loopback, with its own token, and gone afterwards."""

from __future__ import annotations

import atexit
import logging
import math
import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
import ray

from parbo.run.executors.ray import private
from parbo.run.worker import processes, scratch, variables

GIGABYTE = 2**30

_LEAVING_SECONDS = 8  # an orderly shutdown takes about two
_SMALLEST_STORE = 80 * 2**20  # Ray refuses less than 75 MB
_LARGEST_STORE = 8 * GIGABYTE  # above 10 GB, Ray will not start on a small /dev/shm


def allocation() -> dict[str, float]:
    """What this process may use. Ray by itself ignores CPU affinity and Slurm."""
    cpus = private.machine_cpus()
    if hasattr(os, "sched_getaffinity"):
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    cpus = max(min(cpus, int(os.environ.get("SLURM_CPUS_ON_NODE", cpus))), 1)
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", "0"))
    megabytes = megabytes or cpus * int(os.environ.get("SLURM_MEM_PER_CPU", "0"))
    memory = min(megabytes * 2**20 or math.inf, private.machine_memory())
    return {"cpu": cpus, "memory_gb": memory / GIGABYTE}


def node_size(have: Mapping[str, float]) -> tuple[int, int]:
    """Bytes for tasks and for the object store. The store holds only the objective's payload."""
    memory = int(have["memory_gb"] * GIGABYTE)
    return memory, max(min(memory // 5, _LARGEST_STORE), _SMALLEST_STORE)


def node_variables() -> dict[str, str]:
    """What a Ray node needs in its environment to work in a Slurm job, or with AMD's GPUs."""
    needed = {}
    if (devices := os.environ.get("ROCR_VISIBLE_DEVICES")) is not None:
        # Ray refuses to start without HIP's variable, which counts within the list of ROCR's.
        count = len(devices.split(",")) if devices else 0
        needed["HIP_VISIBLE_DEVICES"] = ",".join(map(str, range(count)))
    if "SLURM_JOB_ID" in os.environ:
        # Ray watches the whole node, so another user's job could get trials killed.
        needed["RAY_memory_monitor_refresh_ms"] = "0"
    return {name: value for name, value in needed.items() if name not in os.environ}


def write_token(path: Path, token: str) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(token)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set or remove variables. Afterwards Ray's own are as they were, whoever changed them."""

    def rays_own() -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if name.startswith("RAY_")}

    before = rays_own()
    try:
        with variables.changed(changes):
            private.reread_authentication()
            yield
    finally:
        variables.assign(dict.fromkeys(rays_own()) | before)
        private.reread_authentication()


def init(**options: Any) -> None:
    """`ray.init`, quietly, and without copying the working directory under `uv run`."""
    with private.well_mannered():
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


def ends_in_time(step: Callable[[], None]) -> bool:
    """Take a step of leaving Ray. Without a head, it would wait until Ray ends the process."""
    thread = threading.Thread(target=step, daemon=True)
    thread.start()
    thread.join(_LEAVING_SECONDS)
    return not thread.is_alive()


def shutdown() -> None:
    if not ends_in_time(ray.shutdown):
        atexit.unregister(ray.shutdown)


def _started_in(folder: Path) -> list[psutil.Process]:
    """Ray's processes, by their options. The raylet's agents soon change their command lines."""
    return processes.matching(
        lambda process: any(
            word.startswith("--") and f"={folder}/ray" in word for word in process.cmdline()
        )
    )


def _refuse(name: str, amount: float, have: float) -> None:
    if amount > have:
        raise ValueError(
            f"resources: a trial asks for {name} = {amount:g} and this machine has "
            f"{have:.3g}; ask for less, or give the address of a cluster"
        )


@contextmanager
def private_ray(needs: Mapping[str, float], workers: int | None) -> Iterator[None]:
    """Start a Ray with room for `workers` trials, even if that is more than there are CPUs."""
    private.check_switches()
    have = allocation() | {"nodes": 1}
    for name in needs.keys() - {"gpu"}:  # Ray counts the GPUs
        _refuse(name, needs[name], have.get(name, 0))
    memory, store = node_size(have)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(scratch.temp_folder()))
        write_token(folder / "token", secrets.token_hex(32))
        changes = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": None,
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: loopback only
            "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # as in 2.61; 2.52 warns unless it is set
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT"),  # so that it is put back
            scratch.PARENT: str(folder),
        }
        stack.enter_context(environment(changes | node_variables()))
        stack.enter_context(private.kept_private())
        # Ray's agents linger for a minute if their raylet is killed.
        strays: list[psutil.Process] = []
        stack.callback(processes.end, lambda: [*strays, *_started_in(folder)])
        stack.callback(shutdown)
        init(
            address="local",
            num_cpus=max(int(have["cpu"]), math.ceil((workers or 0) * needs.get("cpu", 0))),
            object_store_memory=store,
            include_dashboard=False,
            # Not `folder` itself: Ray opens it to all users.
            **private.init_options(memory, str(folder / "ray")),
        )
        strays += processes.with_descendants(_started_in(folder))
        if "gpu" in needs:
            _refuse("gpu", needs["gpu"], ray.cluster_resources().get("GPU", 0))
        yield
