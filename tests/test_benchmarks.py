"""The benchmarks' own arithmetic, and their use of the driver. They measure nothing here."""

import numpy as np
import pytest

from benchmarks.measures import speedup
from benchmarks.problems import Problem
from benchmarks.scaling import busy_share
from benchmarks.simulation import best_so_far, simulate
from tests.support import PLANE, bowl


def test_a_curve_that_falls_twice_as_fast_has_a_speedup_of_two():
    slow, fast = ([np.maximum(200 - rate * np.arange(1, 101), 0)] for rate in (1, 2))
    assert speedup(fast, slow) == pytest.approx(2, rel=0.02)
    assert speedup(slow, fast) == pytest.approx(0.5, rel=0.02)


def test_the_busy_share_counts_the_gaps_between_trials():
    spans = [(start, start + 0.75) for start in range(100) for _ in range(2)]
    assert busy_share(spans, workers=2) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("sampler", ["bayes", "random", "optuna-tpe"])
def test_each_contestant_spends_the_budget_and_repeats(sampler):
    problem = Problem("bowl", PLANE, lambda params: (bowl(params), None), trials=20, workers=4)
    first, second = (best_so_far(simulate(problem, 0, sampler)) for _ in range(2))
    assert len(first) == 20
    assert first == second
