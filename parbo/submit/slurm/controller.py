"""Talks to Slurm's controller: submitting a job, asking after it, and ending it."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from parbo.submit.job import Job, State
from parbo.submit.programs import Refused, call

Options = dict[str, str | None]  # sbatch's long options; None for one that takes no value
Answer = TypeVar("Answer")

LOG_NAME = "slurm.log"
SETS_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
ENDED = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"}
    | {"OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"}
)

_SBATCH_SECONDS = 300  # sbatch itself tries again for two minutes when the queue is full
_RETRY_SECONDS = 3
_BUSY = re.compile(
    "Socket timed out|Unable to contact slurm controller|Zero Bytes were transmitted"
    "|temporarily unavailable|standby mode",
    re.IGNORECASE,
)
# Variables that filter what a command shows or ends, or that change what sbatch itself does.
_MISLEADS = re.compile("(SQUEUE|SCANCEL|SCONTROL|SINFO)_|SBATCH_(ARRAY_INX|ERROR|WAIT)$")
# These would add to the size that parbo has worked out, even where no flag has the same name.
_SIZES_A_JOB = "SBATCH_(CPUS_PER_GPU|EXCLUSIVE|GPU|GRES)"
# What a job that is submitted from inside another must not inherit.
_OF_THIS_JOB = (
    "SLURMD?_(?!CONF|JWT)|SRUN_|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    "|RAY_(ADDRESS|AUTH_TOKEN)"
)


class Listed(NamedTuple):
    """A job as squeue shows it."""

    state: str
    reason: str
    nodes: str


def ask(*command: str, text: str = "", seconds: float = 30, without: str = "$") -> str:
    """Call one of Slurm's programs, without the variables that the pattern `without` matches.

    A controller that is too busy to answer gives a `TimeoutError`.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _MISLEADS.match(name) and not re.match(without, name)
    }
    try:
        return call(*command, text=text, seconds=seconds, environment=environment)
    except Refused as error:
        if _BUSY.search(str(error)):
            raise TimeoutError(str(error)) from None
        raise


def patiently(question: Callable[[], Answer], seconds: float) -> Answer:
    """Ask again while the controller is busy, for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(TimeoutError):
            return question()
        time.sleep(_RETRY_SECONDS)
    return question()


@cache
def survive_oom_kills() -> tuple[str, ...]:
    """The flag, new in Slurm 24.11, that lets a step go on when the kernel kills one process."""
    version = re.findall(r"\d+", call("srun", "--version"))[:2]
    return ("--oom-kill-step=0",) if [*map(int, version)] >= [24, 11] else ()


def sbatch(script: str, options: Options, log: str | None) -> tuple[str, str]:
    """Submit a script, and return the job's id and cluster. `log` is a pattern of sbatch's."""
    # Flags, because the user's SBATCH_* variables would beat the script's #SBATCH lines.
    flags = [
        f"--{name}" if value is None else f"--{name}={value}" for name, value in options.items()
    ]
    if log is not None:
        flags.append(f"--output={log}")
    unwanted = _SIZES_A_JOB
    if options.keys() & SETS_MEMORY:
        unwanted += "|SBATCH_MEM_PER"
    if "SLURM_JOB_ID" in os.environ:
        unwanted += f"|{_OF_THIS_JOB}"
    answer = ask(
        *("sbatch", "--parsable", *survive_oom_kills(), *flags),
        text=script,
        seconds=_SBATCH_SECONDS,
        without=unwanted,
    )
    job_id, _, cluster = answer.split()[-1].partition(";")
    return job_id, cluster


def submit(script: str, options: Options, folder: Path) -> Job:
    """Submit the job that runs the study in `folder`."""
    # The log is not named in the script, which must also work before the folder exists.
    log = None if "output" in options else str(folder / LOG_NAME)
    try:
        job_id, cluster = sbatch(script, options, log and literal(log))
    except Refused as error:
        raise ValueError(f"{error}; --dry-run shows what the job asks for") from None
    where = {"name": str(options["job-name"])}
    if "clusters" in options or {"SBATCH_CLUSTERS", "SLURM_CLUSTERS"} & os.environ.keys():
        where["clusters"] = cluster
    return Job("slurm", job_id, str(folder), where, log)


def literal(path: str) -> str:
    """A file name that Slurm does not expand. With a backslash in it, Slurm expands no %."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def _squeue(*query: str) -> list[str]:
    # Without --all, squeue leaves out the jobs of hidden partitions.
    everything = ("--noheader", "--all", "--states=all")
    return ask("squeue", *everything, *query).splitlines()


def _cluster(job: Job) -> list[str]:
    return [f"--clusters={job.where['clusters']}"] if "clusters" in job.where else []


def _fields(job: Job, *codes: str) -> list[str] | None:
    """What squeue knows. The name is compared too, since Slurm uses its ids again."""
    try:
        lines = _squeue(*_cluster(job), f"--jobs={job.id}", f"--format={'|'.join(codes)}|%j")
    except Refused as error:
        if "Invalid job id" not in str(error):
            raise
        return None
    *values, name = "".join(lines[-1:]).split("|", len(codes))
    return values if values and name == job.where.get("name", name) else None


def state(job: Job) -> State:
    ending = "" if job.exit_status is None else f"exit status {job.exit_status}"
    fields = _fields(job, "%T", "%r", "%N")
    if fields is None:
        return State("ENDED", False, ending or "Slurm no longer lists it", job.exit_status == 0)
    name, reason, nodes = fields
    if name == "OUT_OF_MEMORY" and job.exit_status == 0:
        return State("COMPLETED", False, "Slurm says OUT_OF_MEMORY, since a trial was killed", True)
    if name in ENDED:
        return State(name, False, ending if name == "FAILED" else "", name == "COMPLETED")
    return State(name, True, f"on {nodes}" if nodes else reason if reason != "None" else "")


def seconds_left(job: Job) -> float:
    """Until the job's time limit."""
    days, _, clock = (_fields(job, "%L") or [""])[0].rpartition("-")
    if clock == "INVALID":  # it has overrun
        return 0.0
    if ":" not in clock:
        return math.inf
    seconds = sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
    return float(int(days or 0) * 86400 + seconds)


def restarts(job: Job) -> int:
    """How often the job has been requeued. Slurm counts a requeue before it ends the run."""
    return int(_squeue(f"--jobs={job.id}", "--Format=RestartCnt")[-1])


def requeue(job: Job) -> None:
    ask("scontrol", "requeue", job.id)


def workers(name: str) -> dict[str, Listed]:
    """The worker jobs of this name by id, with those that ended in the last few minutes."""
    lines = _squeue(*_named(name), "--format=%i|%T|%r|%N")
    rows = [line.split("|") for line in lines if line.count("|") == len(Listed._fields)]
    return {job_id: Listed(*fields) for job_id, *fields in rows}


def _named(name: str) -> list[str]:
    # By name, which also finds a job whose sbatch timed out after Slurm had accepted it.
    return [f"--user={os.getuid()}", f"--name={name}"]


def cancel_workers(job: Job) -> None:
    if job.workers is not None:
        ask("scancel", "--quiet", *_cluster(job), *_named(job.workers))


def cancel(job: Job) -> None:
    ask("scancel", *_cluster(job), "--", job.id)


def read_log(job: Job) -> str:
    if job.log is None or not Path(job.log).exists():
        return ""
    return Path(job.log).read_text(errors="replace")


def hostnames(hosts: str) -> list[str]:
    """The names in a list such as "node[1-2]". The controller is not asked."""
    return ask("scontrol", "show", "hostnames", hosts).split()
