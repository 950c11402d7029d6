from pathlib import Path

import pytest

import parbo
from parbo import Choice, Float, Study
from parbo.views import export
from tests.support import PLANE, QUIET, bowl, drive, states


def run(objective=bowl, space=PLANE, **options):
    return parbo.optimize(objective, space, **{"goals": "min", "path": "s"} | QUIET | options)


def test_the_same_budget_adds_nothing_and_a_larger_one_the_difference():
    calls = []

    def counted(params):
        calls.append(params)
        return bowl(params)

    first = [{"x": 1, "y": 1}, {"x": 0.5, "y": 0.5}]
    for trials in (6, 6, 9):
        assert len(run(counted, trials=trials, enqueue=first).trials) == len(calls) == trials
    assert calls[:2] == first
    assert len({tuple(params.values()) for params in calls}) == 9


def test_wider_bounds_and_one_more_choice_keep_and_use_the_history():
    before = run(space=PLANE | {"c": Choice(["a", "b"])}, trials=20)
    wider = {"y": Float(-2, 2), "x": Float(-2, 1), "c": Choice(["new", "b", "a"])}
    after = run(space=wider, trials=21)
    assert after.trials[:20] == before.trials
    assert after.predict(before.best.params).mean == pytest.approx(before.best.value, abs=0.01)


def test_a_narrower_space_keeps_results_and_drops_what_it_cannot_run():
    with Study(PLANE, path="s") as study:
        study.add({"x": -1, "y": 0}, 5)
        study.enqueue({"x": -0.5, "y": 0})
    after = run(space=PLANE | {"x": Float(0, 1)}, trials=6)
    assert [t.params["x"] >= 0 for t in after.trials] == [False] + [True] * 5
    assert parbo.load("s").trials == after.trials


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": {"x": Float(-1, 1), "z": Float(-1, 1), "k": 1}}, "'y' is gone and .*'z' is new"),
        ({"goals": "max"}, "goal was .*min.* is now .*max"),
        (
            {"space": PLANE | {"k": 1.0}},
            "fixed value 'k' has changed .from 1 to 1.0.*allow_changes",
        ),
        ({"space": PLANE}, "fixed value 'k' has changed"),
        ({"space": PLANE | {"k": 1, "x": 0.5}}, "fixed value 'x' has changed"),
        ({"objective": lambda params: -bowl(params)}, "objective's code has changed"),
    ],
)
def test_what_cannot_be_reconciled_is_refused_before_any_work(change, message):
    same = {"space": PLANE | {"k": 1}}
    run(**same, trials=3)
    before = Path("s/journal.jsonl").read_bytes()
    with pytest.raises(ValueError, match=message):
        run(**same | change, trials=5)
    assert Path("s/journal.jsonl").read_bytes() == before
    assert len(run(**same, trials=4).trials) == 4


def test_allow_changes_keeps_results_with_their_own_fixed_values():
    run(space=PLANE | {"k": 1}, trials=2)
    run(space=PLANE | {"k": 2}, trials=4, allow_changes=True)
    assert [t.params["k"] for t in run(space=PLANE | {"k": 2}, trials=5).trials] == [1, 1, 2, 2, 2]


def test_a_fixed_parameter_can_become_a_searched_one():
    run(space=PLANE | {"y": 0.5}, trials=3)
    assert len(run(trials=5).search.losses) == 5


def test_trials_that_failed_on_a_bug_run_again_once_it_is_fixed():
    def buggy(params):
        return bowl(params) if params["x"] <= 0 else params["typo"]

    before = run(buggy, trials=10)
    assert "failed" in states(before)
    assert states(run(buggy, trials=10)) == states(before)
    after = run(trials=10, allow_changes=True)
    assert states(after) == ["done"] * 10
    assert [t.params for t in after.trials] == [t.params for t in before.trials]


def test_after_a_run_without_results_anything_may_be_mended():
    def reads_file(params):
        return bowl(params) + len(Path("data").read_text())

    with pytest.raises(parbo.RunFailed, match="KeyError"):
        run(reads_file, {"X": Float(0, 1), "y": Float(0, 1)}, trials=8)
    with pytest.raises(parbo.RunFailed, match="FileNotFoundError"):
        run(reads_file, trials=8)
    Path("data").touch()
    assert states(run(reads_file, trials=8)) == ["done"] * 8


def test_ask_and_tell_can_be_in_different_processes():
    with Study(PLANE, path="s") as study:
        asked = study.ask()
    assert states(drive(Study(PLANE, path="s"), bowl, 1)) == ["running", "done"]
    assert Study(PLANE, path="s").tell(asked.id, 1).params == asked.params


def test_values_follow_the_first_goal_when_the_goals_change_places():
    with Study(PLANE, goals={"error": "min", "speed": "max"}, path="s") as study:
        study.tell(study.ask(), {"error": 1, "speed": 20})
    with Study(PLANE, goals={"speed": "max", "error": "min"}, path="s") as study:
        for seen in (study, parbo.load("s")):
            assert [trial.value for trial in seen.trials + seen.front] == [20, 20]


def test_a_true_or_false_metric_can_become_a_constraint():
    with Study(PLANE, path="s") as study:
        for value, stable in enumerate([False, True]):
            study.tell(study.ask(), {"value": value, "stable": stable})
    Path("s.csv").write_text(export.to_csv(study.history))
    for source in ({"warm_start": "s.csv"}, {"warm_start": "s"}, {"path": "s"}):
        with Study(PLANE, constraints={"stable": (1, None)}, initial_trials=2, **source) as study:
            assert study.best.value == 1
            study.ask()
