"""The driver's loop on a simulated clock."""

import itertools
import math

import pytest

import parbo
from parbo.options import RunOptions
from parbo.run.driver import Driver
from parbo.run.executors.simulated import SimulatedExecutor
from tests.support import PLANE, bowl, states


def simulate(objective, capacity=4, sampler="random", goals="min", **options):
    study = parbo.Study(PLANE, seed=0, sampler=sampler, goals=goals)
    Driver(study, SimulatedExecutor(objective, capacity), RunOptions(**options)).run()
    return study


def uneven(params):
    return bowl(params), 2 + params["x"]


def most_at_once(study):
    changes = [(t.started, 1) for t in study.trials] + [(t.ended, -1) for t in study.trials]
    return max(itertools.accumulate(change for _, change in sorted(changes)))


def test_a_free_worker_gets_a_new_point_at_once():
    trials = simulate(uneven, trials=30).trials
    assert [t.started for t in trials] == [0] * 4 + sorted(t.ended for t in trials)[:26]


def test_synchronous_batches_wait_for_their_slowest():
    trials = simulate(uneven, trials=10, synchronous=True).trials
    ends = [0, max(t.ended for t in trials[:4]), max(t.ended for t in trials[:8])]
    assert [trial.started for trial in trials] == [ends[index // 4] for index in range(10)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"workers": 3}, 3), ({}, 20), ({"sampler": "bayes"}, 5), ({"workers": 50, "capacity": 7}, 7)],
)
def test_how_many_run_at_once(options, expected):
    assert most_at_once(simulate(uneven, **{"capacity": 100} | options, trials=20)) == expected


def test_a_time_limit_ends_running_trials_and_keeps_them_for_a_resume():
    study = simulate(lambda params: (1, 4), time_limit=10)
    assert (study.stop_reason, study.history.seconds()) == ("time_limit", 10)
    assert states(study) == ["done"] * 8 + ["waiting"] * 4


@pytest.mark.parametrize(("goals", "sign"), [("min", 1), ("max", -1)])
def test_a_target_ends_the_run_at_the_first_result_that_reaches_it(goals, sign):
    study = simulate(lambda p: (sign * bowl(p), 2 + p["x"]), goals=goals, target=sign * 0.02)
    assert study.stop_reason == "target"
    assert [t for t in study.trials if t.state == "done" and abs(t.value) <= 0.02] == [study.best]
    assert study.best.ended == study.history.seconds()


def test_patience_counts_trials_since_the_best():
    study = simulate(uneven, capacity=1, patience=7)
    assert (study.stop_reason, len(study.trials)) == ("patience", study.best.id + 1 + 7)


@pytest.mark.parametrize(
    ("result", "options", "tried"),
    [
        (None, {"trials": 500}, 5),
        (math.nan, {"trials": 500}, 16),
        (math.nan, {"trials": 3}, 3),
        (math.nan, {"time_limit": 2.5}, 2),
    ],
)
def test_a_run_in_which_everything_fails_ends_early_with_the_first_error(result, options, tried):
    with pytest.raises(parbo.RunFailed, match=f"first error:\nthe result is {result}") as caught:
        simulate(lambda params: (result, 1), capacity=1, **options)
    assert states(caught.value.study).count("failed") == tried


def test_quick_failures_do_not_end_a_run_whose_slow_trial_succeeds():
    good = parbo.Study(PLANE, seed=0, sampler="random").ask().params
    study = simulate(lambda p: (1, 1000) if p == good else (math.nan, 1), capacity=2, trials=30)
    assert states(study) == ["done"] + ["failed"] * 29


def test_a_wrong_shape_ends_a_run_within_five_trials_whatever_else_fails():
    results = itertools.cycle([(0.1, "model"), math.nan, "0.5"])
    with pytest.raises(parbo.RunFailed, match="all 5 trials"):
        simulate(lambda params: (next(results), 1), capacity=3, trials=99)


@pytest.mark.parametrize(("other_limit", "ends_by"), [({}, "patience"), ({"trials": 60}, "trials")])
def test_patience_waits_for_a_feasible_result_only_under_another_limit(other_limit, ends_by):
    study = parbo.Study(PLANE, seed=0, sampler="random", constraints={"gb": (None, 1)})
    executor = SimulatedExecutor(
        lambda p: ({"value": 0, "gb": 5 + p["x"]}, 1), 1, required=("value", "gb")
    )
    Driver(study, executor, RunOptions(patience=5, **other_limit)).run()
    assert study.stop_reason == ends_by


def test_patience_ends_a_run_whose_trials_are_all_pruned(monkeypatch):
    monkeypatch.setattr(parbo.Study, "is_hopeless", lambda *_: True)
    study = simulate(lambda params: (1, 1, [(1, 1), (2, 1)]), capacity=1, patience=4)
    assert (study.stop_reason, states(study)) == ("patience", ["pruned"] * 4)


def test_a_callback_ends_the_run_cleanly():
    def callback(trial):
        if trial.id == 2:
            raise parbo.Stop

    study = simulate(lambda params: (1, 1), capacity=1, trials=9, callback=callback)
    assert (study.stop_reason, states(study)) == ("stopped", ["done"] * 3)


def test_running_again_gets_past_a_long_streak_of_real_failures():
    study = parbo.Study(PLANE, seed=0, sampler="random")

    def objective(params):
        bad = [trial.params for trial in study.trials[:20]]
        return math.nan if params in bad else 1, 1

    def run():
        Driver(study, SimulatedExecutor(objective, 1), RunOptions(trials=25)).run()

    with pytest.raises(parbo.RunFailed):
        run()
    run()
    assert states(study) == ["failed"] * 20 + ["done"] * 5
