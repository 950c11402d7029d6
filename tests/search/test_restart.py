import math

import numpy as np
import pytest

import parbo
from parbo.search.gp.model import Observations
from parbo.search.restart import Restart, has_stalled


def observed(losses):
    losses = np.asarray(losses, dtype=float)
    points = np.random.default_rng(0).random((len(losses), 2))
    return Observations(points, losses, np.ones(len(losses), dtype=bool))


FALLING = 0.97 ** np.arange(200)
LEVELLING = 1 + 0.8 ** np.arange(200)


@pytest.mark.parametrize(
    ("losses", "expected"),
    [
        (LEVELLING, True),
        (-1 / LEVELLING, True),
        (LEVELLING[:100], False),
        (FALLING, False),
        (1e-30 * FALLING**4, False),
        (1e6 + FALLING, False),
        (np.repeat([1.7e308, -1.7e308], 100), True),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_search_has_stalled_when_it_only_polishes(losses, expected):
    assert has_stalled(observed(losses)) is expected


def test_a_restart_sees_only_the_results_that_it_proposed():
    data, restart = observed(range(10)), Restart(seen=3)
    for row in (5, 8):
        restart.claim(data.points[row])
    assert restart.own_data(data.take(np.arange(7))).losses.tolist() == [5]
    assert restart.own_data(data).losses.tolist() == [5, 8]


def two_basins(params):
    """A bowl round the centre, where the search starts, and a deeper funnel with high walls."""
    x = np.array(list(params.values()))
    return min(1 + 20 * np.sum((x - 0.5) ** 2), 2.5 * math.dist(x, [0.85] * len(x)) ** 0.25)


def searched(seed):
    study = parbo.Study({name: parbo.Float(0, 1) for name in "wxyz"}, seed=seed)
    for _ in range(400):
        trial = study.ask()
        if trial.params["w"] < 0.25:
            study.fail(trial, "out of memory")
        else:
            study.tell(trial, two_basins(trial.params))
    return study


@pytest.mark.slow
def test_a_stalled_search_mostly_leaves_its_basin_and_keeps_out_of_a_failing_region():
    studies = [searched(seed) for seed in range(5)]
    assert np.median([study.best.value for study in studies]) < 0.9  # the bowl's floor is 1
    for study in studies:
        assert sum(trial.state == "failed" for trial in study.trials[200:]) < 10  # random: 50
