import numpy as np
import pytest

import parbo
from parbo import Float, Study
from parbo.search.gp.hypervolume import front_gain, open_boxes
from parbo.search.gp.warp import Warp
from tests.support import QUIET, drive

CUBE = {name: Float(-2, 2) for name in "xyz"}
TARGETS = {"a": (1, 0, 0), "b": (0, 1, 0), "c": (0, 0, 1), "d": (0, 0, 0)}


def distances(params):
    point = np.array(list(params.values()))
    return {name: np.sum((point - target) ** 2) for name, target in TARGETS.items()}


def is_dominated(points, front):
    return (front[None] <= points[:, None]).all(axis=2).any(axis=1)


@pytest.mark.parametrize("goals", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_the_boxes_tile_exactly_what_the_front_leaves_open(goals, seed):
    rng = np.random.default_rng(seed)
    front = rng.integers(0, 12, (15, goals)) / 10  # with ties, dominated points and outsiders
    lower, upper = open_boxes(front, np.ones(goals))
    points = rng.uniform(-0.2, 1, (3000, goals))
    inside = ((lower <= points[:, None]) & (points[:, None] < upper)).all(axis=2).sum(axis=1)
    np.testing.assert_array_equal(inside, ~is_dominated(points, front))


def test_the_gain_of_a_certain_point_is_the_volume_that_it_adds():
    warps = [Warp(np.array([0.0, 1.0, 2.0]), 1e9)] * 2
    gain = front_gain(np.array([[-1.0, 1.0], [1.0, -1.0]]), warps, np.random.default_rng(0))
    scores = gain([(np.array([0.0, 0.5, 1.1]), np.full(3, 1e-4))] * 2)
    assert np.exp(scores[0] - scores[1]) == pytest.approx(4)
    assert -np.inf < scores[2] < -1e5


@pytest.mark.slow
@pytest.mark.parametrize("method", ["constant_liar", "local_penalization"])
@pytest.mark.parametrize("names", ["ab", "abc", "abcd"])
def test_the_front_covers_more_than_that_of_random_search(names, method):
    probes = np.random.default_rng(0).uniform(0, 2, (20_000, len(names)))

    def volume(**options):
        study = Study(CUBE, goals=dict.fromkeys(names, "min"), seed=0, **options)
        front = drive(study, distances, 50, workers=4).front
        return is_dominated(probes, np.array([[t.metrics[n] for n in names] for t in front])).mean()

    assert volume(batch_method=method) > 1.4 * volume(sampler="random")


@pytest.mark.slow
def test_the_front_is_the_feasible_trials_that_none_beats_also_after_a_resume():
    options = {"goals": {"a": "min", "b": "max"}, "constraints": {"c": (None, 6)}, "path": "s"}
    parbo.optimize(distances, CUBE, trials=15, **options, **QUIET)
    study = parbo.optimize(distances, CUBE, trials=30, **options, **QUIET)
    feasible = [trial for trial in study.trials if trial.metrics["c"] <= 6]
    expected = [
        t
        for t in feasible
        if not any(o.value < t.value and o.metrics["b"] >= t.metrics["b"] for o in feasible)
    ]
    assert study.front == sorted(expected, key=lambda trial: trial.value) == parbo.load("s").front
    with pytest.raises(ValueError, match=r"use study\.front"):
        _ = study.best
    last = study.trials[-1]
    assert study.predict(last.params, "b").mean == pytest.approx(last.metrics["b"], abs=0.1)


def test_a_target_needs_one_goal():
    with pytest.raises(ValueError, match="target needs one goal"):
        parbo.optimize(distances, CUBE, goals={"a": "min", "b": "min"}, target=0, **QUIET)
