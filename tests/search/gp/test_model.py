import GPy
import numpy as np
import pytest
from scipy.optimize import approx_fprime

from parbo.search.gp.covariance import SpaceCovariance, prior
from parbo.search.gp.fit import Hyperparameters, SpaceKernel
from parbo.search.gp.layout import Layout
from parbo.search.gp.model import Observations, Surrogate, representatives
from parbo.search.gp.posterior import Factor, Posterior
from parbo.search.gp.warp import OFFSETS, Warp

LAYOUT = Layout([np.inf, 3, np.inf, 10], [False, True, False, False], snap=None)
ALL = np.ones(5000, dtype=bool)


def users_kernel(inputs):
    kernel = GPy.kern.RatQuad(inputs, ARD=True) + GPy.kern.Linear(inputs)
    kernel.linear.variances.fix()
    kernel.RatQuad.variance.set_prior(GPy.priors.Gamma(2, 1), warning=False)
    return kernel


KERNELS = ["matern52", "rbf", users_kernel]


def sample(count, seed=0):
    points = np.random.default_rng(seed).random((count, 4))
    return points, np.sin(4 * points[:, 0]) * points[:, 2] + (points[:, 1] > 2 / 3)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_fast_path_agrees_with_gpy_after_extensions_and_lies(kernel):
    points, losses = sample(43)
    model = Surrogate(LAYOUT, kernel)
    for count in (40, 41, 43):  # a fit, then two extensions
        gp = model.update(Observations(points[:count], losses[:count], ALL[:count]))
    running, lies = sample(5, seed=1)
    posterior = gp.posterior.condition(running, lies, gp.noise)

    inputs = LAYOUT.inputs if callable(kernel) else np.array
    reference = GPy.models.GPRegression(
        inputs(np.vstack([points, running])),
        (posterior.values - posterior.constant)[:, None],
        model.hyperparameters.kernel,
        noise_var=gp.noise,
    )
    candidates = sample(50, seed=2)[0]
    mean, variance = reference.predict_noiseless(inputs(candidates))
    fast_mean, fast_deviation = posterior.predict(candidates)
    np.testing.assert_allclose(fast_mean - posterior.constant, mean[:, 0], atol=1e-4)
    np.testing.assert_allclose(fast_deviation**2, variance[:, 0], atol=1e-6)
    np.testing.assert_allclose(posterior.mean(candidates), fast_mean, atol=1e-8)


@pytest.mark.parametrize(("name", "stock"), [("matern52", "Matern52"), ("rbf", "RBF")])
def test_without_its_extra_terms_the_covariance_is_gpys_own(name, stock):
    theta = np.zeros(len(prior(LAYOUT)[0]))
    theta[:6] = np.log([2.0, 1e-30, 0.3, 0.5, 0.7, 0.9])
    covariance, points = SpaceCovariance(LAYOUT, name, theta), sample(20)[0]
    scales = covariance.length_scales[LAYOUT.input_columns]
    expected = getattr(GPy.kern, stock)(6, 2.0, scales, ARD=True).K(LAYOUT.inputs(points))
    features = covariance.embed(points)
    np.testing.assert_allclose(covariance.between(features, features), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradient_of_the_fit_matches_finite_differences(kernel):
    hyperparameters, data = Hyperparameters(LAYOUT, kernel), sample(25)
    at = hyperparameters.vector + np.random.default_rng(0).normal(
        0, 0.3, len(hyperparameters.vector)
    )
    expected = approx_fprime(at, lambda vector: hyperparameters.cost(vector, *data)[0], 1e-6)
    np.testing.assert_allclose(hyperparameters.cost(at, *data)[1], expected, rtol=1e-3, atol=1e-3)


def test_the_kernel_passes_gpys_own_gradient_check():
    points, losses = sample(20)
    kernel = SpaceKernel(LAYOUT, "matern52")
    assert GPy.models.GPRegression(points, losses[:, None], kernel).checkgrad()


@pytest.mark.slow
def test_the_fit_learns_the_noise_and_which_parameter_is_idle():
    points, losses = sample(150)
    noisy = losses + np.random.default_rng(1).normal(0, 0.1, 150)
    gp = Surrogate(LAYOUT, "matern52").update(Observations(points, noisy, ALL[:150]))
    noise = np.diff(gp.warp.undo(np.array([-0.5, 0.5]) * gp.noise**0.5))[0]
    assert noise == pytest.approx(0.1, rel=0.35)
    scales = gp.posterior.factor.covariance.length_scales
    assert scales[3] > 2 * scales[0]


def test_the_warp_is_chosen_from_the_data():
    points, losses = sample(60)

    def linearity(observed):
        return np.corrcoef(
            Surrogate(LAYOUT, "matern52")
            .update(Observations(points, observed, ALL[:60]))
            .warp.values,
            losses,
        )

    assert linearity(losses)[0, 1] > 0.99
    assert (
        linearity(np.exp(4 * losses))[0, 1] > 0.97 > np.corrcoef(np.exp(4 * losses), losses)[0, 1]
    )


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_warp_keeps_the_order_and_can_be_undone(offset):
    losses = np.array([-3.0, -2.5, 0.0, 1.0, 40.0, 1e9])
    warp = Warp(losses, offset)
    assert (np.diff(warp.values) > 0).all()
    np.testing.assert_allclose(warp.undo(warp.values), losses, rtol=1e-9, atol=1e-9)
    step = warp.undo(warp.values[:1] + 1e-7)[0] - losses[0]
    assert warp.slope_at_best() == pytest.approx(1e-7 / step, rel=1e-3)


def test_representatives_hold_the_best_the_latest_and_the_first():
    losses = np.random.default_rng(0).random(5000)
    rows = set(representatives(losses, ALL, 200))
    assert len(rows) == 200
    assert {*np.argsort(losses)[:100], *range(4950, 5000), 0} <= rows


@pytest.mark.slow
@pytest.mark.parametrize("counts", [[2000], range(100, 1001, 100)], ids=["resumed", "growing"])
def test_under_noise_the_rows_that_are_held_are_not_the_lucky_ones(counts):
    points, truth = sample(2000)
    luck = np.random.default_rng(1).normal(0, 1, 2000)
    model = Surrogate(LAYOUT, "matern52")
    for count in counts:
        gp = model.update(Observations(points[:count], (truth + luck)[:count], ALL[:count]))
    errors = gp.warp.undo(gp.posterior.mean(points)) - truth
    assert abs(errors.mean()) < 0.3  # a GP of the lowest losses is off by 1


def test_a_trend_carries_the_model_to_where_it_has_no_results():
    def ripple(points):
        return np.sin(40 * points[:, :1])

    points, unseen = sample(15)[0], sample(100, seed=1)[0]
    gp = Surrogate(LAYOUT, "matern52").update(
        Observations(points, -ripple(points)[:, 0], ALL[:15]), ripple
    )
    assert np.corrcoef(gp.posterior.mean(unseen), -ripple(unseen)[:, 0])[0, 1] > 0.95


def test_the_left_out_errors_are_those_of_leaving_each_out():
    points, losses = sample(12)
    gp = Surrogate(LAYOUT, "matern52").update(Observations(points, losses, ALL[:12]))
    whole = gp.posterior
    factor = Factor.of(whole.factor.covariance, points[1:], gp.noise)
    without = Posterior(factor, whole.values[1:], whole.constant).mean(points[:1])
    assert whole.left_out_errors()[0] == pytest.approx(whole.values[0] - without[0])


def test_a_loss_that_is_only_an_estimate_counts_for_less_until_it_is_known():
    points, losses = sample(30)
    wrong, errors = losses.copy(), np.zeros(30)
    wrong[0], errors[0] = losses.min() - 1, 5.0
    model = Surrogate(LAYOUT, "matern52")
    doubted, known = (
        model.update(Observations(points, wrong, ALL[:30], each)) for each in (errors, 0 * errors)
    )
    assert (doubted.leaders[0] != points[0]).all()
    assert (known.leaders[0] == points[0]).all()
