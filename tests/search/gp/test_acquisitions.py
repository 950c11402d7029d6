import numpy as np
import pytest
from scipy import integrate, stats
from scipy.spatial.distance import pdist

from parbo import Acquisition, BatchMethod
from parbo.search.gp.acquisitions import log_expected_improvement, log_score
from parbo.search.gp.layout import Layout
from parbo.search.gp.model import Observations, Surrogate
from parbo.search.gp.score import Criteria, scorer

NAMES = ["ei", "pi", "ucb", "mean", "std"]
METHODS = [BatchMethod("local_penalization")]
METHODS += [BatchMethod(lie=lie) for lie in ("mixed", "belief", "best", "mean", "worst")]


@pytest.mark.parametrize("z", [50, 8.1, 7.9, 1, 0, -1, -10, -99.9, -100.1, -1e3, -1e6])
def test_log_expected_improvement_matches_its_integral_far_into_the_tail(z):
    if z > -1:
        expected = np.log(z * stats.norm.cdf(z) + stats.norm.pdf(z))
    else:  # ∫ t·φ(t − z) dt over t > 0, with φ(z) taken out and t = s/|z|
        area = integrate.quad(lambda s: s * np.exp(-s - s * s / (2 * z * z)), 0, np.inf)[0]
        expected = stats.norm.logpdf(z) + np.log(area / z**2)
    found = log_expected_improvement(np.array([1 - 2.0 * z]), np.array([2.0]), best=1.0)[0]
    assert found - np.log(2) == pytest.approx(expected, rel=1e-12, abs=1e-7)


def test_each_acquisition_favours_its_own_kind_of_point():
    mean, deviation = np.array([-0.1, -0.3, 0.0, 9.0]), np.array([0.001, 0.2, 1.5, 2.0])
    favourite = {n: log_score(Acquisition(n), mean, deviation, 0.0).argmax() for n in NAMES}
    assert favourite == {"pi": 0, "mean": 1, "ei": 2, "ucb": 2, "std": 3}
    assert log_score(Acquisition("ucb", beta=0), mean, deviation, 0.0).argmax() == 1


@pytest.fixture(scope="module")
def choose():
    layout = Layout([np.inf] * 2, [False] * 2, snap=None)
    points = np.random.default_rng(1).random((9, 2))
    losses = np.sin(5 * points[:, 0]) + (points[:, 1] - 0.5) ** 2 * 4
    gp = Surrogate(layout, "matern52").update(Observations(points, losses, np.ones(9, dtype=bool)))
    candidates = np.random.default_rng(0).random((20_000, 2))

    def choose(running, acquisition, method):
        rng = np.random.default_rng(len(running))
        score = scorer(
            Criteria([gp], gp.leaders),
            np.reshape(running, (-1, 2)),
            acquisition,
            method,
            layout,
            rng,
        )
        return candidates[score(candidates).argmax()]

    choose.deviation = lambda point: gp.posterior.predict(point[None])[1][0]
    return choose


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.lie or method.name)
@pytest.mark.parametrize("name", NAMES)
def test_each_method_spreads_a_batch(choose, name, method):
    batch = []
    for _ in range(4):
        batch.append(choose(batch, Acquisition(name), method))
    assert pdist(batch).min() > 0.015  # neighbouring candidates are 0.004 apart


@pytest.mark.parametrize("method", [METHODS[0], BatchMethod(lie="belief")], ids=lambda m: m.name)
def test_a_running_trial_nearby_moves_the_choice_more_than_a_distant_one(choose, method):
    alone = choose([], Acquisition(), method)
    poor_and_far = [0.3, 0.0]
    by_far, by_near = (choose([at], Acquisition(), method) for at in (poor_and_far, alone))
    assert np.linalg.norm(by_near - alone) > 2 * np.linalg.norm(by_far - alone)


def test_a_margin_sends_the_search_to_less_certain_points(choose):
    plain, bold = (choose([], Acquisition(margin=m), BatchMethod()) for m in (0, 5))
    assert choose.deviation(bold) > choose.deviation(plain)
