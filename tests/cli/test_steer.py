"""Steering a study from the command line, with and without a run."""

import math
import os
import time
from pathlib import Path

import pytest

import parbo
from parbo.record.claim import Claim
from parbo.run.inbox import Inbox, Set
from parbo.sweep import file as sweep
from tests.support import QUIET, cli, is_gone, states, wait_until

SPACE = {"x": parbo.Float(0, 1), "net": {"layers": parbo.Int(1, 9, default=2)}}


def train(params):
    (parbo.current_trial().folder / "model").write_text(os.environ["SCORE"])
    return float(os.environ["SCORE"]) / (params["x"] != 0.25)


@pytest.fixture
def run(monkeypatch):
    def run(score, trials=3, **options):
        monkeypatch.setenv("SCORE", str(score))
        return parbo.minimize(train, SPACE, trials=trials, path="s", **options, **QUIET)

    return run


def test_commands_wait_for_the_next_run(run):
    run(1)
    assert "next run" in cli("enqueue", "s", '{"x": 0.125}')
    cli("enqueue", "s", '{"x": 0.75, "net.layers": 7}')
    assert [trial.params for trial in run(1, trials=5).trials[3:]] == [
        {"x": 0.125, "net": {"layers": 2}},
        {"x": 0.75, "net": {"layers": 7}},
    ]


def test_a_choice_that_json_lacks_is_named_as_the_export_names_it():
    space = {"shape": parbo.Choice([(8,), (8, 8)]), "f": parbo.Choice([math.sin, math.cos])}
    parbo.Study(space, path="s").close()
    cli("enqueue", "s", '{"shape": [8, 8], "f": "<math.sin>"}')
    study = parbo.minimize(lambda params: 1, space, trials=1, path="s", **QUIET)
    assert study.best.params == {"shape": (8, 8), "f": math.sin}


def test_a_point_is_enqueued_before_the_first_job_starts(write):
    write("queued.py", "def score(params): return params['x']")
    text = 'objective = "queued.py:score"\ngoals = "min"\n[space]\nx = { float = [0, 1] }'
    copy = sweep.read(write("sweep.toml", text)).keep_copy(Path("s").absolute())
    assert "outside" in cli("enqueue", "s", '{"x": 2}', expect=2)
    cli("enqueue", "s", '{"x": 0.125}')
    assert sweep.read(copy).run(trials=1, workers=0).best.value == 0.125


def test_a_retry_costs_no_budget_and_moves_the_old_folder_aside(run):
    run(5)
    cli("retry", "s", 1)
    study = run(3)
    assert [trial.value for trial in study.trials] == [5, 3, 5]
    assert (study.best.folder / "model").read_text() == "3"
    assert Path("s/trials/1.old1/model").read_text() == "5"


def test_an_old_result_and_its_folder_stand_when_the_retry_fails(run):
    run(5)
    for _ in range(2):
        cli("retry", "s", 0)
        for study in (run("nan"), parbo.load("s")):
            assert (study.best.id, study.best.value) == (0, 5)
            assert (study.best.folder / "model").read_text() == "5"


def test_retry_failed_takes_just_the_failures(run, monkeypatch):
    assert states(run(5, enqueue=[{"x": 0.25}])) == ["done", "failed", "done"]
    cli("retry", "s", "--failed")
    seen = []
    run(5, callback=lambda trial: seen.append(trial.id))
    assert seen == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["enqueue", "{x: 1}"], "not JSON"),
        (["enqueue", "[1]"], "must be a dict"),
        (["enqueue", '{"x": 7}'], "outside"),
        (["enqueue", '{"net": {"layers": 3}}'], "'x' is missing"),
        (["enqueue", '{"x": 1, "y": 1}'], "unknown parameter 'y'"),
        (["set", "--trials", 9], "no run that is live or queued"),
        (["set", "--trials", 0], "at least 1"),
        (["set"], "give a value"),
        (["stop", "--trial", 0], "already done"),
        (["retry", 0, 99], "no trial 99"),
        (["retry"], "give --failed"),
    ],
)
def test_a_bad_command_changes_nothing(run, arguments, message):
    run(1, trials=1)
    assert message in cli(arguments[0], "s", *arguments[1:], expect=2)
    assert not list(Path("s").glob("inbox/*.command"))


def test_a_file_that_holds_no_command_harms_no_run(run):
    run(1, trials=1)
    junk = [b"\xff", b"{}", b'{"type":"enqueue","params":{"x":{"python":[]}}}', b"[" * 10**5]
    junk += [b'{"type":"set","limits":{"callback":"os:abort"}}']
    for number, text in enumerate(junk):
        Path(f"s/inbox/{number}.command").write_bytes(text)
    assert states(run(1, trials=2)) == ["done"] * 2
    assert not list(Path("s").glob("inbox/*.command"))


SCRIPT = """
import os, pathlib, sys, time, parbo
def train(params):
    (parbo.current_trial().folder / "pid").write_text(str(os.getpid()))
    parbo.report(1, 9)
    time.sleep(3600 if parbo.current_trial().id == 0 else 0)
    return params["x"]
parbo.minimize(train, {"x": parbo.Float(0, 1)}, trials=1, workers=int(sys.argv[1]), path="s",
               valid=lambda params: params["x"] != 1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_live_run_is_steered(write, start, workers):
    process = start(write("tune.py", SCRIPT), workers)
    wait_until(lambda: Path("s/trials/0/pid").exists() and parbo.load("s").curve(0))
    assert "breaks the rule" in cli("enqueue", "s", '{"x": 1}', expect=2)
    assert cli("enqueue", "s", '{"x": 0.125}') == "Trial 1 is queued.\n"
    assert "already" in cli("enqueue", "s", '{"x": 0.125}')
    assert cli("set", "s", "--trials", 3) == "Set trials to 3.\n"
    assert cli("stop", "s", "--trial", 0) == "Trial 0 is stopped.\n"
    assert process.wait(120) == 0, process.stderr.read()
    study = parbo.load("s")
    assert states(study) == ["pruned", "done", "done"]
    assert [trial.value for trial in study.trials[:2]] == [9, 0.125]
    assert is_gone(int(Path("s/trials/0/pid").read_text()))


def test_changed_limits_hold_through_a_requeue_but_not_for_another_job(run, monkeypatch):
    def raise_the_budget(trial):
        if trial.id == 0:
            Inbox(Path("s")).send(Set({"trials": 6}, job="first"))
            time.sleep(0.3)
        if trial.id == 1:
            raise parbo.Stop

    monkeypatch.setenv("PARBO_JOB", "first")
    run(1, callback=raise_the_budget)
    assert len(run(1).trials) == 6
    monkeypatch.setenv("PARBO_JOB", "second")
    assert run(1).history.run.trials == 3


@pytest.mark.slow
def test_a_writer_on_another_host_is_live_whatever_this_clock_says(monkeypatch):
    now = time.time
    with parbo.Study(SPACE, path="s"):
        monkeypatch.setattr("parbo.record.claim._this_host", lambda: "elsewhere")
        monkeypatch.setattr("time.time", lambda: now() + 3600)
        assert Claim(Path("s")).writer() is not None
        left_behind = Path("s/writer.lock").read_bytes()
    Path("s/writer.lock").write_bytes(left_behind)
    assert Claim(Path("s")).writer() is None


def test_a_retry_runs_though_the_target_is_met(run):
    assert states(run(5, enqueue=[{"x": 0.25}])) == ["done", "failed", "done"]
    cli("retry", "s", 1)
    seen = []
    assert run(5, target=9, callback=seen.append).stop_reason == "target"
    assert [trial.id for trial in seen] == [1]


def test_a_retry_that_was_asked_by_hand_adds_nothing_to_a_budget(run):
    run(5)
    cli("retry", "s", 0)
    cli("ask", "s")
    assert len(run(5).trials) == 3
    cli("tell", "s", 0, 1)
    assert parbo.load("s").best.value == 1


def test_stopping_a_retry_leaves_the_old_result(run):
    with parbo.Study(SPACE, path="s") as study:
        study.report(study.ask(), 1, 4)
        study.prune(0)
    cli("retry", "s", 0)
    cli("ask", "s")
    cli("stop", "s", "--trial", 0)
    study = run(5, trials=1)
    assert (study.trials[0].value, study.curve(0), study.history.retried) == (4, [(1, 4)], {})
