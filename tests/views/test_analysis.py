import math

import numpy as np
import pytest

import parbo
from parbo.views.analysis import Analysis
from tests.support import drive

CUBE = {name: parbo.Float(0, 1) for name in "abcd"}


def analysed(space, objective, trials, **options):
    study = drive(parbo.Study(space, seed=0, **{"sampler": "random"} | options), objective, trials)
    return study, Analysis(study.history, "value", study.trials)


def shares(analysis, names="abcd"):
    return [analysis.importance[name][0] for name in names]


def linear(p):
    return 4 * p["a"] + 2 * p["b"] + p["c"]


@pytest.mark.parametrize(("sampler", "trials"), [("random", 40), ("bayes", 150)])
def test_shares_of_a_linear_function_are_its_squared_slopes(sampler, trials):
    _, analysis = analysed(CUBE, linear, trials, sampler=sampler)
    assert shares(analysis) == pytest.approx([16 / 21, 4 / 21, 1 / 21, 0], abs=0.05)
    assert analysis.agreement > 0.9


def test_an_interaction_counts_for_both_as_in_ishigamis_function():
    def ishigami(p):
        return math.sin(p["a"]) * (1 + 0.1 * p["c"] ** 4) + 7 * math.sin(p["b"]) ** 2

    _, analysis = analysed({n: parbo.Float(-math.pi, math.pi) for n in "abcd"}, ishigami, 300)
    totals = np.array([0.558, 0.442, 0.244, 0])
    assert shares(analysis) == pytest.approx(totals / totals.sum(), abs=0.07)


def test_choices_and_conditions_have_their_shares():
    space = {"a": parbo.Choice(["off", "on"]), "b": parbo.Float(-1, 1, when={"a": "on"})}
    _, analysis = analysed(space | {"c": parbo.Int(1, 9)}, lambda p: p.get("b", 0), 60)
    assert shares(analysis, "abc") == pytest.approx([1 / 3, 2 / 3, 0], abs=0.06)


def test_noise_is_told_from_signal():
    rng = np.random.default_rng(0)
    assert analysed(CUBE, lambda p: rng.normal(), 100)[1].agreement < 0.3


@pytest.mark.parametrize("goal", ["min", "max"])
def test_an_effect_follows_the_function_inside_its_band(goal):
    study, analysis = analysed(CUBE, linear, 60, goals=goal, sampler="bayes")
    units = np.linspace(0, 1, 9)
    mean, low, high = analysis.along(study.best, {"a": units})
    truth = np.array([linear(study.best.params | {"a": unit}) for unit in units])
    assert mean == pytest.approx(truth, abs=0.4)
    assert (low < mean).all()
    assert (mean < high).all()
