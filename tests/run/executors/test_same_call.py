"""One suite of objectives has the same outcome directly, with workers=0 and on Ray."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROJECT = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--shift")
options = parser.parse_args()
ONE, RATE, DATA, CONFIG, REGISTRY = 1, 0.1, None, {"batch": 1}, []
class Defaults:
    depth = 2
def load(data):
    global DATA
    DATA = data
def describe():
    return [RATE, DATA, CONFIG, Defaults.depth, REGISTRY]
"""
EXPECTED = {
    "reads_arguments": ["5", "5", "tune.py"],
    "logs": 20,
    "meets_a_warning_filter": "UserWarning('too deep')",
    "divides_by_zero": "FloatingPointError('divide by zero encountered in divide')",
    "reads_what_the_script_set_in_a_module": [0.5, "rows", {"batch": 64}, 9, ["plugin"]],
    "looks_up_a_class_by_name": 5,
    "pickles_its_class": [3, "__main__"],
    "uses_a_spawned_pool": [True, 4],
    "reports_in_children": 0,
    "keeps_a_checkpoint": [False, "weights"],
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("same_call.py"), folder / "tune.py")
    (folder / "project.py").write_text(PROJECT)
    (folder / "plugins.py").write_text("import project\nproject.REGISTRY.append('plugin')")
    slurm = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "1", "TMPDIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "tune.py", "--shift", "5"],
        cwd=folder,
        env={k: v for k, v in os.environ.items() if not k.startswith("RAY_A")} | slurm,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_objectives_do_what_they_are_meant_to(outcomes):
    assert {name: outcomes["direct"][name] for name in EXPECTED} == EXPECTED
    assert "return 1 / len([])" in outcomes["direct"]["reads_its_source"][0]


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_trial_gives_what_the_direct_call_gives(outcomes, workers):
    got = {name: trial["got"] for name, trial in outcomes[workers].items()}
    assert got == outcomes["direct"] | {"looks_at_slurm": ["7", None, None]}


@pytest.mark.parametrize("workers", ["0", "1"])
def test_the_scripts_logging_reaches_the_trials_log(outcomes, workers):
    assert outcomes[workers]["logs"]["log"] == "INFO from training: an epoch is over\n"


@pytest.mark.parametrize("workers", ["0", "1"])
def test_every_kind_of_child_can_report(outcomes, workers):
    steps = outcomes[workers]["reports_in_children"]["steps"]
    assert steps == [[step, 1 / step] for step in (1, 2, 3, 4)]
