"""Ray nodes on the hosts of the Slurm job that this process runs in."""

from __future__ import annotations

import os
import re
import select
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import msgspec

from parbo.errors import RunFailed
from parbo.submit.slurm import controller, template
from parbo.submit.slurm.invitation import Invitation
from parbo.submit.slurm.size import generic_resources

Process = subprocess.Popen[bytes]

READY = "parbo node ready at "
FAILED = "parbo node failed"
JOB_LABEL = "parbo/slurm-job"  # of a Ray node: the id of the job that it belongs to

_START_SECONDS = 600  # a first import from a network file system can take minutes
_STOP_SECONDS = 20  # Slurm's default gives a job 30 s between SIGTERM and SIGKILL
_NODE = (sys.executable, "-P", "-m", "parbo.submit.slurm.node")
_SHARE = re.compile(r"^\s+Nodes=(\S+) CPU_IDs=\S* Mem=(\d+) GRES\w*=(.*)$", re.MULTILINE)
# srun would take these for the shape of its step, which then gets only part of each node.
_SHAPES_A_STEP = re.compile(
    "SRUN_|SLURM_(CPUS_PER|CPU_BIND|DISTRIBUTION|GPUS|GRES|HINT|MEM_PER|NPROCS|NTASKS|THREADS|TRES)"
)
# One task that has all of the job's share of each node, and that outlives the other tasks.
_STEP = [
    *("--overlap", "--whole", "--ntasks-per-node=1", "--cpu-bind=none", "--mpi=none"),
    *("--export=ALL", "--input=all", "--kill-on-bad-exit=0", "--wait=0", "--no-kill"),
    *("--quiet", "--job-name=ray"),
]


class Share(NamedTuple):
    """What the job has of one node."""

    megabytes: int
    gpus: int  # a GPU of which it has only shards or an MPS share counts as one
    gres: str = "none"  # the same, as srun asks for it


class Orders(msgspec.Struct):
    """What the program in node.py is to start."""

    head: str | None  # its address, or None to be the head
    token: str
    interface: str | None
    job_id: str
    share: Share
    runs_trials: bool
    launcher: int | None  # its process id, if it is on this host and so uses the same memory


class Ready(NamedTuple):
    """What a node prints when it is up."""

    address: str  # the head's
    variables: dict[str, str]  # that a driver on this node needs


def parse_shares(details: str) -> Iterator[tuple[str, Share]]:
    """Lists of hosts with their share, from `scontrol --details show job`."""
    for hosts, megabytes, generic in _SHARE.findall(details):
        counts = generic_resources(generic.strip())
        gres = ",".join(f"{kind}:{count}" for kind, count in counts.items())
        yield hosts, Share(int(megabytes), counts.get("gpu", int(bool(counts))), gres or "none")


class Allocation(ExitStack):
    """Starts Ray nodes, and stops them on exit. `check` may raise to end a wait."""

    def __init__(self, job_id: str, check: Callable[[], None]) -> None:
        super().__init__()
        self._job_id, self._check = job_id, check
        self.shares = controller.patiently(self._read_shares, _START_SECONDS)
        name = os.environ.get("SLURMD_NODENAME")
        self.here = name if name in self.shares else None
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if name not in ("RAY_AUTH_TOKEN", template.VARIABLE)
        } | {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0"}

    def __str__(self) -> str:
        gpus = sum(share.gpus for share in self.shares.values())
        return ", ".join(self.shares) + (f", with {gpus} GPUs" if gpus else "")

    def _read_shares(self) -> dict[str, Share]:
        self._check()
        details = controller.ask("scontrol", "--details", "show", "job", self._job_id)
        return {
            host: share
            for hosts, share in parse_shares(details)
            for host in controller.hostnames(hosts)
        }

    def start_head(
        self, token: str, interface: str | None, runs_trials: bool
    ) -> tuple[Process, Ready]:
        if self.here is None:
            raise ValueError(
                f"this process is not on a node of Slurm job {self._job_id}; "
                "call it from a batch script, or from a shell that srun --pty has started"
            )
        share = self.shares[self.here]
        orders = Orders(None, token, interface, self._job_id, share, runs_trials, os.getpid())
        process = self._start([self.here], orders)
        return process, self._await(process, [self.here])

    def start_nodes(self, hosts: Sequence[str], cluster: Invitation) -> list[Process]:
        """Add `hosts` to the cluster. Those with equal shares are started by one srun."""
        groups = defaultdict(list)
        for host in hosts:
            groups[self.shares[host], host == self.here].append(host)
        started = []
        for (share, is_here), group in groups.items():
            launcher = os.getpid() if is_here else None
            orders = Orders(
                cluster.address,
                cluster.token,
                cluster.interface,
                self._job_id,
                share,
                True,
                launcher,
            )
            started.append(self._start(group, orders))
        for process, group in zip(started, groups.values(), strict=True):
            self._await(process, group)
        return started

    def _start(self, hosts: list[str], orders: Orders) -> Process:
        command, environment = list(_NODE), self.environment
        if hosts != [self.here]:
            command = [*_srun(hosts, orders.share), *command]
            environment = {k: v for k, v in environment.items() if not _SHAPES_A_STEP.match(k)}
        # In its own session, so that Ctrl-C reaches the driver before its cluster.
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        self.callback(_stop, process)
        assert process.stdin is not None
        process.stdin.write(msgspec.json.encode(orders) + b"\n")
        return process

    def _await(self, process: Process, hosts: list[str]) -> Ready:
        """Wait until all of `hosts` are up."""
        assert process.stdout is not None
        deadline = time.monotonic() + _START_SECONDS
        answers: list[str] = []
        while len(answers) < len(hosts):
            self._check()
            has_news = select.select([process.stdout], [], [], 0.2)[0]
            line = process.stdout.readline().decode(errors="replace") if has_news else ""
            if READY in line:
                answers.append(line.partition(READY)[2])
            elif FAILED in line or process.poll() is not None or time.monotonic() > deadline:
                raise RunFailed(
                    f"Ray did not start on all of {', '.join(sorted(hosts))}; the cause is above. "
                    "Each node needs this Python environment and a route to the driver's node"
                )
        return msgspec.json.decode(answers[0], type=Ready)


def _srun(hosts: list[str], share: Share) -> list[str]:
    return [
        *("srun", *_STEP, *controller.survive_oom_kills()),
        f"--nodelist={','.join(hosts)}",
        f"--nodes={len(hosts)}",
        f"--ntasks={len(hosts)}",
        f"--gres={share.gres}",
    ]


def _stop(process: Process) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=_STOP_SECONDS)  # closes its input, which ends the nodes
    process.terminate()
