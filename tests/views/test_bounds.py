import math

import numpy as np
import pytest

from parbo import Choice, Float, Int, Ordinal, Study
from parbo.views.bounds import on_bounds
from tests.support import drive

CUBE = {name: Float(0, 1) for name in ("x", "y", "unused")}
NOISE = np.random.default_rng(0).normal(size=1000)


def noise(params):
    return NOISE[int(1e6 * sum(params.values())) % len(NOISE)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objective", "ends"),
    [
        (lambda p: p["x"] - p["y"], {"x": "lower", "y": "upper"}),
        (lambda p: math.exp(-2 * p["x"]) + (p["y"] - 0.4) ** 2, {"x": "upper"}),
        (lambda p: p["x"] + (p["y"] - 0.4) ** 2 + 0.01 * noise(p), {"x": "lower"}),
        (lambda p: (p["x"] - 0.005) ** 2 + (p["y"] - 0.995) ** 2, {}),
        (noise, {}),
        (lambda p: 1, {}),
    ],
)
def test_a_range_should_be_wider_only_where_there_is_more_to_gain(objective, ends):
    assert on_bounds(drive(Study(CUBE, seed=0), objective, 30).history) == ends


def test_whole_numbers_and_ordinals_have_bounds_but_switches_and_choices_have_none():
    space = {
        "more": Int(1, 5),
        "just right": Int(1, 5),
        "size": Ordinal([16, 32, 64]),
        "switch": Int(0, 1),
        "kind": Choice([0, 1, 2]),
    }

    def score(p):
        return (
            p["more"] - (p["just right"] - 1) ** 2 - math.log(p["size"]) + p["switch"] + p["kind"]
        )

    study = drive(Study(space, goals="max", sampler="random", seed=0), score, 40)
    assert on_bounds(Study(space).history) == {}
    best = dict(zip(space, [5, 1, 16, 1, 2], strict=True))
    study.add(best, score(best))
    assert on_bounds(study.history) == {"more": "upper", "size": "lower"}


@pytest.mark.slow
def test_it_loads_neither_scipy_nor_gpy(python):
    code = "import sys, parbo.views.bounds; print({'scipy', 'GPy'} & set(sys.modules))"
    assert python("-c", code)[0].strip() == "set()"
