import json

import parbo
from parbo.views import summary
from parbo.views.text import status_data, status_text
from tests.support import PLANE, QUIET

ORIGIN = {"x": 0, "y": 0}


def status(study):
    facts = study.history, None, 0.0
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


def test_only_ends_of_real_ranges_are_bounds():
    space = {
        "low": parbo.Float(1e-4, 1, log=True),
        "inside": parbo.Float(1e-4, 1, log=True),
        "top": parbo.Int(1, 10, step=2),
        "near": parbo.Int(1, 9),
        "size": parbo.Ordinal([16, 32, 64]),
        "switch": parbo.Int(0, 1),
        "kind": parbo.Choice(["a", "b", "c"]),
    }
    study = parbo.Study(space)
    study.add(dict(zip(space, [1.01e-4, 1e-3, 9, 8, 16, 1, "a"], strict=True)), 0)
    assert summary.on_bounds(study.history) == {"low": "lower", "top": "upper", "size": "lower"}
    assert "top is at its upper bound" in status(study)[0]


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
