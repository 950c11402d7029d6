"""A private Ray on this machine: on loopback, with its own token, and gone afterwards."""

from __future__ import annotations

import atexit
import logging
import math
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import ray
from ray._common.utils import get_system_memory
from ray._private import accelerators, ray_constants
from ray._private.node import Node
from ray._private.utils import get_num_cpus
from ray._raylet import AuthenticationTokenLoader

from parbo.run.worker import children

GIGABYTE = 2**30

_LEAVING_SECONDS = 8
_LONGEST_TEMP_FOLDER = 20  # Ray's sockets lie deep below it, and their paths hold 107 bytes


def allocation() -> dict[str, float]:
    """What this process may use. Ray by itself ignores CPU affinity and Slurm."""
    cpus = get_num_cpus(override_docker_cpu_warning=True)
    if hasattr(os, "sched_getaffinity"):
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    cpus = max(min(cpus, int(os.environ.get("SLURM_CPUS_ON_NODE", cpus))), 1)
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", "0"))
    megabytes = megabytes or cpus * int(os.environ.get("SLURM_MEM_PER_CPU", "0"))
    memory = min(megabytes * 2**20 or math.inf, get_system_memory())
    return {"cpu": cpus, "memory_gb": memory / GIGABYTE}


def _gpus() -> int:
    for manager in accelerators.get_all_accelerator_managers():
        if manager.get_resource_name() == "GPU":
            count = manager.get_current_node_num_accelerators()
            visible = manager.get_current_process_visible_accelerator_ids()
            if count:
                return int(count if visible is None else min(count, len(visible)))
    return 0


def node_size(have: Mapping[str, float]) -> tuple[int, int]:
    """Bytes for tasks and for the object store. The store holds only the objective's payload."""
    memory = int(have["memory_gb"] * GIGABYTE)
    store = min(memory // 5, 8 * GIGABYTE)  # above 10 GB, Ray will not start on a small /dev/shm
    return memory, max(store, ray_constants.OBJECT_STORE_MINIMUM_MEMORY_BYTES)


def temp_folder() -> tempfile.TemporaryDirectory[str]:
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    usable = len(os.fsencode(parent)) <= _LONGEST_TEMP_FOLDER and os.path.isdir(parent)
    return tempfile.TemporaryDirectory(
        prefix="parbo", dir=parent if usable else "/tmp", ignore_cleanup_errors=True
    )


def write_token(path: Path, token: str) -> None:
    with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(token)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set or remove variables. Afterwards Ray's own are as they were, whoever changed them."""

    def ours() -> dict[str, str]:
        return {k: v for k, v in os.environ.items() if k in changes or k.startswith("RAY_")}

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        AuthenticationTokenLoader.instance().reset_cache()

    before = ours()
    apply(changes)
    try:
        yield
    finally:
        apply(dict.fromkeys(ours()) | before)


def init(**options: Any) -> None:
    """`ray.init`, quietly, and without copying the working directory under `uv run`."""
    with (
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        mock.patch("ray._private.utils.set_sigterm_handler"),
        # It prints a paragraph on standard output when a worker dies; the trial has the cause.
        mock.patch("ray._private.worker.listen_error_messages"),
    ):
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
        if (node := ray._private.worker._global_node) is not None:
            node.kill_all_processes(check_alive=False)


def _end_strays(folder: Path, agents: list[psutil.Process]) -> None:
    """Ray's agents linger for a minute if their raylet is killed. At first they name `folder`."""
    option = f"--temp-dir={folder}/ray"
    known = {agent.pid for agent in agents if agent.is_running()}
    children.end(option, lambda pid: pid in known or option in psutil.Process(pid).cmdline())


@contextmanager
def private_ray(needs: Mapping[str, float], workers: int | None) -> Iterator[None]:
    have = allocation() | ({"gpu": _gpus()} if "gpu" in needs else {})
    for name, amount in needs.items():
        if amount > have.get(name, 0):
            raise ValueError(
                f"resources: a trial asks for {name} = {amount:g} and this machine has "
                f"{have.get(name, 0):.3g}; ask for less, or give the address of a cluster"
            )
    memory, store = node_size(have)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(temp_folder()))
        write_token(folder / "token", secrets.token_hex(32))
        variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": None,
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: loopback only
            "RAY_USAGE_STATS_ENABLED": "0",
            "PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT"),  # so that it is put back
        }
        stack.enter_context(environment(variables))
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        agents: list[psutil.Process] = []
        stack.callback(_end_strays, folder, agents)
        stack.callback(shutdown)
        # The API server asks the cloud metadata addresses where it is, and has no switch for that.
        with mock.patch.object(Node, "start_api_server"):
            init(
                address="local",
                num_cpus=max(int(have["cpu"]), math.ceil((workers or 0) * needs.get("cpu", 0))),
                object_store_memory=store,
                include_dashboard=False,
                _memory=memory,
                _temp_dir=str(folder / "ray"),  # not `folder` itself: Ray opens it to all users
            )
        (raylet,) = ray._private.worker._global_node.all_processes["raylet"]
        agents += psutil.Process(raylet.process.pid).children()
        yield
