"""A small project whose trials can be held up, and ways to watch it on the test bed's hosts."""

import json
import subprocess
import textwrap
from dataclasses import dataclass
from pathlib import Path

import parbo
from tests.support import wait_until

TRAIN = """
import os, socket, subprocess
import parbo

def score(params):
    from model.loss import loss
    trial = parbo.current_trial()
    print("trial", trial.id, "on", socket.gethostname())
    if trial.id >= params["held_from"]:
        # A child process, since Slurm's signals reach those too.
        wait = 'until [ -e "$0" ]; do sleep 0.2; done'
        subprocess.run(["sh", "-c", wait, params["gate"]], check=True)
    return {"value": loss(params["x"]), "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}
"""


def run(*command, expect=0, **options):
    """Standard output and standard error."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


def on(host, *command):
    return ["testbed", "on", host, *map(str, command)]


def hide(folder, *hosts):
    for host in hosts:
        run(*on(host, "mount", "-t", "tmpfs", "hidden", folder), cwd="/")


@dataclass
class Project:
    """Its trials from `held_from` on wait until `release`."""

    folder: Path
    gate: Path

    @classmethod
    def create(cls, folder, top, table="", held_from=1000):
        project = cls(folder, folder.parent / f"gate-{abs(hash(folder))}")
        (folder / "model").mkdir(parents=True)
        (folder / "model/__init__.py").touch()
        (folder / "model/loss.py").write_text("def loss(x):\n    return (x - 0.3) ** 2\n")
        (folder / "train.py").write_text(TRAIN)
        project.file.write_text(
            'objective = "train.py:score"\ngoals = "min"\nsampler = "random"\npath = "runs/a"\n'
            f"{textwrap.dedent(top)}\n[space]\nx = {{ float = [0, 1] }}\nheld_from = {held_from}\n"
            f"gate = {json.dumps(str(project.gate))}\n{textwrap.dedent(table)}\n"
        )
        return project

    @property
    def file(self):
        return self.folder / "sweep.toml"

    @property
    def study(self):
        return self.folder / "runs/a"

    def release(self):
        self.gate.touch()

    def journal(self):
        file = self.study / "journal.jsonl"
        return file.read_text() if file.exists() else ""

    def status(self):
        return json.loads(run("parbo", "status", self.study, "--json"))

    def trials(self, state):
        try:
            return [trial for trial in parbo.load(self.study).trials if trial.state == state]
        except ValueError:  # not begun
            return []

    def running_on(self):
        return sorted(trial.node for trial in self.trials("running") if trial.node)

    def await_running_on(self, *hosts):
        wait_until(lambda: self.running_on() == sorted(hosts), 240)

    def assert_complete(self, total):
        trials = parbo.load(self.study).trials
        assert [(trial.id, trial.state) for trial in trials] == [(i, "done") for i in range(total)]
