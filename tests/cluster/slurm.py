"""Ways to submit jobs to the test bed's Slurm, and to watch them."""

import re

from tests.cluster.support import run
from tests.support import wait_until

NODES = ("node1", "node2")


def submit(file, *options, **keywords):
    said = run("parbo", "submit", "slurm", file, *options, **keywords)
    return re.search(r"slurm job (\d+)", said)[1]


def field(job, name):
    return re.search(rf"\b{name}=(\S*)", run("scontrol", "show", "job", job))[1]


def await_state(job, *states):
    wait_until(lambda: field(job, "JobState") in states, 240)


def await_end(job):
    await_state(job, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
    return field(job, "JobState"), field(job, "ExitCode")


def queue(states="PENDING,RUNNING,SUSPENDED"):
    """The name of each job, by its id."""
    lines = run("squeue", "--noheader", f"--states={states}", "--format=%i %j").splitlines()
    return dict(line.split(" ", 1) for line in lines)


def workers(states="PENDING,RUNNING"):
    return sorted(job for job, name in queue(states).items() if "-worker-" in name)
