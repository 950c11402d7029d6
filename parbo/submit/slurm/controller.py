"""Talks to Slurm's controller: submitting a job, asking after it, and ending it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from parbo.submit.job import Job, State
from parbo.submit.programs import Refused, call

LOG_NAME = "slurm.log"

_ENDED = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
]


def submit(script: str, options: Mapping[str, str | None], folder: Path) -> Job:
    # Not in the script, which must also work before the folder exists.
    log = None if "output" in options else str(folder / LOG_NAME)
    flags = [f"--output={_literal(log)}"] if log else []
    # SBATCH_JOB_NAME would override the script, and the name is how the job is recognised.
    name = str(options["job-name"])
    try:
        answer = call(
            "sbatch", "--parsable", f"--job-name={name}", *flags, text=script, seconds=300
        )
    except Refused as error:
        raise ValueError(f"{error}; --dry-run shows what the job asks for") from None
    job_id, _, cluster = answer.split()[-1].partition(";")
    where = {"name": name} | ({"clusters": cluster} if "clusters" in options else {})
    return Job("slurm", job_id, str(folder), where, log)


def _literal(path: str) -> str:
    """A file name that Slurm does not expand. With a backslash in it, Slurm expands no %."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def _fields(job: Job, *codes: str) -> list[str] | None:
    """What squeue knows. The name is compared too, since Slurm uses its ids again."""
    query = ["--noheader", "--states=all", f"--jobs={job.id}", f"--format={'|'.join(codes)}|%j"]
    try:
        lines = call("squeue", *_cluster(job), *query).splitlines()
    except Refused as error:
        if "Invalid job id" not in str(error):
            raise
        return None
    *values, name = "".join(lines[-1:]).split("|", len(codes))
    return values if values and name == job.where.get("name", name) else None


def _cluster(job: Job) -> list[str]:
    return [f"--clusters={job.where['clusters']}"] if "clusters" in job.where else []


def state(job: Job) -> State:
    ending = "" if job.exit_status is None else f"exit status {job.exit_status}"
    fields = _fields(job, "%T", "%r", "%N")
    if fields is None:
        return State("ENDED", False, ending or "Slurm no longer lists it", job.exit_status == 0)
    name, reason, nodes = fields
    if name in _ENDED:
        return State(name, False, ending if name == "FAILED" else "", name == "COMPLETED")
    return State(name, True, f"on {nodes}" if nodes else reason if reason != "None" else "")


def seconds_left(job: Job) -> float:
    """Until the job's time limit."""
    days, _, clock = (_fields(job, "%L") or [""])[0].rpartition("-")
    if clock == "INVALID":  # it has overrun
        return 0.0
    if ":" not in clock:
        return float("inf")
    seconds = sum(int(part) * 60**place for place, part in enumerate(reversed(clock.split(":"))))
    return float(int(days or 0) * 86400 + seconds)


def requeue(job: Job) -> None:
    call("scontrol", "requeue", job.id)


def cancel(job: Job) -> None:
    call("scancel", *_cluster(job), "--", job.id)


def read_log(job: Job) -> str:
    if job.log is None or not Path(job.log).exists():
        return ""
    return Path(job.log).read_text(errors="replace")
