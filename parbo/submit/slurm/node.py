"""The program that is one Ray node of a Slurm job.

It reads its orders as a line of JSON, prints its cluster's address when it is up, and ends when
its input does. That keeps the token off command lines, and ends the node however the job ends.
"""

from __future__ import annotations

import json
import os
import resource
import select
import shutil
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams

from parbo.run.executors.ray import local
from parbo.submit.slurm.allocation import READY

_VITAL = ("gcs_server", "raylet")
_WORKER = """
import runpy, signal
signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
runpy.run_module("ray._private.workers.default_worker", run_name="__main__")
"""


def _own_address(head: str | None) -> str:
    """That of the host's name, as Slurm uses it. Ray would take the route to the internet."""
    with suppress(OSError):
        if not (address := socket.gethostbyname(socket.gethostname())).startswith("127."):
            return address
    return str(services.get_node_ip_address(head))


def _start(orders: dict[str, Any], folder: Path) -> Any:
    """Not `ray start`, whose fixed ports clash between jobs and which calls cloud addresses."""
    head = orders["head"]
    have = local.allocation()
    if orders["megabytes"]:
        have["memory_gb"] = orders["megabytes"] / 1024
    memory, store = local.node_size(have)
    worker = folder / "default_worker.py"
    worker.write_text(_WORKER)
    params = RayParams(
        gcs_address=head,
        node_ip_address=_own_address(head),
        num_cpus=int(os.environ.get("SLURM_CPUS_ON_NODE", have["cpu"])),
        num_gpus=orders["gpus"],
        memory=memory,
        object_store_memory=store,
        temp_dir=str(folder / "ray"),  # not `folder`, with its token: Ray opens it to all users
        worker_path=str(worker),
        include_dashboard=False,
        no_monitor=True,
    )
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # the usual 1024 is too few for Ray
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    if head is None:
        # Slurm ends a job by sending SIGTERM to all its processes, and a driver that has lost its
        # head cannot stop in good order. So here only the workers hear it.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        signal.signal(signal.SIGTERM, lambda *_: None)
    with mock.patch.object(Node, "start_api_server"):
        return Node(params, head=head is None, shutdown_at_exit=False)


def _clear_up(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    shutil.rmtree(folder, ignore_errors=True)  # first too, since SIGKILL may follow at once
    for _ in range(10):  # again, for any that were forked meanwhile
        if not (descendants := psutil.Process().children(recursive=True)):
            return
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(descendants, timeout=0.2)


def main() -> int:
    orders = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    for number in (signal.SIGINT, signal.SIGUSR1):  # the launcher acts on these
        signal.signal(number, lambda *_: None)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(local.temp_folder()))
        stack.callback(_clear_up, folder)
        token = folder / "token"
        local.write_token(token, orders["token"])
        stack.enter_context(local.environment({"RAY_AUTH_TOKEN_PATH": str(token)}))
        node = _start(orders, folder)
        print(READY + json.dumps([node.gcs_address, str(token)]), flush=True)
        while not select.select([sys.stdin], [], [], 0.5)[0]:
            if dead := [name for name, _ in node.dead_processes() if name in _VITAL]:
                print(f"parbo: Ray's {dead[0]} on {os.uname().nodename} ended", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
