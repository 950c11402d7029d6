#!/usr/bin/env python3
"""Measures a sweep on a Slurm that other jobs keep full, as one large job or as many small ones.

    TESTBED_CPUS=16 clusters/testbed.py run clusters/busy_queue.py large|small MINUTES

The two nodes hold eight jobs of 4 CPUs. Other users' jobs run for a minute to MINUTES, and one
of them is always waiting. The sweep has 48 trials of 4 CPUs that sleep for a minute, six at once.
"""

import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import parbo

CPUS = 4
WORKERS = 6
WARM_UP_SECONDS = 30  # so that the cluster is full when the sweep is submitted
TRAIN = "import time\n\ndef loss(params):\n    time.sleep(60)\n    return params['x'] ** 2\n"
SWEEP = f"""
objective = "train.py:loss"
goals = "min"
trials = 48
workers = {WORKERS}
resources = {{ cpu = {CPUS} }}
path = "study"

[space]
x = {{ float = [-1, 1] }}

[slurm]
time = 30
"""
TABLES = {"large": "", "small": f"jobs = {WORKERS}\n"}


def call(*command):
    environment = os.environ | {"SLURM_TIME_FORMAT": "%s"}
    return subprocess.check_output(command, text=True, env=environment)


def keep_busy(chance, minutes):
    if not call("squeue", "--noheader", "--name=other", "--states=PENDING"):
        seconds = chance.randint(60, 60 * minutes)
        shape = [f"--cpus-per-task={CPUS}", f"--time={math.ceil(seconds / 60) + 1}"]
        call("sbatch", "--job-name=other", "--output=/dev/null", *shape, f"--wrap=sleep {seconds}")


def note_allocations(cpu_seconds):
    """Add the sweep's jobs that have ended, which Slurm soon forgets. False when all have."""
    is_active = False
    listing = call("squeue", "--noheader", "--states=all", "--format=%i %j %T %C %S %e")
    for line in listing.splitlines():
        job, name, state, cpus, start, end = line.split()
        if name != "other" and state in ("PENDING", "RUNNING", "COMPLETING"):
            is_active = True
        elif name != "other":
            cpu_seconds[name, job] = int(cpus) * (int(end) - int(start))
    return is_active


def main(mode, minutes):
    chance = random.Random(0)
    os.chdir(tempfile.mkdtemp())
    Path("train.py").write_text(TRAIN)
    Path("sweep.toml").write_text(SWEEP + TABLES[mode])
    began = time.time()
    while time.time() < began + WARM_UP_SECONDS:
        keep_busy(chance, minutes)
        time.sleep(1)

    submitted, cpu_seconds = time.time(), {}
    call("parbo", "submit", "slurm", "sweep.toml")
    while note_allocations(cpu_seconds):
        keep_busy(chance, minutes)
        time.sleep(1)

    trials = [trial for trial in parbo.load("study").trials if trial.state == "done"]
    ends = [trial.ended - submitted for trial in trials]
    used = CPUS * sum(trial.ended - trial.started for trial in trials)
    print(f"{mode}: {len(trials)} trials in {len(cpu_seconds)} jobs; the study is in {Path.cwd()}")
    print(f"first result after {min(ends):.0f} s, last after {max(ends):.0f} s")
    print(f"share of allocated CPU time in trials: {used / sum(cpu_seconds.values()):.1%}")
    if of_workers := sum(spent for (name, _), spent in cpu_seconds.items() if "worker" in name):
        print(f"the same without the driver's job: {used / of_workers:.1%}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [mode, minutes] if mode in TABLES and minutes.isdecimal() and int(minutes):
            main(mode, int(minutes))
        case _:
            sys.exit(__doc__)
