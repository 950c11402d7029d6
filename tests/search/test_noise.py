import statistics
from collections import Counter

import numpy as np
import pytest

import parbo
from parbo import Int, Study
from tests.support import PLANE, QUIET, bowl, drive


def noisy(objective, seed, size):
    rng = np.random.default_rng(seed)
    return lambda params: objective(params) + rng.normal(0, size)


@pytest.mark.slow
def test_the_recommendation_is_nearer_the_truth_than_the_luckiest_trial():
    studies = [drive(Study(PLANE, seed=s), noisy(bowl, s, 0.2), 60, workers=4) for s in range(8)]
    advice = [study.recommend() for study in studies]
    truths = [bowl(found.params) for found in advice]
    assert statistics.mean(truths) < statistics.mean(bowl(study.best.params) for study in studies)
    assert sum(a.low < truth < a.high for a, truth in zip(advice, truths, strict=True)) >= 6


def test_with_repeats_a_small_space_is_measured_again_where_it_matters():
    study = Study({"n": Int(1, 8)}, seed=0, allow_repeats=True)
    drive(study, noisy(lambda params: abs(params["n"] - 6), 0, 0.5), 50, workers=2)
    assert Counter(trial.params["n"] for trial in study.trials).most_common(1)[0][0] == 6
    assert study.recommend().params == {"n": 6}


def test_with_repeats_a_grid_goes_round_evenly_across_resumes():
    options = {"sampler": "grid", "allow_repeats": True, "path": "s", **QUIET}
    for trials in (4, 9):
        study = parbo.minimize(lambda params: 1, {"n": Int(1, 3)}, trials=trials, **options)
    assert Counter(trial.params["n"] for trial in study.trials) == {1: 3, 2: 3, 3: 3}
    with pytest.raises(ValueError, match="nothing would end this run"):
        parbo.minimize(lambda params: 1, {"n": Int(1, 3)}, **options)
