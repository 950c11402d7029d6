from pathlib import Path

import pytest

import parbo
from parbo import Choice, Float, Study
from parbo.record.events import RunStart, RunStop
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
        (
            {"objective": lambda params: -bowl(params)},
            "objective has changed.*allow_changes.*learn_from",
        ),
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


def test_a_resume_says_what_it_found_and_when_nothing_is_left(capsys):
    run(trials=3)
    assert capsys.readouterr().err == ""
    run(trials=4)
    said = capsys.readouterr().err
    assert "which has 3 results" in said
    assert "nothing" not in said
    run(trials=4)
    assert "nothing was left to run; change trials" in capsys.readouterr().err


def test_kept_results_are_marked_and_a_trial_that_runs_again_starts_in_an_empty_folder():
    def version(number):
        def objective(params):
            folder = parbo.current_trial().folder
            assert not (folder / "checkpoint").exists()
            (folder / "checkpoint").write_text(str(number))
            parbo.report(3 - number, 5)
            if number == 1 and parbo.current_trial().id == 1:
                raise ZeroDivisionError
            if number == 1 and parbo.current_trial().id == 2:
                raise KeyboardInterrupt
            return number

        return objective

    assert states(run(version(1), trials=4)) == ["done", "failed", "waiting"]
    run(version(2), trials=4, allow_changes=True)
    study = parbo.load("s")
    assert [trial.value for trial in study.trials] == [1, 2, 2, 2]
    assert [study.history.standing(t).outdated for t in study.trials] == [True, False, False, False]
    assert [(t.folder / "checkpoint").read_text() for t in study.trials] == ["1", "2", "2", "2"]
    assert [Path(f"s/trials/{n}.old1/checkpoint").read_text() for n in (1, 2)] == ["1", "1"]
    assert study.curve(2) == [(1, 5)]


def test_a_requeued_job_records_a_change_where_a_new_run_is_refused(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    run(trials=2)
    with pytest.raises(ValueError, match="has changed"):
        run(lambda params: 1, trials=4)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    history = run(lambda params: 1, trials=4).history
    assert [history.standing(t).outdated for t in history.by_id] == [True, True, False, False]
    assert [note.topic for note in history.notes] == ["version"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"space": PLANE | {"x": Float(0.5, 1)}},
        {"space": PLANE | {"x": 0.75}, "allow_changes": True},
        {"valid": lambda params: params["x"] >= 0.5},
    ],
)
def test_the_best_keeps_to_the_question_as_it_now_stands(change, capsys):
    assert run(trials=8, enqueue=[{"x": 0.3, "y": -0.2}]).best.id == 0
    for study in (run(trials=12, **change), parbo.load("s")):
        assert study.best.params["x"] >= 0.5
        assert study.front == [study.best]
        assert study.recommend().params["x"] >= 0.5
    assert "excluded, by" in capsys.readouterr().err
    assert run(trials=12, allow_changes=True).best.id == 0


def test_a_study_keeps_what_it_is_not_told_and_none_removes_it():
    rules = {"constraints": {"gb": (None, 8)}, "max_step": 9, "valid": lambda p: p["x"] < 1}
    with Study(PLANE, path="s", goals="max", **rules) as study:
        study.add({"x": 0, "y": 0}, {"value": 3, "gb": 99})
        study.add({"x": 1, "y": 0}, {"value": 2, "gb": 1})
        study.add({"x": 0, "y": 1}, {"value": 1, "gb": 1})
    kept = Study(PLANE, path="s")
    assert (kept.best.value, kept.history.definition.max_step) == (1, 9)
    assert Study(PLANE, path="s", valid=None).best.value == 2
    removed = Study(PLANE, path="s", constraints=None, max_step=None)
    assert (removed.best.value, removed.history.definition.max_step) == (3, None)


def test_a_wrong_result_can_be_corrected():
    with Study(PLANE, path="s", seed=0) as study:
        drive(study, bowl, 8)
        typo = study.tell(study.ask(), -100)
        with pytest.raises(ValueError, match="replace=True"):
            study.tell(typo, 100)
        assert study.tell(typo, 100, replace=True).ended == typo.ended
        assert study.search.losses.min() == study.best.value > 0
        assert study.tell(0, float("nan"), replace=True).state == "failed"
        assert parbo.load("s").trials == study.trials


def test_a_parameter_with_a_default_can_be_added():
    run(space=PLANE | {"k": 2}, trials=3)
    more = {"k": parbo.Int(1, 5, default=4), "c": Choice(["a", "b"], default="b")}
    more["n"] = Float(0, 1, default=0.5, when={"c": "a"})
    with pytest.raises(ValueError, match=r"'z' is new.*default"):
        run(space=PLANE | more | {"z": Float(0, 1)}, trials=5)
    run(space=PLANE | more, trials=5)
    more["c"] = Choice(["a", "b"], default="a")  # old results keep the value that they ran with
    for study in (run(space=PLANE | more, trials=7), parbo.load("s")):
        assert [t.params.keys() - PLANE.keys() for t in study.trials[:3]] == [{"k", "c"}] * 3
        assert [(t.params["k"], t.params["c"]) for t in study.trials[:3]] == [(2, "b")] * 3
        assert len(study.search.losses) == 7


def test_a_run_leaves_trials_that_were_asked_by_hand_to_their_teller():
    run(trials=2)
    with Study(PLANE, path="s") as study:
        asked = study.ask()
    assert states(run(trials=4)) == ["done", "done", "running", "done", "done"]
    assert Study(PLANE, path="s").tell(asked, 1).state == "done"


def test_the_time_after_a_kill_is_not_charged():
    with Study(PLANE, path="s") as study:
        study.clock = lambda: 105.0
        study.record(RunStart(100.0))
        study.tell(study.ask(), 1)
    with Study(PLANE, path="s") as study:
        study.tell(study.ask(), 2)
    assert (parbo.load("s").history.seconds(), parbo.load("s").stop_reason) == (5, None)


def test_a_dead_attempts_curve_leaves_the_live_search():
    study = Study(PLANE, seed=0, max_step=10)
    trial = study.ask()
    study.record_steps(trial.id, [(1, 9)])
    stale = study.search
    study.requeue(trial)
    study.record_steps(study.ask().id, [(1, 2)])
    assert (study.curve(trial), study.search is stale) == ([(1, 2)], False)


@pytest.mark.slow
def test_a_finished_budget_after_a_failed_run_still_needs_ray(monkeypatch):
    def objective(params):
        return len(Path("data").read_text())

    def refuse(*arguments):
        raise ConnectionError

    Path("data").touch()
    run(objective, trials=2)
    with Study(PLANE, path="s") as study:
        study.record(RunStart(study.clock()))
        study.fail(study.ask(), "no data")
        study.record(RunStop(study.clock(), "failed"))
    monkeypatch.setattr("parbo.run.executors.ray.connection.connect", refuse)
    with pytest.raises(ConnectionError):
        run(objective, trials=3, workers=2)
    assert run(objective, trials=2, workers=2).stop_reason == "trials"


def test_after_a_parameter_is_fixed_only_results_at_its_value_count():
    def objective(params):
        return params["x"] / (params["size"] < 128)

    searched = {"x": Float(0, 1), "size": Choice([16, 128])}
    before = run(objective, searched, trials=8, sampler="random", valid=bool)
    failed = [trial.id for trial in before.trials if trial.state == "failed"]
    after = run(objective, searched | {"size": 64}, trials=8, allow_changes=True, valid=bool)
    for study in (after, parbo.load("s")):
        assert [t.id for t in study.trials if study.history.may_lead(t)] == failed != []
        assert (study.best.params["size"], len(study.search.losses)) == (64, len(failed))


def test_failures_outside_a_narrowed_space_never_run_again():
    def objective(params):
        return 1 / (params["c"] == "a")

    def stop(trial):
        if trial.id == 3:
            raise parbo.Stop

    points = [{"x": x / 4, "c": c} for x, c in enumerate("abbb")]
    space = {"x": Float(0, 1), "c": Choice(["a", "b"])}
    run(objective, space, trials=9, enqueue=points, callback=stop)
    study = run(objective, space | {"c": Choice(["a"])}, trials=6)
    assert states(study) == ["done", "failed", "failed", "failed", "done", "done"]


def test_a_trial_that_was_asked_by_hand_keeps_its_params_when_the_space_changes():
    with Study(PLANE | {"c": Choice(["a", "b"])}, path="s") as study:
        study.enqueue({"x": -1, "y": 0, "c": "b"})
        asked = study.ask()
    with Study({"x": Float(0, 1), "y": 0.5, "c": Choice(["a"])}, path="s") as study:
        study.ask()
        assert study.tell(asked, 1).params == asked.params
        assert study.tell(asked.id, 2, replace=True).params == asked.params
        assert (study.front, parbo.load("s").trials) == ([], study.trials)


def test_an_added_default_can_be_mended_until_a_trial_has_run_with_it():
    run(trials=2)
    for default in (9, 1):
        study = run(space=PLANE | {"k": parbo.Int(1, 9, default=default)}, trials=2)
        assert [trial.params["k"] for trial in study.trials[:2]] == [default] * 2


def test_patience_does_not_count_results_that_are_excluded():
    run(space=PLANE | {"x": Float(-1, 0)}, patience=3)
    assert run(space=PLANE | {"x": Float(0.5, 1)}, patience=3).best.params["x"] >= 0.5


def test_a_version_that_looks_like_an_old_digest_is_still_compared():
    run(trials=2, objective_version="0123456789abcdef")
    with pytest.raises(ValueError, match="objective_version has changed"):
        run(trials=3, objective_version="v2")


def test_an_outage_under_a_new_version_spends_no_budget():
    run(trials=3)

    def objective(params):
        return len(Path("data").read_text())

    with pytest.raises(parbo.RunFailed, match="FileNotFoundError"):
        run(objective, trials=6, allow_changes=True)
    Path("data").touch()
    assert states(run(objective, trials=6)) == ["done"] * 6
