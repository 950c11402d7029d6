"""Defaults and earlier studies, as a user gives them."""

import math
import statistics

import numpy as np
import pytest

from parbo import Choice, Float, Int, Ordinal, Study
from tests.support import drive

NAMES = "abcde"
OPTIMUM = dict(zip(NAMES, [0.8, 0.15, 0.75, 0.2, 0.85], strict=True))


def cube(low=0.0, high=1.0, names=NAMES, defaults=None):
    return {name: Float(low, high, default=(defaults or {}).get(name)) for name in names}


def distance(params, shift=0.0):
    return sum((params[name] - OPTIMUM[name] - shift) ** 2 for name in NAMES if name in params)


def earlier(path, space, objective, trials=80, **options):
    """A finished study of random trials."""
    with Study(space, sampler="random", seed=len(path), path=path, **options) as study:
        drive(study, objective, trials)
    return path


def trust(study):
    """By the last part of each source's path."""
    return {source.rsplit("/")[-1]: share for source, share in study.history.trust.items()}


def typical_best(space, trials, objective=distance, **options):
    studies = (Study(space, seed=seed, **options) for seed in range(3))
    return statistics.median(drive(study, objective, trials, 4).best.value for study in studies)


def test_the_start_keeps_most_of_the_default_and_never_repeats_it():
    first, *others = Study(cube(defaults=OPTIMUM), seed=0).ask_batch(8)
    assert first.params == OPTIMUM
    kept = [sum(t.params[n] == pytest.approx(OPTIMUM[n]) for n in NAMES) for t in others]
    assert max(kept) < len(NAMES)
    assert statistics.mean(kept) >= 1
    assert statistics.mean(distance(trial.params) for trial in others) < 0.5  # at random: 0.9


def test_a_parameter_without_a_default_is_searched_over_its_range():
    values = [t.params["b"] for t in Study(cube(defaults={"a": 0.8}), seed=0).ask_batch(12)]
    assert min(values) < 0.25 < 0.75 < max(values)


@pytest.mark.slow
@pytest.mark.parametrize("batch_method", ["constant_liar", "local_penalization"])
def test_an_earlier_study_at_another_scale_speeds_the_search(batch_method):
    source = earlier("old", cube(), lambda p: -math.exp(-distance(p, 0.03)), goals="min")
    hinted = typical_best(cube(), 12, learn_from=source, batch_method=batch_method)
    assert hinted < typical_best(cube(), 12, batch_method=batch_method) / 2


@pytest.mark.slow
def test_trust_follows_the_results_and_wrong_hints_do_not_stop_the_search():
    sources = [earlier("right", cube(), distance), earlier("wrong", cube(), distance, goals="max")]
    worst = {name: float(value < 0.5) for name, value in OPTIMUM.items()}
    study = drive(Study(cube(defaults=worst), seed=0, learn_from=sources), distance, 40, 4)
    assert trust(study) == {"right": 1.0, "wrong": 0.0, "default": 0.0}
    assert drive(Study(cube(), seed=0, learn_from="wrong"), distance, 45, 4).best.value < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "space",
    [
        cube(-0.5, 1.5),
        cube(0, 0.6),
        cube(names="abc"),
        cube() | {"gone": Choice(["x", "y"])},
        cube(names="abc") | {"d": 0.3},
    ],
    ids=["wider", "narrower", "fewer", "more", "fixed then"],
)
def test_an_earlier_study_of_another_space_gives_a_good_start(space):
    source = earlier("old", space, distance, 120)
    start = Study(cube(), seed=0, learn_from=source).ask_batch(8)
    shared = [distance({name: trial.params[name] for name in "abc"}) for trial in start]
    assert statistics.median(shared) < 0.3  # at random: 0.5


def test_earlier_values_that_today_has_no_place_for():
    def objective(params):
        return abs(math.log2(params["size"]) - 6) + (params["kind"] == "poor") + params["decay"]

    then = {
        "size": Ordinal([4, 24, 48, 96, 600]),
        "kind": Choice(["poor", "good", "gone"]),
        "decay": Ordinal([0.0, 0.001, 1.0]),
    }
    now = {
        "size": Ordinal([8, 16, 32, 64, 128, 256]),
        "kind": Choice(["good", "poor"]),
        "decay": Float(1e-4, 1, log=True),
    }
    first = Study(now, seed=0, learn_from=earlier("old", then, objective, 45)).ask()
    assert objective(first.params) < 1.1


@pytest.mark.parametrize("end", ["fail", "prune"])
def test_the_start_avoids_where_earlier_trials_did_not_finish(end):
    with Study(cube(names="ab"), sampler="random", seed=0, path="old", max_step=10) as old:
        for trial in old.ask_batch(60):
            if trial.params["a"] > 0.5:
                old.tell(trial, trial.params["b"])
            elif end == "fail":
                old.fail(trial, "out of memory")
            else:
                old.record_steps(trial.id, [(1, -5.0)])  # a fine first step says little
                old.prune(trial)
    first = Study(cube(names="ab"), seed=0, learn_from="old").ask()
    assert first.params["a"] > 0.5 > first.params["b"]


def test_a_study_of_one_trial_points_to_that_trial():
    with Study(cube(), path="old") as old:
        old.add(OPTIMUM, 1.0)
    study = drive(Study(cube(), seed=0, learn_from="old"), distance, 8)
    assert study.trials[0].params == pytest.approx(OPTIMUM)
    assert trust(study) == {"old": 1.0}


def test_hints_hold_to_conditions_and_to_valid():
    space = {
        "kind": Choice(["plain", "deep"], default="plain"),
        "layers": Int(1, 8, default=2, when={"kind": "deep"}),
        "a": Float(0, 1, default=0.1),
    }

    def objective(params):
        return abs(params.get("layers", 6) - 3) + params["a"]

    source = earlier("old", space, objective, 40)
    study = Study(space, seed=0, learn_from=source, valid=lambda params: params["a"] > 0.3)
    drive(study, objective, 14, 3)
    assert all(t.params["a"] > 0.3 for t in study.trials)
    assert all(("layers" in t.params) == (t.params["kind"] == "deep") for t in study.trials)
    assert study.best.value < 0.5


@pytest.mark.slow
def test_with_several_goals_the_start_serves_each():
    def objective(params):
        return {"near": distance(params), "far": distance({n: 1 - v for n, v in params.items()})}

    goals = {"near": "min", "far": "min"}
    source = earlier("old", cube(), objective, goals=goals)
    study = drive(Study(cube(), seed=0, goals=goals, learn_from=source), objective, 16, 8)
    for goal in goals:
        assert min(trial.metrics[goal] for trial in study.trials[:8]) < 0.3
    assert trust(study) == {"old": 1.0}


@pytest.mark.slow
def test_a_default_that_breaks_a_constraint_is_left_behind():
    study = Study(
        cube(defaults=OPTIMUM), seed=0, goals={"loss": "min"}, constraints={"a": (0, 0.3)}
    )
    drive(study, lambda params: {"loss": distance(params), "a": params["a"]}, 30, 4)
    assert study.best.value < 0.3  # the optimum is 0.25


@pytest.mark.slow
def test_among_many_studies_the_one_that_agrees_is_found():
    rng = np.random.default_rng(0)
    sources = [earlier("right", cube(), distance, 40)]
    for index, centre in enumerate(rng.random((8, len(NAMES)))):
        unrelated = lambda p, at=centre: float(np.abs([*p.values()] - at).sum())  # noqa: E731
        sources.insert(0, earlier(f"other{index}", cube(), unrelated, 40))
    study = drive(Study(cube(), seed=0, learn_from=sources), distance, 25, 4)
    assert trust(study)["right"] == 1.0 > min(trust(study).values())
    assert study.best.value < 0.03


@pytest.mark.slow
def test_with_pruning_trust_is_measured_and_the_hint_still_helps():
    study = Study(cube(), seed=0, max_step=10, learn_from=earlier("old", cube(), distance))
    for _ in range(20):
        trial = study.ask()
        curve = [distance(trial.params) + 1 / step for step in range(1, 11)]
        steps = enumerate(curve, 1)
        if all(study.report(trial, step, value).state == "running" for step, value in steps):
            study.tell(trial, curve[-1])
    assert any(trial.state == "pruned" for trial in study.trials)
    assert trust(study) == {"old": 1.0}
    assert distance(study.best.params) < 0.05
