import math

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import parbo
from parbo import Float, Int, SpaceExhausted, Study
from tests.support import PLANE, QUIET, bowl, drive

METHODS = ["constant_liar", "local_penalization"]


def in_disc(params):  # 1% of the plane, away from the bowl's lowest point
    return math.hypot(params["x"] + 0.5, params["y"] - 0.5) < 0.113


LOWEST_IN_DISC = (math.hypot(0.8, 0.7) - 0.113) ** 2


@pytest.mark.parametrize("sampler", ["bayes", "random", "grid"])
def test_a_rule_is_never_broken(sampler):
    study = Study(PLANE, seed=0, valid=in_disc, sampler=sampler, grid_points=100)
    drive(study, bowl, 30, workers=4)
    assert all(in_disc(trial.params) for trial in study.trials)
    assert study.best.value < LOWEST_IN_DISC + (0.01 if sampler == "bayes" else 0.1)


@pytest.mark.parametrize("space", [PLANE, {"n": Int(1, 5)}, {"n": Int(1, 10**12)}])
@pytest.mark.slow
def test_an_impossible_rule_is_an_error(space):
    with pytest.raises(ValueError, match="valid accepts no point"):
        Study(space, valid=lambda params: False).ask()


def test_the_valid_points_of_a_finite_space_run_out():
    study = Study({"n": Int(1, 9)}, valid=lambda params: params["n"] % 3 == 0)
    assert sorted(trial.params["n"] for trial in study.ask_batch(9)) == [3, 6, 9]
    with pytest.raises(SpaceExhausted):
        study.ask()


def test_waiting_trials_are_held_to_the_rule():
    with Study(PLANE, path="s") as study:
        study.enqueue({"x": 0, "y": 0})
    with Study(PLANE, path="s", valid=in_disc) as study:
        assert in_disc(study.ask().params)
        with pytest.raises(ValueError, match="breaks the rule"):
            study.enqueue({"x": 1, "y": 1})


def test_a_rule_that_raises_is_named():
    with pytest.raises(ValueError, match="valid raised KeyError"):
        Study(PLANE, valid=lambda params: params["z"]).ask()


def with_distance(params):
    return {"value": bowl(params), "far": math.hypot(params["x"] + 0.5, params["y"] - 0.5)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_it_finds_a_small_feasible_region_and_the_best_in_it(method):
    study = Study(PLANE, seed=0, constraints={"far": (None, 0.113)}, batch_method=method)
    drive(study, with_distance, 2)
    with pytest.raises(ValueError, match="no trial is feasible yet"):
        _ = study.best
    assert study.front == []
    drive(study, with_distance, 48, workers=4)
    assert LOWEST_IN_DISC < study.best.value < LOWEST_IN_DISC + 0.02
    assert study.recommend().mean > LOWEST_IN_DISC - 0.01


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_is_spread_while_nothing_is_feasible(method):
    study = Study(PLANE, seed=0, constraints={"far": (None, -1)}, batch_method=method)
    batch = drive(study, with_distance, 8).ask_batch(5)
    assert pdist([list(trial.params.values()) for trial in batch]).min() > 0.01


@pytest.mark.parametrize("bounds", [(0.6, None), (0.6, 0.7), {"min": 0.6}, (0.6, math.inf)])
@pytest.mark.slow
def test_lower_bounds_and_bands(bounds):
    study = Study(PLANE, seed=0, goals="max", constraints={"x": bounds})
    drive(study, lambda params: {"value": -bowl(params), "x": params["x"]}, 35)
    assert -0.1 < study.best.value <= -0.09 + 1e-9


def test_a_resume_with_other_bounds_ranks_the_old_results_anew():
    def run(limit, **more):
        constraints = {"far": (None, limit)} | more
        return parbo.minimize(
            with_distance, PLANE, trials=25, constraints=constraints, path="s", **QUIET
        )

    assert run(2.0).best.metrics["far"] > 1
    assert run(0.9).best.metrics["far"] <= 0.9
    assert parbo.load("s").best.metrics["far"] <= 0.9
    with pytest.raises(ValueError, match="lack the metric 'size'"):
        run(0.9, size=(0, 1))


def test_a_result_needs_every_constrained_metric():
    study = Study(PLANE, constraints={"far": (None, 1)})
    trial = study.ask()
    with pytest.raises(ValueError, match="has no 'far'"):
        study.tell(trial, {"value": 1})
    assert study.tell(trial, {"value": 1, "far": np.nan}).error.startswith(
        "the result's 'far' is nan"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": {"m": 8}}, "expected two bounds"),
        ({"constraints": {"m": (8, 1)}}, "swap them"),
        ({"constraints": {"m": (None, None)}}, "no bound"),
        ({"constraints": lambda params: True}, "use valid="),
        ({"constraints": {"m": (0, 1)}, "acquisition": "ucb"}, "must be 'ei'"),
        ({"max_step": 9, "acquisition": "pi"}, "must be 'ei'"),
        ({"goals": {"a": "min", "b": "min"}, "max_step": 9}, "needs one goal"),
        ({"goals": ["min", "max"]}, "a direction for each metric"),
        ({"valid": "x > 1"}, "must be a function"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Study({"x": Float(0, 1)}, **options)
