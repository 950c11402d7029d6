import pickle

import numpy as np
import pytest

import parbo
from parbo import Choice, Float, Int, Ordinal, SpaceExhausted, Study
from parbo.space.space import Space
from tests.support import QUIET, drive

NESTED = {
    "gamma": Float(0, 1, when={"kernel": ["rbf"]}),  # before its parents, on purpose
    "kernel": Choice(["rbf", "linear"], when={"model": "svm"}),
    "model": Choice(["svm", "tree"]),
    "depth": Int(1, 9, log=True, when={"model": ["tree"]}),
    "leaf": Ordinal([1, 2], when={"depth": range(7, 10)}),
}


def loss(params):
    if params["model"] == "tree":
        return 0.3 + params["depth"] / 100
    return (params["gamma"] - 0.8) ** 2 if params["kernel"] == "rbf" else 0.5


def expected_names(params):
    if params["model"] == "tree":
        return {"model", "depth"} | ({"leaf"} if params["depth"] >= 7 else set())
    return {"model", "kernel"} | ({"gamma"} if params["kernel"] == "rbf" else set())


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["bayes", "random", "grid"])
def test_inactive_parameters_are_absent_and_make_no_repeat(sampler):
    study = drive(Study(NESTED, seed=0, sampler=sampler, grid_points=20), loss, 30, workers=3)
    assert all(set(trial.params) == expected_names(trial.params) for trial in study.trials)
    assert len({tuple(trial.params.items()) for trial in study.trials}) == 30
    assert study.best.value < (1e-3 if sampler == "bayes" else 0.1)


@pytest.mark.parametrize("sampler", ["bayes", "random", "grid"])
def test_a_finite_space_gives_each_distinct_point_once(sampler):
    space = NESTED | {"gamma": Ordinal([0.1, 0.8], when={"kernel": "rbf"})}
    study = drive(Study(space, seed=0, sampler=sampler, grid_points=9), loss, 3 + 6 + 3 * 2)
    with pytest.raises(SpaceExhausted):
        study.ask()


def test_the_model_sees_one_point_whatever_the_inactive_values():
    space = Space(NESTED)
    points = space.snap(np.random.default_rng(0).random((300, 5)))
    np.testing.assert_allclose([space.encode(space.decode(point)) for point in points], points)
    given = {"model": "tree", "depth": 2, "kernel": "rbf", "gamma": 7}
    assert space.check(given) == {"model": "tree", "depth": 2}


def test_a_fixed_parent_switches_for_good():
    space = {"opt": "adam", "beta": Float(0, 1, when={"opt": "adam"})}
    study = Study(space | {"momentum": Float(0, 1, when={"opt": "sgd"})})
    assert {tuple(trial.params) for trial in study.ask_batch(8)} == {("opt", "beta")}


@pytest.mark.slow
def test_conditions_survive_the_journal_and_pickling():
    study = parbo.minimize(loss, NESTED, trials=12, path="s", **QUIET)
    assert parbo.load("s").trials == study.trials
    assert len(parbo.minimize(loss, NESTED, trials=15, path="s", **QUIET).trials) == 15
    assert pickle.loads(pickle.dumps(Space(NESTED))).describe() == Space(NESTED).describe()


def test_a_resume_may_add_a_choice_with_its_own_parameter_but_not_rename_one():
    with Study(NESTED, path="s", seed=0) as study:
        drive(study, loss, 12)
    wider = NESTED | {"model": Choice(["svm", "tree", "knn"])}
    with Study(wider | {"k": Int(1, 5, when={"model": "knn"})}, path="s") as study:
        assert len(study.search.losses) == 12
    renamed = {name.replace("gamma", "width"): kind for name, kind in wider.items()}
    with pytest.raises(ValueError, match="parameter 'width' is new"):
        Study(renamed, path="s")


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ({"modle": ["svm"]}, "'x': when: unknown parameter 'modle'; did you mean 'model'"),
        ({"model": ["svn"]}, "'svn' is not one of"),
        ({"depth": [20]}, "at most 9"),
        ({"gamma": [0.5]}, "is a Float"),
        ({"x": [1]}, "form a circle"),
        ({"model": []}, "list from 1"),
        (lambda params: True, "must give values by parameter"),
    ],
)
def test_a_mistaken_condition_is_named(when, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Study(NESTED | {"x": Int(0, 1, when=when)})
