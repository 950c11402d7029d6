import itertools

import numpy as np
import pytest

from parbo import Float, Int, Study, minimize
from parbo.search import state
from tests.support import PLANE, QUIET, drive


def is_ordered(params):
    return list(params.values()) == sorted(params.values())


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Float(0, 1), Int(0, 1000)])
def test_the_search_goes_on_from_the_valid_points_of_a_tight_rule(kind):
    study = Study({f"x{index}": kind for index in range(10)}, valid=is_ordered, seed=0)
    drive(study, lambda params: sum(params.values()), 10)
    assert all(is_ordered(trial.params) for trial in study.trials)
    assert study.best.value < 0.8 * study.trials[0].value


@pytest.mark.slow
def test_valid_defaults_are_enough_to_start_from():
    space = {f"x{index}": Float(0, 1, default=index / 12) for index in range(12)}

    def rises(params):
        return all(a < b for a, b in itertools.pairwise(params.values()))

    study = minimize(lambda params: params["x5"], space, valid=rises, trials=3, **QUIET)
    assert [rises(trial.params) for trial in study.trials] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3])  # with two, the centre is valid
def test_shares_that_must_sum_to_one_get_a_remedy(count, monkeypatch):
    monkeypatch.setattr(state, "MOST_MISSES", 3000)
    space = {f"x{index}": Float(0, 1) for index in range(count)}
    study = Study(space, valid=lambda params: abs(sum(params.values()) - 1) < 1e-9, seed=0)
    with pytest.raises(ValueError, match="divide the weights by their sum"):
        study.ask_batch(3)


def test_the_search_sees_a_moving_spread_of_a_long_front_and_always_its_ends():
    study = Study(PLANE, goals={"a": "min", "b": "min"})
    seen = []
    for x in [-1, 1, *np.random.default_rng(0).uniform(-1, 1, 600).tolist()]:
        study.add({"x": x, "y": 0}, {"a": x, "b": -x})
        if len(study.history.trials) > 596:
            seen.append(study.search.points[study.search.contenders, 0])
    for spread in seen:
        assert 100 < len(spread) <= 130
        assert (spread.min(), spread.max()) == (0, 1)
        assert np.diff(np.sort(spread)).max() < 0.04
    assert len(set(itertools.chain(*seen))) > 300
