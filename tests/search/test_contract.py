"""What every sampler promises, a user's own included."""

import itertools
import tracemalloc

import pytest

from parbo import Choice, Float, Int, Ordinal, SpaceExhausted, Study
from tests.support import PLANE, bowl, drive

MIXED = PLANE | {
    "lr": Float(1e-4, 0.2, log=True),
    "n": Int(2, 20, step=3),
    "size": Ordinal([16, 32, 64]),
    "c": Choice(["a", None, 1.5]),
    "only": Float(2, 2),
    "fixed": "huber",
}


class Uniform:
    def propose(self, search):
        return search.space.decode(search.rng.random(len(search.space.searched)))


@pytest.fixture(params=["bayes", "random", "grid", Uniform()], ids=str)
def sampler(request):
    return request.param


def points(trials):
    return [tuple(trial.params.values()) for trial in trials]


def test_proposals_are_distinct_and_inside_the_space(sampler):
    study = Study(MIXED, sampler=sampler, seed=0)
    study.ask_batch(11)
    drive(study, bowl, 40, workers=3)
    assert len(set(points(study.trials))) == 51
    for trial in study.trials:
        assert list(trial.params) == list(MIXED)
        assert trial.params["n"] in range(2, 21, 3)
        assert type(trial.params["n"]) is int
        assert study.space.check(trial.params) == trial.params


def test_a_seed_fixes_the_search(sampler):
    def search(seed):
        return points(drive(Study(MIXED, sampler=sampler, seed=seed), bowl, 15, workers=2).trials)

    assert search(1) == search(1) != search(2)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_finite_space_gives_each_point_once(sampler, workers):
    study = Study({"x": Int(0, 3), "y": Ordinal([1, 2, 4, 8])}, sampler=sampler, seed=0)
    drive(study, bowl, 14, workers)
    assert len(study.ask_batch(5)) == 2
    assert sorted(points(study.trials)) == list(itertools.product(range(4), [1, 2, 4, 8]))
    with pytest.raises(SpaceExhausted, match="all 16 points"):
        study.ask()


def test_a_space_of_one_point(sampler):
    study = Study({"x": Int(3, 3), "y": Float(1, 1), "c": Choice(["a"])}, sampler=sampler)
    assert points(study.ask_batch(2)) == [(3, 1.0, "a")]


def test_a_resumed_study_repeats_no_point(sampler):
    for _ in range(3):
        study = drive(Study(MIXED, sampler=sampler, seed=0, path="s"), bowl, 6)
    assert len(set(points(study.trials))) == 18


@pytest.mark.slow
def test_seven_discrete_parameters_in_batches(sampler):
    study = Study({f"p{i}": Int(0, 1) for i in range(7)}, sampler=sampler, seed=0)
    for _ in range(40):
        for trial in study.ask_batch(3):
            study.tell(trial, sum(trial.params.values()))
    assert len(set(points(study.trials))) == 120


def test_the_grid_has_the_points_asked_for():
    space = [
        {"name": "a", "type": "continuous", "domain": (1, 100), "scale": "log"},
        {"name": "b", "type": "integer", "domain": (0, 10), "num_grid": 2},
        {"name": "c", "type": "categorical", "domain": ("u", "v", "w", "x")},
    ]
    found = points(Study(space, sampler="grid", grid_points=3).ask_batch(99))
    rounded = sorted((round(a, 9), b, c) for a, b, c in found)
    assert rounded == list(itertools.product([1, 10, 100], [0, 10], "uvwx"))


def test_a_vast_grid_is_never_built_and_its_first_points_vary_every_axis():
    tracemalloc.start()
    study = Study({f"x{i}": Float(0, 1) for i in range(12)}, sampler="grid", grid_points=10)
    columns = zip(*points(study.ask_batch(30)), strict=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 2**20
    assert min(len(set(column)) for column in columns) >= 4


def test_a_sampler_that_breaks_the_contract_is_named():
    class Stuck:
        def __init__(self, x):
            self.propose = lambda search: {"x": x, "y": 0}

    with pytest.raises(ValueError, match="proposal of Stuck: parameter 'x'"):
        Study(PLANE, sampler=Stuck(7)).ask()
    assert len(Study(PLANE, sampler=Stuck(0)).ask_batch(2)) == 1
