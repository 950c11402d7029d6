"""The benchmarks' own arithmetic, and their use of parbo. They measure nothing here."""

import numpy as np
import pytest

from benchmarks.early_stopping import best_by_steps
from benchmarks.hints import as_files
from benchmarks.measures import speedup
from benchmarks.problems import Problem, Run
from benchmarks.scaling import busy_share
from benchmarks.simulation import best_so_far, by_end, drive, play
from tests.support import PLANE, bowl

BOWL = Problem("bowl", PLANE, lambda params: Run(bowl(params), 1.0, [bowl(params)] * 4), steps=4)


def test_a_curve_that_falls_twice_as_fast_has_a_speedup_of_two():
    slow, fast = ([np.maximum(200 - rate * np.arange(1, 101), 0)] for rate in (1, 2))
    assert speedup(fast, slow) == pytest.approx(2, rel=0.02)
    assert speedup(slow, fast) == pytest.approx(0.5, rel=0.02)


def test_the_busy_share_counts_the_gaps_between_trials():
    spans = [(start, start + 0.75) for start in range(100) for _ in range(2)]
    assert busy_share(spans, workers=2) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("name", ["parbo", "random", "optuna-tpe"])
def test_each_contestant_spends_the_budget_and_repeats(name):
    first, second = (best_so_far(play(BOWL, name, 0, trials=14, workers=4)) for _ in range(2))
    assert len(first) == 14
    assert first == second


def test_the_steps_of_running_trials_are_charged():
    best = best_by_steps(BOWL, "random", prunes=False, seed=0)
    assert min(best[:6]) > 1e6 > best[6]  # the first of eight trials ends at step 25 of all


def test_earlier_studies_reach_parbo_as_files():
    results = [(trial.params, trial.result) for trial in play(BOWL, "random", 1, trials=40)]
    with as_files([results]) as files:
        [first] = play(BOWL, "parbo", 0, trials=1, workers=1, learn_from=files)
    assert first.result < 0.06  # the centre, where a cold start begins, has 0.13


def test_the_driver_runs_on_the_simulated_clock():
    assert [trial.ended for trial in by_end(drive(BOWL, 0, 2, trials=4))] == [1, 1, 2, 2]
