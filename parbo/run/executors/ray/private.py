"""Every name of Ray's that Ray does not make public. A test fails when one of them moves.

They are looked up late, so that a Ray which lacks some can still be joined.
"""

from __future__ import annotations

import inspect
import os
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray

_API_SERVER = "ray._private.node.Node.start_api_server"
# What keeps a local Ray to this machine, and what each name is replaced with while it starts.
_PRIVACY: dict[str, Any] = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,  # it would listen on every interface
    # It asks the cloud metadata addresses where it is, and has no switch for that.
    _API_SERVER: mock.DEFAULT,
}
_MANNERS: dict[str, Any] = {
    # Under `uv run` it would copy the working directory, without the files that git ignores.
    "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,
    "ray._private.utils.set_sigterm_handler": mock.DEFAULT,  # it aborts 3 s after SIGTERM
    # It prints a paragraph on standard output when a worker dies; the trial has the cause.
    "ray._private.worker.listen_error_messages": mock.DEFAULT,
}
_TOKEN_LOADER = "ray._raylet.AuthenticationTokenLoader"
_CONFIG = "ray._raylet.Config"
_CPUS = "ray._private.utils.get_num_cpus"
_MEMORY = "ray._common.utils.get_system_memory"
# For the nodes of a Slurm job, and for the upload of a Ray job.
WORKER_MODULE = "ray._private.workers.default_worker"
_NODE = "ray._private.node.Node"
_NODE_OPTIONS = "ray._private.parameter.RayParams"
_OWN_ADDRESS = "ray._private.services.get_node_ip_address"
_FREE = "ray._private.state.available_resources_per_node"
_DRIVER = "ray._private.worker.global_worker"
_DRAIN_WHEN_IDLE = "ray.core.generated.autoscaler_pb2.DRAIN_NODE_REASON_PREEMPTION"
_EXCLUDES = "ray._private.runtime_env.packaging._get_excludes"
_WALK = "ray._private.runtime_env.packaging._dir_travel"
_FOR_JOBS = (WORKER_MODULE, _NODE, _NODE_OPTIONS, _OWN_ADDRESS, _FREE, _DRIVER, _DRAIN_WHEN_IDLE)

NEEDED_TO_START = (*_PRIVACY, _TOKEN_LOADER, _CONFIG, _CPUS, _MEMORY)
NAMES = (*NEEDED_TO_START, *_MANNERS, *_FOR_JOBS, _EXCLUDES, _WALK)

# A task's option: it waits after a `yield` while two of its items are unread.
WAIT_FOR_READER = {"_generator_backpressure_num_objects": 2}


def find(name: str) -> Any:
    """The object of that name, or None if this Ray has none."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def check_switches() -> None:
    """Refuse to start a Ray that parbo cannot keep private."""
    if missing := [name for name in NEEDED_TO_START if find(name) is None]:
        raise ValueError(
            f"Ray {ray.__version__} lacks {missing[0]}, which parbo needs to keep a local Ray "
            "private to you and to this machine; install ray==2.61.*, give the address of a "
            "cluster, or use workers=0"
        )


@contextmanager
def _replaced(replacements: Mapping[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            if find(name) is not None:
                stack.enter_context(mock.patch(name, replacement))
        yield


def kept_private() -> Any:
    return _replaced(_PRIVACY)


def well_mannered() -> Any:
    return _replaced(_MANNERS)


def reread_authentication() -> None:
    """Ray reads its token once. Before 2.61 it also reads RAY_AUTH_MODE only as it is imported."""
    if (loader := find(_TOKEN_LOADER)) and (config := find(_CONFIG)):
        loader.instance().reset_cache()
        if not ray.is_initialized():
            config.initialize("")


def machine_cpus() -> int:
    """Within a container's limit, as is `machine_memory`."""
    return int(pkgutil.resolve_name(_CPUS)(override_docker_cpu_warning=True))


def machine_memory() -> int:
    return int(pkgutil.resolve_name(_MEMORY)())


def init_options(memory: int, folder: str) -> dict[str, Any]:
    """For `ray.init`: the bytes that tasks may ask for, and where Ray keeps its files."""
    return {"_memory": memory, "_temp_dir": folder}


def start_node(head: str | None, **options: Any) -> Any:
    """Start a node of the cluster at `head`, or a head, without the dashboard and autoscaler.

    `ray start` has fixed ports, which clash between jobs, and calls the cloud's metadata addresses.
    """
    params = pkgutil.resolve_name(_NODE_OPTIONS)(
        gcs_address=head, include_dashboard=False, no_monitor=True, **options
    )
    with mock.patch(_API_SERVER):
        return pkgutil.resolve_name(_NODE)(params, head=head is None, shutdown_at_exit=False)


def process_of(node: Any, name: str) -> Any:
    """The `Popen` of a started node's "raylet" or "gcs_server"."""
    return node.all_processes[name][0].process


def address_towards(head: str | None) -> str:
    """This host's address on the route to `head`, or else on the route to the internet."""
    return str(pkgutil.resolve_name(_OWN_ADDRESS)(head))


def free_resources() -> dict[str, dict[str, float]]:
    """What no task holds, by the id of each live node."""
    return dict(pkgutil.resolve_name(_FREE)())


def drain(node_id: str) -> None:
    """Give a node no more tasks. Its raylet exits when those that it has are finished."""
    reason, no_deadline = pkgutil.resolve_name(_DRAIN_WHEN_IDLE), 0
    client = pkgutil.resolve_name(_DRIVER).gcs_client
    client.drain_node(node_id, reason, b"no longer needed", no_deadline)


def uploaded(root: Path, excludes: list[str], among: set[Path]) -> set[Path]:
    """Those of the paths `among` that a job's upload of `root` would hold."""
    sent: set[Path] = set()
    rules = [lambda path: path not in among, pkgutil.resolve_name(_EXCLUDES)(root, excludes)]
    walk, options = pkgutil.resolve_name(_WALK), {}
    if "include_gitignore" in inspect.signature(walk).parameters:  # Ray 2.52 decides by itself
        options["include_gitignore"] = os.environ.get("RAY_RUNTIME_ENV_IGNORE_GITIGNORE") != "1"
    walk(root, rules, sent.add, **options)
    return sent
