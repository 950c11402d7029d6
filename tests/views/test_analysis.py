import math

import numpy as np
import pytest

import parbo
from parbo.search.estimates import Estimator
from parbo.views.analysis import Analysis
from tests.support import drive

pytestmark = pytest.mark.slow

CUBE = {name: parbo.Float(0, 1) for name in "abcd"}


def analysed(space, objective, trials, **options):
    study = drive(
        parbo.Study(space, **{"sampler": "random", "seed": 0} | options), objective, trials
    )
    return study, Analysis(study.history, "value", study.trials)


def shares(analysis, names="abcd"):
    return [analysis.importance[name][0] for name in names]


def linear(p):
    return 4 * p["a"] + 2 * p["b"] + p["c"]


@pytest.mark.parametrize(("sampler", "trials"), [("random", 40), ("bayes", 80)])
def test_shares_of_a_linear_function_are_its_squared_slopes(sampler, trials):
    _, analysis = analysed(CUBE, linear, trials, sampler=sampler)
    assert shares(analysis) == pytest.approx([16 / 21, 4 / 21, 1 / 21, 0], abs=0.05)
    assert analysis.agreement > 0.9


def ishigami(p):
    return math.sin(p["a"]) * (1 + 0.1 * p["c"] ** 4) + 7 * math.sin(p["b"]) ** 2


ANGLES = {name: parbo.Float(-math.pi, math.pi) for name in "abcd"}
ISHIGAMIS_SHARES = np.array([0.5576, 0.4424, 0.2437, 0]) / 1.2437


def test_an_interaction_counts_for_both_as_in_ishigamis_function():
    _, analysis = analysed(ANGLES, ishigami, 300)
    assert shares(analysis) == pytest.approx(ISHIGAMIS_SHARES, abs=0.03)
    assert analysis.unsure == []


@pytest.mark.extended
def test_with_few_trials_the_whiskers_cover_the_truth_and_a_wrong_order_is_flagged():
    covered = []
    for seed in range(4):
        for sampler in ("random", "bayes"):
            _, analysis = analysed(ANGLES, ishigami, 60, seed=seed, sampler=sampler)
            _, low, high = np.array([analysis.importance[name] for name in "abcd"]).T
            covered += list((low <= ISHIGAMIS_SHARES) & (high >= ISHIGAMIS_SHARES))
            assert list(analysis.importance) == list("abcd") or analysis.unsure
    assert np.mean(covered) > 0.8


@pytest.mark.extended
def test_under_noise_the_bands_hold_the_truth_and_are_those_of_predict():
    def bowl(p):
        return 4 * (p["a"] - 0.3) ** 2 + 2 * (p["b"] - 0.6) ** 2 + (p["c"] - 0.5) ** 2

    rng, units, held = np.random.default_rng(0), np.linspace(0, 1, 9), []
    for seed in range(8):
        study, analysis = analysed(
            CUBE, lambda p: bowl(p) + rng.normal(0, 0.3), 40, seed=seed, sampler="bayes"
        )
        for name in CUBE:
            _, low, high = analysis.along(study.best, {name: units})
            truth = np.array([bowl(study.best.params | {name: unit}) for unit in units])
            held += list((low <= truth) & (truth <= high))
    assert 0.88 < np.mean(held) < 1
    predicted = Estimator(study.search, None).predict(study.best.params | {"a": 0.5}, 0)
    assert analysis.along(study.best, {"a": [0.5]})[:, 0] == pytest.approx(predicted)


def test_choices_and_conditions_have_their_shares():
    space = {"a": parbo.Choice(["off", "on"]), "b": parbo.Float(-1, 1, when={"a": "on"})}
    _, analysis = analysed(space | {"c": parbo.Int(1, 9)}, lambda p: p.get("b", 0), 60)
    assert shares(analysis, "abc") == pytest.approx([1 / 3, 2 / 3, 0], abs=0.06)


def test_noise_is_told_from_signal():
    rng = np.random.default_rng(0)
    _, analysis = analysed(CUBE, lambda p: rng.normal(), 100)
    assert analysis.agreement < 0.3
    assert len(analysis.unsure) == 3


def test_an_effect_follows_the_function_inside_its_band():
    study, analysis = analysed(CUBE, linear, 40, goals="max", sampler="bayes")
    units = np.linspace(0, 1, 9)
    mean, low, high = analysis.along(study.best, {"a": units})
    truth = np.array([linear(study.best.params | {"a": unit}) for unit in units])
    assert mean == pytest.approx(truth, abs=0.4)
    assert (low < mean).all()
    assert (mean < high).all()
