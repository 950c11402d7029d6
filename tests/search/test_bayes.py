import math
import statistics

import GPy
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_info

from parbo import Acquisition, BatchMethod, Choice, Float, Int, Study
from parbo.search.gp import fit
from tests.support import PLANE, bowl, drive, states


def coordinates(trials):
    return np.array([list(trial.params.values()) for trial in trials])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": lambda inputs: GPy.kern.Matern32(inputs, ARD=True) + GPy.kern.Linear(inputs)},
        {"batch_method": "local_penalization"},
        {"batch_method": BatchMethod(lie="belief")},
        {"acquisition": "pi"},
        {"acquisition": Acquisition("ucb", beta=1)},
        {"acquisition": {"name": "ei", "margin": 1e-4}},
    ],
)
@pytest.mark.slow
def test_it_finds_the_optimum_of_a_mixed_space(options):
    def objective(params):
        return bowl(params) + (params["n"] - 7) ** 2 / 50 + (params["c"] != "b")

    space = PLANE | {"n": Int(1, 20), "c": Choice(["a", "b", "c"])}
    best = drive(Study(space, seed=0, **options), objective, 70, workers=4).best
    assert best.value < 0.015


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (-1, 0), (1e300, 0)])
@pytest.mark.slow
def test_the_scale_of_the_objective_makes_no_difference(scale, shift):
    study = Study(PLANE, seed=0, goals="min" if scale > 0 else "max")
    assert bowl(drive(study, lambda p: bowl(p) * scale + shift, 30).best.params) < 1e-3


@pytest.mark.slow
def test_a_huge_penalty_does_not_hide_the_optimum():
    study = drive(Study(PLANE, seed=0), lambda p: 1e30 if p["x"] < -0.5 else bowl(p), 50)
    assert study.best.value < 3e-3


def test_a_constant_objective_is_covered_evenly():
    points = coordinates(drive(Study(PLANE, seed=0), lambda params: 2, 40).trials)
    assert np.abs(points[:10]).max() <= 0.7 < 0.9 < np.abs(points).max()
    assert pdist(points[10:]).min() > 0.04


@pytest.mark.slow
def test_a_line_runs_on_after_its_optimum_is_found():
    study = drive(Study({"x": Float(0, 1)}, seed=0), lambda params: params["x"], 100)
    assert study.best.value == 0
    assert len({trial.params["x"] for trial in study.trials}) == 100


@pytest.mark.slow
def test_hundreds_of_nearly_identical_points(caplog):
    study, rng = Study(PLANE, seed=0), np.random.default_rng(0)
    for x, y in 0.5 + 1e-12 * rng.random((400, 2)):
        study.add({"x": x, "y": y}, bowl({"x": x, "y": y}))
    assert drive(study, bowl, 60, workers=4).best.value < 0.05
    assert not caplog.records


@pytest.mark.parametrize("workers", [1, 6])
@pytest.mark.slow
def test_it_keeps_away_from_where_trials_fail(workers):
    def objective(params):  # larger is better, until it no longer fits in memory
        return math.nan if params["x"] + params["y"] > 0 else (params["x"] - 0.3) ** 2 - params["y"]

    studies = [drive(Study(PLANE, seed=seed), objective, 60, workers) for seed in range(3)]
    assert statistics.mean(states(study).count("failed") for study in studies) < 18  # random: 30
    assert statistics.median(study.best.value for study in studies) < 0.2  # the optimum is 0.05


@pytest.mark.slow
def test_failures_by_chance_do_not_spoil_the_search():
    rng = np.random.default_rng(0)
    study = drive(Study(PLANE, seed=0), lambda p: math.nan if rng.random() < 0.2 else bowl(p), 60)
    assert study.best.value < 2e-3


@pytest.mark.slow
def test_the_search_still_improves_beyond_the_points_that_the_model_holds():
    def objective(params):
        return sum((value - 0.3) ** 2 for value in params.values())

    space = {f"x{i}": Float(0, 1) for i in range(6)}
    study = Study(space, seed=0)
    for trial in Study(space, sampler="random", seed=0).ask_batch(3000):
        study.add(trial.params, objective(trial.params))
    before = study.best.value
    assert drive(study, objective, 40, workers=4).best.value < before / 10


def test_a_failed_fit_is_logged_and_counted(monkeypatch, caplog):
    def broken(*arguments):
        raise np.linalg.LinAlgError("singular")

    monkeypatch.setattr(fit.Hyperparameters, "cost", broken)
    assert states(drive(Study(PLANE, seed=0), bowl, 7)) == ["done"] * 7
    assert "fit 2 of the model failed (singular)" in caplog.text


def test_the_users_blas_threads_are_left_alone():
    drive(Study(PLANE), bowl, 6)
    before = threadpool_info()
    drive(Study(PLANE), bowl, 8)
    assert threadpool_info() == before


@pytest.mark.slow
@pytest.mark.parametrize("batch_method", ["constant_liar", "local_penalization"])
def test_a_long_study_follows_a_narrow_valley_across_the_axes(batch_method):
    def objective(params):
        a, b, c = (params[name] for name in "abc")
        across = (a - b) ** 2 + (b + c - 1) ** 2
        return 1e5 * across + (a - 0.7) ** 2 + abs(params["n"] - 3) + (params["kind"] != "y")

    space = {name: Float(0, 1) for name in "abc"} | {"n": Int(1, 6), "kind": Choice(["x", "y"])}
    study = drive(Study(space, seed=0, batch_method=batch_method), objective, 450, workers=4)
    assert study.best.value < 1e-3


@pytest.mark.slow
def test_a_long_noisy_study_keeps_to_its_constraint_and_away_from_failures():
    rng = np.random.default_rng(0)

    def objective(params):
        noisy = -params["x"] - params["y"] + rng.normal(0, 0.3)
        return {"loss": math.nan if params["x"] > 0.4 else noisy, "y": params["y"]}

    study = Study(PLANE, seed=0, goals={"loss": "min"}, constraints={"y": (-1, 0.4)})
    late = coordinates(drive(study, objective, 260, workers=4).trials[180:])
    assert (late > 0.4).any(axis=1).mean() < 0.25
    assert np.median(late.sum(axis=1)) > 0.4  # the optimum has 0.8
