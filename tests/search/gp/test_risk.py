import math

import numpy as np
import pytest

from parbo import Choice, Float, Study
from parbo.search.gp.layout import Layout
from parbo.search.gp.risk import Risk
from parbo.space.space import Space
from tests.support import drive, states

SPACE = {"x": Float(0, 1), "y": Float(0, 1), "kind": Choice([0.2, 0.5, 0.8])}

# The lowest loss, at x = y = 0.75 and kind = 0.8, lies in each.
FAILING = {
    "both ends": lambda x, y, kind: not 0.2 < x < 0.7,
    "corner": lambda x, y, kind: min(x, y) > 0.45,
    "band": lambda x, y, kind: 0.55 < y < 0.9,
    "ball": lambda x, y, kind: math.dist((x, y), (0.65, 0.65)) < 0.33,
    "choice": lambda x, y, kind: kind == 0.8,
}


@pytest.mark.slow
@pytest.mark.parametrize("fails", FAILING.values(), ids=FAILING)
def test_fewer_trials_fail_than_in_a_random_search(fails):
    def objective(params):
        return math.nan if fails(**params) else sum((v - 0.75) ** 2 for v in params.values())

    def share_failed(trials, **options):
        return states(drive(Study(SPACE, **options), objective, trials, 2)).count("failed") / trials

    ours = np.mean([share_failed(40, seed=seed) for seed in range(3)])
    assert ours < 0.85 * share_failed(600, seed=0, sampler="random")


def walled_off(failed_at, count):
    """Some probes, and which of them the score rules out."""
    rng, space = np.random.default_rng(0), Space(SPACE)
    points, probes = (space.snap(rng.random((size, 3))) for size in (count, 400))
    risk = Risk(Layout.of(space))
    risk.update(points, failed_at(points))
    return probes, risk.scorer(rng)(probes) < -1e3


@pytest.mark.parametrize("count", [60, 3000])
def test_the_wall_follows_a_band(count):
    probes, is_walled = walled_off(lambda points: abs(points[:, 0] - 0.5) < 0.15, count)
    from_centre = abs(probes[:, 0] - 0.5)
    assert is_walled[from_centre < 0.12].all()
    assert is_walled[from_centre > 0.3].mean() < 0.2


def test_failures_by_chance_build_no_wall():
    _, is_walled = walled_off(lambda points: np.arange(len(points)) % 4 == 0, 200)
    assert not is_walled.any()
