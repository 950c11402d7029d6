import json
import os
import traceback
from pathlib import Path

import pytest
from click.testing import CliRunner

import parbo
from parbo.cli import main
from parbo.run.executors.ray import local
from parbo.sweep import file as sweep

TRAIN = """
from helper_beside import OFFSET
def score(params): return params["x"] + OFFSET + len(params["goût"])
def positive(params): return params["x"] > 0
def broken(params): return params["typo"]
"""
SWEEP = """\
objective = "train.py:score"
goals = "min"
trials = 4
workers = 0
sampler = "random"
path = "runs/my study"

[space]
x = { float = [-1, 1] }
"goût" = { choice = ["salé", "sucré"] }
size = 500
"""
FOLDER = Path("Mes études (2)")


@pytest.fixture
def run(write, monkeypatch):
    monkeypatch.setattr(local, "init", lambda **options: pytest.fail("Ray was started"))
    write(FOLDER / "train.py", TRAIN)
    write(FOLDER / "helper_beside.py", "OFFSET = 10")

    def run(text, *arguments):
        (FOLDER / "sweep.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return CliRunner().invoke(main, ["run", str(FOLDER / "sweep.toml"), *arguments])

    return run


@pytest.mark.parametrize(
    "text",
    [
        SWEEP,
        "\ufeff" + SWEEP.replace("\n", "\r\n"),
        SWEEP.replace(" = ", "\t=\t").replace('"', "'").rstrip(),
        SWEEP.replace("trials = 4", "trials = 4.0 # à peu près"),
        SWEEP.replace("train.py", "./train.py").replace(":score", ": score "),
        SWEEP.replace("size = 500", "size = 500\n[space.y]\nint = [1, 2]"),
    ],
)
def test_a_file_as_people_save_it_runs_with_paths_relative_to_itself(run, text):
    result = run(text)
    assert result.exit_code == 0, result.stderr
    study = parbo.load(FOLDER / "runs/my study")
    assert len(study.trials) == 4
    assert study.best.value == study.best.params["x"] + 10 + len(study.best.params["goût"])
    assert f"{study.best.value:.10g}" in result.stdout
    assert os.listdir() == [FOLDER.name]


def test_code_and_earlier_results_are_named_relative_to_the_file(run, write):
    write(FOLDER / "old.csv", "x,goût,value\n0.5,salé,3\n")
    options = 'valid = "train.py:positive"\nwarm_start = "old.csv"\n'
    assert run(options + SWEEP, "--trials", "9").exit_code == 0
    trials = parbo.load(FOLDER / "runs/my study").trials
    assert [trial.imported for trial in trials] == [True] + [False] * 9
    assert min(trial.params["x"] for trial in trials) > 0


def test_a_run_in_which_all_fails_exits_with_the_first_traceback(run):
    result = run(SWEEP.replace(":score", ":broken"), "--trials", "100")
    assert result.exit_code == 1
    assert 'return params["typo"]' in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("trials", "trails", "unknown key 'trails'; did you mean 'trials'?"),
        ('goals = "min"', "", "'goals' is missing"),
        ('"min"', '"minimize"', "unknown direction 'minimize'"),
        ('"min"', "min", "line 2"),
        ('"min"', "\u201cmin\u201d", "straight quotes"),
        ("trials = 4", "", "nothing would end this run"),
        ("trials = 4", 'trials = "4"', "without quotes"),
        ("trials = 4", "trials = 4\ntrials = 5", "line 4"),
        ("train.py", "trian.py", "did you mean 'train.py'?"),
        (":score", ":scores", "did you mean 'score'?"),
        (":score", "", "names no function"),
        ("runs/my study", "runs\\new", "write paths with /"),
        ("runs/my study", "train.py", "cannot keep a study in"),
        ("[-1, 1]", "[1, -1]", "parameter 'x': low 1.0 is above high -1.0; swap them"),
        ("[-1, 1]", "[0,5, 1]", "parameter 'x': a range is two numbers"),
        ("[-1, 1]", "[0, 1], log = true", "parameter 'x': a log scale needs low > 0"),
        ("float", "flaot", "parameter 'x': unknown key 'flaot'; did you mean 'float'?"),
        ("{ float = [-1, 1] }", "[-1, 1]", "parameter 'x': a bare list is ambiguous"),
        ("size = 500", "time_limit = 60", "move it above"),
        ("size = 500", "retries = 2", "move it above"),
        ("size = 500", 'warm_start = "old.csv"', "move it above"),
        ("size = 500", "k = { int = [1, 2], when = { x = [1] } }", "'x' is a Float"),
        ("size = 500", 'k = { int = [1, 2], when = { "goût" = "amer" } }', "'amer' is not one of"),
        ("workers = 0", 'valid = "x > 0"', 'write valid = "train.py:valid"'),
        ("workers = 0", 'valid = "train.py:nothing"', "valid: train.py has no 'nothing'"),
        ("workers = 0", 'valid = "train.py:broken"', "valid raised KeyError"),
        ("workers = 0", 'warm_start = "gone.csv"', "gone.csv: cannot read it"),
        ("workers = 0", "constraints = { size = 8 }", "constraint 'size': expected two bounds"),
        ("workers = 0", "constraints = { size = { maxi = 8 } }", "did you mean 'max'?"),
        ("workers = 0", "max_step = 0", "max_step must be above 0"),
        ("workers = 0", "cwd = '.'", "cwd applies only to a command"),
        ("workers = 0", "resources = { nodes = 2 }", "for several, give a command"),
        ("workers = 0", 'allow_repeats = "yes"', "allow_repeats must be true or false"),
        ("workers = 0", "time_limit = 04:00:00", "time_limit (seconds) must be a number"),
        ("workers = 0", "objective_version = 3", "objective_version must be text"),
        ('"min"', '{ a = "min", b = "max" }\nmax_step = 5', "max_step needs one goal"),
    ],
)
def test_a_mistake_gets_one_line_and_starts_nothing(run, old, new, message):
    result = run(SWEEP.replace(old, new))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "sweep.toml: " in result.stderr
    assert message in result.stderr
    assert not (FOLDER / "runs").exists()


def test_a_file_that_cannot_be_read_says_why(run):
    assert "line 10 is not UTF-8" in run(SWEEP.encode("cp1252")).stderr
    assert "the limit for a sweep file is 4 MB" in run("#" * (sweep.MOST_BYTES + 1)).stderr
    many = f"c = {{ choice = {json.dumps(list(range(10_001)))} }}"
    assert "the limit is 10,000 values" in run(SWEEP + many).stderr
    assert "No such file" in CliRunner().invoke(main, ["run", "gone.toml"]).stderr


def test_an_objective_that_cannot_be_imported_names_its_line(run, write):
    write(FOLDER / "train.py", "import os\nimport no_such_module")
    for _ in range(2):
        assert "at line 2 with ModuleNotFoundError" in run(SWEEP).stderr


def test_defaults_steps_groups_and_related_studies_have_their_keys(run, write):
    write(FOLDER / "march.csv", "x,value\n0.5,3\n-0.5,2\n")
    top = 'learn_from = ["march.csv"]\n'
    group = "[space.net]\ndrop = { float = [0, 0.5], step = 0.1, default = 0.3 }\nact = 'gelu'"
    assert run(top + SWEEP + group).exit_code == 0
    study = parbo.load(FOLDER / "runs/my study")
    assert study.trials[0].params["net"] == {"drop": 0.3, "act": "gelu"}
    assert list(study.history.earlier) == [str((FOLDER / "march.csv").absolute())]


def test_a_mistake_in_a_callback_keeps_its_traceback(run, write):
    write(FOLDER / "hooks.py", "def notify(trial):\n    return trial.id + 'done'")
    file = write(FOLDER / "sweep.toml", 'callback = "hooks.py:notify"\n' + SWEEP)
    with pytest.raises(Exception, match=r"TypeError|unsupported operand") as caught:
        sweep.read(file).run()
    shown = "".join(traceback.format_exception(caught.value))
    assert "return trial.id + 'done'" in shown
    assert "sweep.toml: " not in shown
