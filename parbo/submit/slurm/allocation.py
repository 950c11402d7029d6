"""A Ray cluster on the nodes of the Slurm job that this process runs in."""

from __future__ import annotations

import json
import os
import re
import secrets
import select
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from parbo.errors import RunFailed
from parbo.run.executors.ray import FIXED_CLUSTER
from parbo.submit.programs import call

READY = "parbo node ready at "

_START_SECONDS = 600  # a first import from a network file system can take minutes
_STOP_SECONDS = 20
_NODE = (sys.executable, "-P", "-m", "parbo.submit.slurm.node")
_SHARE = re.compile(r"^\s+Nodes=(\S+) CPU_IDs=\S* Mem=(\d+) GRES\w*=(.*)$", re.MULTILINE)
# srun would take these for the shape of its step, which then gets only part of each node.
_SHAPES_A_STEP = re.compile(
    "SRUN_|SLURM_(CPUS_PER|CPU_BIND|DISTRIBUTION|GPUS|GRES|HINT|MEM_PER|NPROCS|NTASKS|THREADS|TRES)"
)
_STEP = [
    "--overlap",
    "--whole",
    "--ntasks-per-node=1",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--input=all",
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--no-kill",
    "--quiet",
    "--job-name=ray",
]


class Share(NamedTuple):
    """What the job has of one node."""

    megabytes: int
    gpus: int


@dataclass(frozen=True)
class Ray:
    environment: dict[str, str]  # in which a driver finds the cluster
    head: subprocess.Popen[bytes]


def parse_shares(details: str) -> Iterator[tuple[str, Share]]:
    """Lists of hosts with their share, from `scontrol --details show job`."""
    for hosts, megabytes, generic in _SHARE.findall(details):
        gpus = re.findall(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)(?=\(|,|$)", generic.strip())
        yield hosts, Share(int(megabytes), sum(map(int, gpus)))


def _shares(job_id: str) -> dict[str, Share]:
    details = call("scontrol", "--details", "show", "job", job_id)
    return {
        host: share
        for hosts, share in parse_shares(details)
        for host in call("scontrol", "show", "hostnames", hosts).split()
    }


@contextmanager
def ray_on(job_id: str, check: Callable[[], None]) -> Iterator[Ray]:
    """Start the head here and a node on each other host. `check` may raise to end the wait."""
    shares, token = _shares(job_id), secrets.token_hex(32)
    here = os.environ.get("SLURMD_NODENAME", "")
    if here not in shares:
        raise ValueError(
            f"this process is not on a node of Slurm job {job_id}; "
            "call it from a batch script, or from a shell that srun --pty has started"
        )
    environment = {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0"}
    step_environment = {k: v for k, v in environment.items() if not _SHAPES_A_STEP.match(k)}
    alike = defaultdict(list)
    for host in shares.keys() - {here}:
        alike[shares[host]].append(host)

    with ExitStack() as stack:

        def start(
            launcher: list[str], share: Share, head: str | None, environment: dict[str, str]
        ) -> subprocess.Popen[bytes]:
            # In its own session, so that Ctrl-C reaches the driver before its cluster.
            process = subprocess.Popen(
                [*launcher, *_NODE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=environment,
                start_new_session=True,
            )
            stack.callback(_stop, process)
            assert process.stdin is not None
            orders = {"head": head, "token": token, **share._asdict()}
            process.stdin.write(json.dumps(orders).encode() + b"\n")
            return process

        head = start([], shares[here], None, environment)
        address, token_file = _await_nodes(head, [here], check)
        steps = [
            (start(_srun(hosts, share), share, address, step_environment), hosts)
            for share, hosts in alike.items()
        ]
        for step, hosts in steps:
            _await_nodes(step, hosts, check)
        gpus = sum(share.gpus for share in shares.values())
        print(
            f"parbo: Ray is up on {', '.join(shares)}{f', with {gpus} GPUs' if gpus else ''}",
            file=sys.stderr,
        )
        found = {"RAY_ADDRESS": address, "RAY_AUTH_TOKEN_PATH": token_file, FIXED_CLUSTER: "1"}
        yield Ray(environment | found, head)


def _srun(hosts: list[str], share: Share) -> list[str]:
    return [
        "srun",
        *_STEP,
        f"--nodelist={','.join(hosts)}",
        f"--nodes={len(hosts)}",
        f"--ntasks={len(hosts)}",
        f"--gres=gpu:{share.gpus}" if share.gpus else "--gres=none",
    ]


def _await_nodes(
    process: subprocess.Popen[bytes], hosts: list[str], check: Callable[[], None]
) -> list[str]:
    """The cluster's address and the token's file, once all of `hosts` are up."""
    assert process.stdout is not None
    deadline = time.monotonic() + _START_SECONDS
    answers: list[bytes] = []
    while len(answers) < len(hosts):
        check()
        if time.monotonic() > deadline or process.poll() is not None:
            raise RunFailed(
                f"Ray did not start on all of {', '.join(sorted(hosts))}; the cause is above. "
                "Each node needs this Python environment and a route to the first node"
            )
        if select.select([process.stdout], [], [], 0.2)[0]:
            _, ready, answer = process.stdout.readline().partition(READY.encode())
            if ready:
                answers.append(answer)
    found: list[str] = json.loads(answers[0])
    return found


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=_STOP_SECONDS)  # closes its input
    process.terminate()
