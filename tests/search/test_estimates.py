import math
import pickle

import numpy as np
import pytest

from parbo import Choice, Float, Int, Study
from parbo.search.estimates import Estimator
from parbo.search.gp.details import DetailedFamily
from parbo.search.gp.layout import Layout

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}


def bowl(params):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.6) ** 2


def noisy_study(results, seed, **options):
    """As a search leaves them: half of the results crowd around the optimum."""
    rng, study = np.random.default_rng(seed), Study(SQUARE, allow_repeats=True, **options)
    points = rng.random((results, 2))
    points[::2] = np.clip(rng.normal([0.3, 0.6], 0.1, points[::2].shape), 0, 1)
    for x, y in points.tolist():
        study.add({"x": x, "y": y}, bowl({"x": x, "y": y}) + rng.normal(0, 0.1))
    return study


def estimator(study, kernel=None):
    return Estimator(study.search, kernel)


@pytest.mark.extended
def test_under_noise_intervals_hold_and_the_recommendation_improves():
    held, regrets, widths = [], [], []
    for results in (30, 300, 3000):
        for seed in range(3):
            study = noisy_study(results, seed)
            model = estimator(study)
            recommended = model.recommend().params
            for params in [recommended, *(trial.params for trial in study.trials[:20])]:
                _, low, high = model.predict(params, 0)
                held.append(low <= bowl(params) <= high)
            regrets.append(bowl(recommended))
            widths.append(high - low)
    assert 0.88 < np.mean(held) < 1
    for by_size in (regrets, widths):
        few, some, many = np.reshape(by_size, (3, 3)).mean(axis=1)
        assert many < some < few
    assert np.mean(regrets[-3:]) < 0.002


@pytest.mark.slow
def test_the_luckiest_of_many_results_is_not_believed():
    study = noisy_study(600, 0)
    study.add({"x": 0.9, "y": 0.1}, 1e12)  # nor does one diverged run spoil the rest
    mean, low, high = estimator(study).predict(study.best.params, 0)
    assert study.best.value < -0.2 < low < bowl(study.best.params) < high < mean + 0.1


@pytest.mark.slow
def test_the_recommendation_keeps_to_the_rule_and_to_the_constraints():
    study = Study(SQUARE, constraints={"y": (None, 0.45)}, valid=lambda params: params["x"] > 0.45)
    for x in np.linspace(0.5, 1, 4).tolist():
        for y in np.linspace(0, 1, 6).tolist():
            study.add({"x": x, "y": y}, {"value": bowl({"x": x, "y": y}), "y": y})
    assert estimator(study).recommend().params == pytest.approx({"x": 0.5, "y": 0.4})


@pytest.mark.slow
@pytest.mark.parametrize("values", [[2.0], [2.0] * 5, [1e-300, 2e-300, 4e-300], [-1e308, 0, 1e308]])
def test_odd_results_in_a_space_of_choices_give_an_ordered_interval(values):
    study = Study({"kind": Choice(list("abcde")), "n": Int(1, 1)}, sampler="random", seed=0)
    for value in values:
        study.tell(study.ask(), value)
    model = estimator(study)
    mean, low, high = model.predict(model.recommend().params, 0)
    assert low <= mean <= high
    assert math.isfinite(mean)
    assert pickle.loads(pickle.dumps(model)).recommend() == model.recommend()


@pytest.mark.slow
def test_a_users_kernel_is_the_one_that_predicts():
    import GPy

    study = Study({"x": Float(0, 10)})
    for x in np.linspace(0, 2, 8).tolist():
        study.add({"x": x}, 3 * x)
    model = estimator(study, lambda inputs: GPy.kern.Linear(inputs, variances=100))
    assert model.predict({"x": 10}, 0) == pytest.approx([30, 30, 30], rel=0.1)


def test_the_detailed_covariance_has_the_gradient_that_it_claims():
    rng, space = np.random.default_rng(0), Study(SQUARE | {"c": Choice(list("abc"))}).space
    family, points = DetailedFamily(Layout.of(space), "matern52"), space.snap(rng.random((9, 3)))
    theta, weights = rng.normal(size=len(family.prior.mean)), np.cov(rng.random((9, 20)))
    at_theta = (weights * family.matrix(theta, points)).sum()
    gradient = family.extra_prior_and_gradient(weights, points)[1]
    nudged = [(weights * family.matrix(theta + d, points)).sum() for d in 1e-6 * np.eye(len(theta))]
    assert (np.array(nudged) - at_theta) / 1e-6 == pytest.approx(gradient, abs=1e-4)
