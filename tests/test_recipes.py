"""Runs each program of docs/recipes.md with its real library, after an interrupted first run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import parbo

pytestmark = [pytest.mark.slow, pytest.mark.extended]

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text("utf-8")
RECIPES = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S))

# Without Ray, so that `report` can be replaced: it prunes trial 0, and interrupts trial 1.
FIRST_RUN = """
import pathlib, runpy, signal, sys
import parbo
from parbo.sweep import command, file

real_report, real_minimize, reports = parbo.report, parbo.minimize, []

def report(step, value):
    real_report(step, value)
    reports.append(parbo.current_trial().id)
    if reports == [0, 0]:
        raise parbo.Pruned
    if reports.count(1) == 3:
        signal.raise_signal(signal.SIGINT)

def minimize(*arguments, **options):
    real_minimize(*arguments, workers=0, **options)
    sys.exit()

parbo.report = command.report = report
if pathlib.Path("sweep.toml").exists():
    file.read(pathlib.Path("sweep.toml")).run(workers=0)
else:
    parbo.minimize = minimize
    runpy.run_path("search.py", run_name="__main__")
"""


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_is_pruned_resumed_and_gives_its_best_model(name, write, python, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HOME", os.getcwd())
    for text, file in re.findall(r"^```\w+\n(# (\w+\.\w+)\n.*?)^```$", RECIPES[name], re.M | re.S):
        write(file, re.sub(r"(trials ?= ?)\d+", r"\g<1>3", text))  # too few for the pruner to act
    python("-c", FIRST_RUN)
    (path,) = Path("runs").iterdir()
    assert [trial.state for trial in parbo.load(path).trials] == ["pruned", "waiting"]
    first_step = parbo.load(path).curve(0)[0][0]
    assert [*(path / "trials/1").glob("model.*"), *(path / "trials/1").glob("checkpoint-*")]

    commands = re.findall(r"^```sh\n(.*?)^```$", RECIPES[name], re.M | re.S) or ["python search.py"]
    printed = subprocess.check_output(["sh", "-ec", *commands], text=True, timeout=280)
    study = parbo.load(path)
    assert [trial.error or trial.state for trial in study.trials] == ["pruned", "done", "done"]
    assert float(printed.splitlines()[-1]) == pytest.approx(study.best.value, rel=1e-4)
    assert study.curve(2)[0][0] == first_step
    assert study.curve(2)[-1][1] == pytest.approx(study.trials[2].value, rel=1e-4)
