import copy
import json
import math
import pickle
from decimal import Decimal

import numpy as np
import pytest

import parbo
from parbo import Choice, Float, Int, Study
from tests.support import PLANE, bowl, drive, states


def test_tell_returns_the_trial_as_it_now_is():
    study = Study(PLANE | {"loss": "huber"}, goals={"accuracy": "max"})
    first, second = study.ask_batch(2)
    assert (first.id, first.state, first.params["loss"]) == (0, "running", "huber")
    told = study.tell(first, {"accuracy": 0.5, "curve": np.arange(2), "note": "ok", "z": math.nan})
    assert (told.state, told.value) == ("done", 0.5)
    assert told.metrics == {"accuracy": 0.5, "curve": [0, 1], "note": "ok", "z": None}
    assert told.started <= told.ended
    assert study.tell(second.id, 0.75) == study.best
    assert first.state == "running"


def test_a_trial_cannot_be_changed_but_its_params_are_a_dict():
    trial = Study(PLANE).ask()
    with pytest.raises(TypeError, match="immutable"):
        trial.params["x"] = 5
    with pytest.raises(AttributeError):
        trial.value = 1
    assert json.loads(json.dumps(trial.params)) == trial.params
    assert pickle.loads(pickle.dumps(trial)) == trial


@pytest.mark.parametrize("two", [np.float32(2), np.array([[2.0]]), np.int64(2), Decimal(2), 2])
def test_anything_that_is_one_number_is_a_result(two):
    value = Study(PLANE).add({"x": 0, "y": 0}, two).value
    assert (value, type(value)) == (2.0, float)


@pytest.mark.parametrize("bad", ["0.5", None, [1, 2], np.ones(2), 1j, {"other": 1}])
def test_a_result_that_is_no_number_is_refused_and_the_trial_stays_open(bad):
    study = Study(PLANE)
    trial = study.ask()
    with pytest.raises((TypeError, ValueError), match="return"):
        study.tell(trial, bad)
    assert study.tell(trial, 1).state == "done"


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_result_that_is_not_finite_fails_its_trial_and_is_never_best(bad):
    study = Study(PLANE, seed=0)
    assert "not a finite number" in study.tell(study.ask(), bad).error
    with pytest.raises(ValueError, match="no trial has a result"):
        _ = study.best
    assert drive(study, bowl, 20).best.value < 0.01


def test_a_trial_is_told_once_and_only_to_its_own_study():
    study, other = Study(PLANE), Study({"z": Float(0, 1)})
    trial = study.ask()
    with pytest.raises(ValueError, match="not from this study"):
        study.tell(other.ask(), 1)
    assert "KeyError: 'k'" in study.fail(trial, KeyError("k")).error
    with pytest.raises(ValueError, match="already failed"):
        study.tell(trial, 1)


def test_enqueued_params_come_first_and_once():
    study = Study(PLANE, path="s")
    waiting = study.enqueue({"x": 1, "y": 0.5})
    assert study.enqueue({"x": 1.0, "y": 0.5}) == waiting
    assert study.ask().params == {"x": 1.0, "y": 0.5}
    assert Study(PLANE, path="s").enqueue({"x": 1, "y": 0.5}).id == waiting.id


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"x": 0}, "'y' is missing"),
        ({"x": 0, "y": 2}, "'y': 2.0 is outside"),
        ({"x": 0, "y": 0, "kk": 1}, "did you mean 'k'"),
        ({"x": 0, "y": 0, "k": 2}, "fixed at 1"),
    ],
)
def test_params_outside_the_space_are_refused(params, message):
    study = Study(PLANE | {"k": 1})
    with pytest.raises(ValueError, match=message):
        study.add(params, 1)
    assert study.trials == []


@pytest.mark.parametrize("goals", ["min", "max"])
def test_predict_is_in_the_units_of_the_objective(goals):
    def objective(params):
        return 1000 + 50 * bowl(params)

    study = drive(Study(PLANE, goals=goals, sampler="random", seed=0), objective, 60)
    predictions = [
        (study.predict(params), objective(params))
        for params in (t.params for t in Study(PLANE, sampler="random", seed=1).ask_batch(40))
    ]
    assert np.median([abs(p.mean - truth) for p, truth in predictions]) < 0.5
    assert np.mean([p.low <= truth <= p.high for p, truth in predictions]) >= 0.85


@pytest.mark.slow
def test_predicting_does_not_alter_the_search():
    plain, peeking = Study(PLANE, seed=3), Study(PLANE, seed=3)
    for _ in range(15):
        drive(plain, bowl, 1)
        drive(peeking, bowl, 1).predict({"x": 0, "y": 0})
    assert [t.params for t in plain.trials] == [t.params for t in peeking.trials]


def test_a_loaded_study_is_whole_and_read_only():
    space = {"n": Int(1, 9), "shape": Choice([(1, 2), (3,)]), "f": Choice([len, abs]), "k": [1]}
    study = drive(Study(space, path="s", goals="max"), lambda params: params["n"], 8)
    study.ask()
    loaded = parbo.load("s")
    assert states(loaded) == states(study)
    assert loaded.best.params == study.best.params | {
        "f": f"<builtins.{study.best.params['f'].__name__}>"
    }
    assert loaded.predict(loaded.best.params).mean == pytest.approx(study.best.value, abs=0.5)
    with pytest.raises(ValueError, match="loaded to be read"):
        loaded.ask()
    with pytest.raises(ValueError, match="no study in"):
        parbo.load("elsewhere")


def test_a_copy_of_a_study_goes_on_alike():
    study = drive(Study({**PLANE, "c": Choice(["a", "b"])}, seed=0), bowl, 10)
    copies = [copy.deepcopy(study), pickle.loads(pickle.dumps(study))]
    assert [copied.trials for copied in copies] == [study.trials] * 2
    first, second = ([t.params for t in drive(copied, bowl, 10).trials] for copied in copies)
    assert first == second
    assert len(study.trials) == 10
    assert copies[0].best.value < min(0.01, study.best.value)


def test_to_dataframe():
    frame = drive(Study(PLANE), bowl, 3).to_dataframe()
    assert list(frame["id"]) == [0, 1, 2]
    assert frame["value"][0] == bowl({"x": frame["params.x"][0], "y": frame["params.y"][0]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goals": "minimize"}, "goals: unknown direction 'minimize'"),
        ({"sampler": "bayse"}, "did you mean 'bayes'"),
        ({"sampler": object()}, "method propose"),
        ({"acquisition": "EI"}, "did you mean 'ei'"),
        ({"acquisition": {"name": "ei", "beta": 1}}, "beta applies to 'ucb'"),
        ({"acquisition": {"nam": "ei"}}, "did you mean 'name'"),
        ({"batch_method": {"lie": "wurst"}}, "did you mean 'worst'"),
        ({"kernel": "matern"}, "did you mean 'matern52'"),
        ({"kernel": lambda inputs: None}, "must return a GPy kernel"),
        ({"seed": -1}, "at least 0"),
        ({"initial_trials": 2.5}, "whole number"),
        ({"grid_points": 0}, "at least 1"),
    ],
)
def test_a_bad_option_fails_before_a_folder_is_made(options, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        Study(PLANE, path="s", **options)
    assert not (tmp_path / "s").exists()


def test_a_space_of_fixed_values_says_that_it_has_no_model():
    study = Study({"size": 3})
    study.tell(study.ask(), 1)
    for question in (study.recommend, lambda: study.predict({})):
        with pytest.raises(ValueError, match="every parameter is fixed"):
            question()


def test_nested_params_cannot_alter_the_study():
    study = Study({"net": {"width": Float(0, 1)}})
    trial = study.tell(study.ask(), 1)
    with pytest.raises(TypeError, match="immutable"):
        trial.params["net"].pop("width")
    study.recommend().params["net"].pop("width")
    assert study.best.params == {"net": {"width": 0.5}}
