"""Objectives and helpers that several test files use."""

import time

import psutil
from click.testing import CliRunner

import parbo
from parbo.cli import main

PLANE = {"x": parbo.Float(-1, 1), "y": parbo.Float(-1, 1)}
QUIET = {"workers": 0, "progress": False, "seed": 0}


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] + 0.2) ** 2


def drive(study, objective, trials, workers=1):
    """Ask and tell, oldest first, with `workers` trials running."""
    running = []
    for _ in range(trials):
        running.append(study.ask())
        if len(running) == workers:
            trial = running.pop(0)
            study.tell(trial, objective(trial.params))
    for trial in running:
        study.tell(trial, objective(trial.params))
    return study


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def states(study):
    return [trial.state for trial in study.trials]


def cli(*arguments, expect=0):
    """Runs a command in this process. Returns what it printed, or its error."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.stderr if expect else result.stdout
