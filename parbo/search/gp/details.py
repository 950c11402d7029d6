"""The covariance for estimates: the search's, plus the fine detail in each parameter's own effect.

    k(x, x') = k_search(x, x') + Σⱼ vⱼ · Σₖ Pₖ(xⱼ)·Pₖ(x'ⱼ) / k²

Pₖ is Legendre's polynomial of degree k, with variance 1 on [0, 1], and j runs over the ordered
parameters. Without that term, one parameter with a ripple or a kink needs a short length scale,
and the GP then forgets what it knows of the others. `theta` is the search's, then each ln vⱼ.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial.legendre import legvander

from parbo.search.gp import covariance
from parbo.search.gp.covariance import Prior, SpaceCovariance
from parbo.search.gp.layout import Array, Layout

LOG_NOISE_PRIOR = (-4.0, 4.0, 0.0)  # as in `Prior`; it leans to noise more than the search's does

_DEGREES = np.arange(1, 13)  # enough for two or three periods across a range
_LOG_DETAIL_PRIOR = (-5.0, 3.0, 0.0)  # as in `Prior`: most parameters have little, and some a lot
# Deviations of the prior, wider than the search's, so that a parameter can turn out to be unused.
_LOG_VARIANCE_DEVIATION, _LOG_LENGTH_DEVIATION = 2.0, 1.0


class DetailedCovariance:
    """The details join the features that `SpaceCovariance` multiplies as they are."""

    def __init__(self, layout: Layout, profile: str, theta: Array) -> None:
        self._ordered = layout.ordered
        inner, log_variances = np.split(theta, [len(theta) - len(layout.ordered)])
        self._inner = SpaceCovariance(layout, profile, inner)
        self._scales = np.outer(np.exp(log_variances / 2), np.sqrt(2 * _DEGREES + 1) / _DEGREES)
        self.length_scales = self._inner.length_scales

    def embed(self, points: Array) -> Array:
        polynomials = legvander(2 * points[:, self._ordered] - 1, _DEGREES[-1])[..., _DEGREES]
        details = (polynomials * self._scales).reshape(len(points), self._scales.size)
        return np.hstack([self._inner.embed(points), details])

    def between(self, a: Array, b: Array) -> Array:
        return self._inner.between(a, b)

    def diagonal(self, a: Array) -> Array:
        return self._inner.diagonal(a)

    def gradient(self, weights: Array, points: Array, features: Array, matrix: Array) -> Array:
        """The gradient in `theta` of Σ weights · matrix."""
        plain, details = np.hsplit(features, [features.shape[1] - self._scales.size])
        by_inner = self._inner.gradient(weights, points, plain, matrix - details @ details.T)
        by_feature = ((weights @ details) * details).sum(axis=0)
        return np.concatenate([by_inner, by_feature.reshape(self._scales.shape).sum(axis=1)])


class DetailedFamily:
    """`DetailedCovariance` at any `theta`, in the form that `Hyperparameters` fits."""

    def __init__(self, layout: Layout, profile: str) -> None:
        self._layout, self._profile = layout, profile
        inner = Prior(*map(np.array, covariance.prior(layout)))
        inner.deviation[:2] = _LOG_VARIANCE_DEVIATION
        inner.deviation[2 : 2 + layout.columns] = _LOG_LENGTH_DEVIATION
        details = np.outer(_LOG_DETAIL_PRIOR, np.ones(len(layout.ordered)))
        self.prior = Prior(*map(np.append, inner, details))

    def fixed_at(self, theta: Array) -> DetailedCovariance:
        return DetailedCovariance(self._layout, self._profile, theta)

    def matrix(self, theta: Array, points: Array) -> Array:
        now = self.fixed_at(theta)
        features = now.embed(points)
        matrix = now.between(features, features)
        self._last = now, features, matrix
        return matrix

    def extra_prior_and_gradient(self, weights: Array, points: Array) -> tuple[float, Array]:
        now, features, matrix = self._last
        return 0.0, now.gradient(weights, points, features, matrix)
