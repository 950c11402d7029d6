"""The program that is one Ray node of a Slurm job.

It reads its orders as a line of JSON, prints its cluster's address when it is up, and ends when
its input does. That keeps the token off command lines, and ends the node however the job ends.
"""

from __future__ import annotations

import os
import resource
import select
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from parbo.run.executors.ray import local, private
from parbo.run.worker import MEMORY_KILLS, processes, scratch
from parbo.submit.slurm import memory
from parbo.submit.slurm.allocation import FAILED, JOB_LABEL, READY, Orders, Ready

_LOOK_SECONDS = 0.5  # between looks at Ray's processes and at their memory
_GOODBYE_SECONDS = 5  # for a raylet to tell the head, which would miss it only 15 s later
_MOST_FILES = 65536  # Ray's own advice; the usual 1024 is too few
# Ray's worker, with the signal that `_start` blocks on the head let through again.
_WORKER = f"""
import runpy, signal
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
runpy.run_module("{private.WORKER_MODULE}", run_name="__main__")
"""


def _own_address(interface: str | None, head: str | None) -> str:
    """That of `interface`, or else that of the host's name, which is the one that Slurm uses."""
    if interface is not None:
        found = {
            name: address.address
            for name, addresses in psutil.net_if_addrs().items()
            for address in reversed(addresses)  # so that an interface's first address wins
            if address.family == socket.AF_INET
        }
        if interface not in found:
            raise ValueError(
                f"{socket.gethostname()} has no interface {interface!r} with an IPv4 address; "
                f"use one of: {', '.join(found)}"
            )
        return found[interface]
    with suppress(OSError):
        if not (address := socket.gethostbyname(socket.gethostname())).startswith("127."):
            return address
    return private.address_towards(head)


def _start(orders: Orders, folder: Path) -> Any:
    """Start Ray with what the job has of this host."""
    have = local.allocation()
    if orders.share.megabytes:
        have["memory_gb"] = orders.share.megabytes / 1024
    memory_bytes, store_bytes = local.node_size(have)
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", have["cpu"]))
    worker = folder / "default_worker.py"
    worker.write_text(_WORKER)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, _MOST_FILES), most_files))
    if orders.head is None:
        # Slurm ends a job by sending SIGTERM to all its processes, and a driver that has lost its
        # head cannot stop in good order. So here only the workers hear it.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        signal.signal(signal.SIGTERM, lambda *_: None)
    return private.start_node(
        orders.head,
        node_ip_address=_own_address(orders.interface, orders.head),
        num_cpus=cpus if orders.runs_trials else 0,
        num_gpus=orders.share.gpus if orders.runs_trials else 0,
        memory=memory_bytes if orders.runs_trials else 0,
        object_store_memory=store_bytes,
        labels={JOB_LABEL: orders.job_id},
        temp_dir=str(folder / "ray"),  # not `folder`, with its token: Ray opens it to all users
        worker_path=str(worker),
    )


def _say_goodbye(raylet: subprocess.Popen[bytes]) -> None:
    raylet.terminate()
    with suppress(subprocess.TimeoutExpired):
        raylet.wait(_GOODBYE_SECONDS)


def _clear_up(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    shutil.rmtree(folder, ignore_errors=True)  # first too, since SIGKILL may follow at once
    processes.end(psutil.Process().children)


def _serve(orders: Orders, folder: Path, stack: ExitStack) -> int:
    """Be a node until the input ends, and return the exit status."""
    token, kills = folder / "token", folder / "kills"
    local.write_token(token, orders.token)
    kills.mkdir()
    variables = local.node_variables() | {"RAY_AUTH_TOKEN_PATH": str(token)}
    for_workers = {MEMORY_KILLS: str(kills), scratch.PARENT: str(folder)}
    stack.enter_context(local.environment(variables | for_workers))
    try:
        node = _start(orders, folder)
    except Exception as error:  # srun would go on waiting for its other nodes
        print(f"parbo: {error}", file=sys.stderr)
        print(FAILED, flush=True)
        return 1
    names = ["raylet"] if orders.head else ["raylet", "gcs_server"]
    vital = {name: private.process_of(node, name) for name in names}
    if orders.head:
        stack.callback(_say_goodbye, vital["raylet"])
    ready = Ready(node.gcs_address, variables)
    print(READY + msgspec.json.encode(ready).decode(), flush=True)

    # Where Slurm does not allocate memory, the job may use all that the node has.
    limit = orders.share.megabytes * 2**20 or private.machine_memory()
    root = psutil.Process(orders.launcher)  # this process, if the launcher is elsewhere
    while not select.select([sys.stdin], [], [], _LOOK_SECONDS)[0]:
        for name, process in vital.items():
            if process.poll() == 0:  # the driver has released this node
                return 0
            if process.returncode is not None:
                print(f"parbo: Ray's {name} on {socket.gethostname()} ended", file=sys.stderr)
                return 1
        if orders.runs_trials:
            memory.enforce(limit, root, kills)
    return 0


def main() -> int:
    orders = msgspec.json.decode(sys.stdin.readline(), type=Orders)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    for number in (signal.SIGINT, signal.SIGUSR1):  # the launcher acts on these
        signal.signal(number, lambda *_: None)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(scratch.temp_folder()))
        stack.callback(_clear_up, folder)
        return _serve(orders, folder, stack)


if __name__ == "__main__":
    sys.exit(main())
