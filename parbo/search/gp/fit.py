"""The GP as GPy knows it, and the fit of its hyperparameters. Importing this module loads GPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import GPy
import numpy as np
from scipy.optimize import minimize

from parbo.search.gp import covariance
from parbo.search.gp.covariance import Covariance, Prior, SpaceCovariance
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.paramz_private import gradient_with_priors
from parbo.search.gp.settings import KernelLike

# As in `Prior`, for values of variance 1. It is wide, as objectives range from exact to very noisy.
_LOG_NOISE_PRIOR = (-7.0, 3.0, 0.0)
_LEAST_LOG_NOISE = math.log(1e-8)  # the size of GPy's own jitter
_MOST_DEVIATIONS = 6.0  # from the prior's mean; a line search that goes further may overflow


class SpaceKernel(GPy.kern.Kern):  # type: ignore[misc]
    """`SpaceCovariance` as a GPy kernel, on points of the unit cube."""

    def __init__(self, layout: Layout, profile: str) -> None:
        super().__init__(layout.columns, None, profile)
        self._layout, self._profile = layout, profile
        self.theta = GPy.core.Param("theta", covariance.prior(layout).mean)
        self.link_parameter(self.theta)

    def at(self, theta: Array) -> SpaceCovariance:
        return SpaceCovariance(self._layout, self._profile, theta)

    def K(self, X: Array, X2: Array | None = None) -> Array:
        now = self.at(self.theta.values)
        return now.between(now.embed(X), now.embed(X if X2 is None else X2))

    def Kdiag(self, X: Array) -> Array:
        now = self.at(self.theta.values)
        return now.diagonal(now.embed(X))

    def update_gradients_full(self, dL_dK: Array, X: Array, X2: None = None) -> None:
        now = self.at(self.theta.values)
        self.theta.gradient = now.gradient(dL_dK, X, now.embed(X), self.K(X))


class _BuiltIn:
    """Calls the kernel's covariance directly: GPy's change tracking would triple the fit's time."""

    def __init__(self, layout: Layout, profile: str) -> None:
        self.kernel = SpaceKernel(layout, profile)
        self.prior = covariance.prior(layout)

    def matrix(self, theta: Array, points: Array) -> Array:
        self._now = self.kernel.at(theta)
        self._features = self._now.embed(points)
        self._matrix = self._now.between(self._features, self._features)
        return self._matrix

    def extra_prior_and_gradient(self, weights: Array, points: Array) -> tuple[float, Array]:
        return 0.0, self._now.gradient(weights, points, self._features, self._matrix)

    def fixed_at(self, theta: Array) -> Covariance:
        self.kernel.theta[:] = theta
        return self.kernel.at(theta)


def users_kernel(factory: Callable[[int], Any], layout: Layout) -> Any:
    """A copy of the kernel that the user's function makes for this space."""
    inputs = len(layout.input_columns)
    kernel = factory(inputs)
    if not isinstance(kernel, GPy.kern.Kern) or kernel.active_dims.max() >= inputs:
        raise TypeError(
            f"kernel({inputs}) must return a GPy kernel on {inputs} inputs, got a "
            f"{type(kernel).__name__}; write kernel=lambda inputs: GPy.kern.RBF(inputs)"
        )
    return kernel.copy()


class _UsersOwn:
    """Any GPy kernel, on the ordered columns and one-hot choices. Its priors and fixes hold."""

    def __init__(self, layout: Layout, factory: Callable[[int], Any]) -> None:
        self.kernel = users_kernel(factory, layout)
        self.embed = layout.inputs
        self.length_scales = np.full(layout.columns, covariance.typical_length_scale(layout))
        start = self.kernel.optimizer_array.copy()
        self.prior = Prior(start, np.full(len(start), 2.0), np.zeros(len(start)))

    def between(self, a: Array, b: Array) -> Array:
        return np.array(self.kernel.K(a, None if a is b else b))

    def diagonal(self, a: Array) -> Array:
        return np.array(self.kernel.Kdiag(a))

    def matrix(self, theta: Array, points: Array) -> Array:
        self._inputs = self.fixed_at(theta).embed(points)
        return self.between(self._inputs, self._inputs)

    def extra_prior_and_gradient(self, weights: Array, points: Array) -> tuple[float, Array]:
        self.kernel.update_gradients_full(weights, self._inputs)
        return float(self.kernel.log_prior()), gradient_with_priors(self.kernel)

    def fixed_at(self, theta: Array) -> Covariance:
        self.kernel.optimizer_array = theta
        return self


class Hyperparameters:
    """Those of the kernel, then the log of the noise variance. Each fit starts from the last."""

    def __init__(self, layout: Layout, kernel: KernelLike, theta: Array | None = None) -> None:
        """`theta` replaces the mean of a built-in kernel's prior."""
        self._family = (
            _BuiltIn(layout, kernel) if isinstance(kernel, str) else _UsersOwn(layout, kernel)
        )
        self.kernel = self._family.kernel
        self._likelihood = GPy.likelihoods.Gaussian()
        self._inference = GPy.inference.latent_function_inference.ExactGaussianInference()
        prior = self._family.prior
        if theta is not None and isinstance(kernel, str):
            prior = prior._replace(mean=theta)
        self._prior = Prior(*map(np.append, prior, _LOG_NOISE_PRIOR))
        self.vector = self._prior.mean

    @property
    def noise(self) -> float:
        return math.exp(self.vector[-1])

    def covariance(self) -> Covariance:
        return self._family.fixed_at(self.vector[:-1])

    def cost(
        self, vector: Array, points: Array, values: Array, fixed: Array | float = 1.0
    ) -> tuple[float, Array]:
        """−ln p(values | vector) − ln p(vector), and its gradient.

        `fixed` is added to the kernel's matrix. A 1 stands for an unknown constant mean.
        """
        noise = math.exp(vector[-1])
        matrix = self._family.matrix(vector[:-1], points) + fixed
        _, evidence, slopes = self._inference.inference(
            self.kernel, points, self._likelihood, values[:, None], K=matrix, variance=noise
        )
        extra_prior, gradient = self._family.extra_prior_and_gradient(slopes["dL_dK"], points)
        gradient = np.append(gradient, slopes["dL_dthetaL"] * noise)
        prior_cost, prior_gradient = self._prior.cost(vector)
        return prior_cost - evidence - extra_prior, prior_gradient - gradient

    def fit(
        self, points: Array, values: Array, evaluations: int, known: Array | float = 0.0
    ) -> None:
        """Move towards the posterior's mode, with about this many evaluations of the cost.

        `known` is a further covariance of the values, which is not fitted.
        """
        mean, deviation, _ = self._prior
        reach = np.minimum(_MOST_DEVIATIONS * np.maximum(deviation, 0.8), 8.0)
        lower = np.append((mean - reach)[:-1], _LEAST_LOG_NOISE)
        found = minimize(
            self.cost,
            self.vector,
            args=(points, values, 1.0 + known),
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([lower, mean + reach]),
            options={"maxfun": evaluations, "ftol": 1e-4},
        )
        if not np.isfinite(found.fun):
            raise np.linalg.LinAlgError("the likelihood is not finite")
        self.vector = found.x
