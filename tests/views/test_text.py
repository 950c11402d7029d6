import json

import pytest

import parbo
from parbo.record.events import Note, RunStart, Trust
from parbo.views.summary import status_data
from parbo.views.text import status_text
from tests.support import PLANE, QUIET, drive

ORIGIN = {"x": 0, "y": 0}


def status(study, writer=None, now=0.0):
    facts = study.history, writer, now
    return status_text(*facts), json.loads(json.dumps(status_data(*facts), allow_nan=False))


def test_several_goals_show_the_front():
    study = parbo.Study(PLANE, goals={"error": "min", "speed": "max"})
    for error, speed in [(1, 1), (2, 5), (3, 2)]:
        study.add(ORIGIN, {"error": error, "speed": speed})
    text, data = status(study)
    assert "Front   trial 0: error=1, speed=1 at x=0, y=0\n        trial 1: error=2" in text
    assert "trial 2" not in text
    assert (data["best"], [trial["id"] for trial in data["front"]]) == (None, [0, 1])


def test_an_infeasible_trial_is_never_called_best():
    study = parbo.Study(PLANE, constraints={"memory": (None, 8)})
    assert "no result yet" in status(study)[0]
    study.add(ORIGIN, {"value": 0, "memory": 9})
    text, data = status(study)
    assert "Needs   memory <= 8\nBest    no feasible trial yet" in text
    assert data["best"] is None
    study.add(ORIGIN, {"value": 1, "memory": 7})
    assert "With    memory=7" in status(study)[0]


def test_failures_that_differ_in_numbers_are_one_cause():
    study = parbo.Study(PLANE, sampler="random")
    errors = ["exit code 1", "exit code 137", "wanted 2.5 GiB at 0x7f", "wanted 12 GiB at 0xa0"]
    for error in errors:
        study.fail(study.ask(), error)
    assert [group["trials"] for group in status(study)[1]["failures"]] == [[2, 3], [0], [1]]


def test_a_cause_is_headed_only_by_what_all_its_messages_say():
    study = parbo.Study(PLANE, sampler="random")
    for error in [*(f"cannot open /tmp/a{n}/x today" for n in range(27)), "a real bug"]:
        study.fail(study.ask(), error)
    text, data = status(study)
    assert [group["cause"] for group in data["failures"]] == ["cannot open … today", "a real bug"]
    assert "27 x cannot open … today (see trial 0: cannot open /tmp/a0/x today)" in text
    assert "1 x a real bug (see trial 27)" in text


def test_results_of_another_version_or_range_are_marked(changed_study):
    text, data = status(changed_study)
    assert (data["outdated"], data["excluded"], data["best"]["id"]) == ([0, 1, 2], [1], 2)
    assert "trial 2, 1 trial ago) (from an earlier version)\n        net.x = 6" in text
    assert "3 results are outdated" in text
    assert "1 result is excluded" in text
    table = changed_study._repr_html_()
    assert "<td>best, outdated</td><td>6</td><td>6</td>" in table
    assert "<td>excluded, outdated</td>" in table


@pytest.mark.parametrize(("goal", "better"), [("min", -5), ("max", -3)])
def test_the_gain_on_the_default_follows_the_goal(goal, better):
    study = parbo.Study({"x": parbo.Float(0, 1, default=0.5)}, goals=goal)
    default = study.ask()
    assert "Default trial 0 has no result yet" in status(study)[0]
    study.tell(default, -4)
    assert "no trial has gained on it" in status(study)[0]
    study.add({"x": 1}, better)
    text, data = status(study)
    assert "Default trial 0: -4; the best gains 1 (25%)" in text
    assert (data["default"]["id"], data["gain_on_default"]) == (0, 1)


def test_a_live_run_shows_its_trials_nodes_jobs_and_hints_and_a_killed_one_runs_nothing():
    study = parbo.Study(PLANE, sampler="random")
    study.record(RunStart(100))
    study.report(study.mark_started(study.ask(), "gpu-1", 110), 1_200_000, 0.25)
    for topic, subject, state, words in [
        ("job", "7", "queued", ""),
        ("job", "8", "queued", ""),
        ("job", "7", "running", ""),
        ("node", "gpu-2", "aside", "it has no data"),
        ("version", "", "changed", "config.yaml changed"),
    ]:
        study.record(Note(120, topic, subject, state, words))
    study.record(Trust({"march": 0.4}))
    text, data = status(study, "process 1", now=175)
    assert "Running trial 0 on gpu-1 for 0:01:05, step 1200000: 0.25" in text
    assert "Jobs    1 running, 1 queued" in text
    assert "Nodes   gpu-2 is set aside: it has no data\nVersion config.yaml changed" in text
    assert "Hints   march is trusted 40%" in text
    assert data["running"] == [
        {"id": 0, "node": "gpu-1", "seconds": 65, "step": 1_200_000, "value": 0.25}
    ]
    assert data["worker_jobs"] == {"7": "running", "8": "queued"}
    text, data = status(study)
    assert (data["state"], data["running"], data["worker_jobs"]) == ("killed", [], {})
    assert "running" not in text.replace("not running", "")


def test_a_wider_range_is_advised_only_where_it_would_gain():
    study = parbo.Study(PLANE, sampler="random", seed=0)
    drive(study, lambda params: -params["x"], 30).add({"x": 1, "y": 1}, -1)
    text, data = status(study)
    assert data["on_bounds"] == {"x": "upper"}
    assert "Note    the results point to a gain beyond the upper bound of x;" in text


def test_users_text_cannot_steer_a_terminal(capsys):
    def objective(params):
        if params["\x1b[2J"] == "fail":
            raise ValueError("\x1b]0;title\x07")
        return {"value": 1, "\x1b[1m": "\x9b"}

    space = {"\x1b[2J": parbo.Choice(["fail", "\x1b[31m"])}
    study = parbo.minimize(objective, space, **QUIET | {"progress": True})
    shown = status(study)[0] + capsys.readouterr().err
    assert shown.count(r"\x1b]0;title") == 2
    assert shown.replace("\n", "").isprintable()


def test_progress_has_a_line_per_trial_outside_a_terminal(capsys):
    def objective(params):
        parbo.report(3, 1.0)
        if params["n"] == 0:
            raise parbo.Pruned
        return {"value": params["n"], "cost": 3 - params["n"]}

    options = QUIET | {"progress": True, "sampler": "grid", "constraints": {"cost": (None, 1)}}
    parbo.minimize(objective, {"n": parbo.Int(0, 2)}, enqueue=[{"n": 0}, {"n": 1}], **options)
    lines = [line.split(" | ") for line in capsys.readouterr().err.splitlines()[1:]]
    assert [(line[0], line[2]) for line in lines] == [
        ("trial 0 pruned at step 3", "no result yet"),
        ("trial 1: value=1, cost=2 (infeasible)", "no feasible trial yet"),
        ("trial 2: value=2, cost=1", "best 2"),
    ]
