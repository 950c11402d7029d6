"""The built-in covariance at fixed hyperparameters: the one definition for fit and proposal.

    k(x, x') = s² · profile(‖z − z'‖) + f · f'

    w(x) = a·x / (a·x + 1 − x)   each ordered column, bent by its own a: a scale the user missed
    z = (w(x), one-hot choices) / ℓ   with a length scale ℓ per parameter
    f = (Legendre polynomials of x, one-hot choices) · t · ℓ₀ / ℓ   each parameter's effect alone

The second term lets what is learned about one parameter hold far from where it was learned.
The profile is Matérn 5/2, (1 + √5·r + 5r²/3)·exp(−√5·r), or the RBF, exp(−r²/2).
`theta` is (ln s², ln t², ln ℓ per parameter, ln a per ordered parameter).
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from parbo.search.gp.layout import Array, Layout, squared_distances

# Of the polynomials of degree 1 to 4. Most effects are a slope or a bowl.
_DEGREE_WEIGHTS = np.array([1.0, 1.0, 0.15, 0.1])


class Covariance(Protocol):
    """A kernel whose hyperparameters are fixed."""

    length_scales: Array  # per parameter

    def embed(self, points: Array) -> Array:
        """A row of features per point, for the two methods below."""

    def between(self, a: Array, b: Array) -> Array:
        """The covariance of each row of `a` with each row of `b`."""

    def diagonal(self, a: Array) -> Array:
        """The variance of each row."""


def typical_length_scale(layout: Layout) -> float:
    """Grows with the root of the dimension, as distances in the cube do."""
    return 0.85 * math.sqrt(layout.columns / 6)


class Prior(NamedTuple):
    """A normal prior, whose covariance is diag(deviation²) + shared · sharedᵀ."""

    mean: Array
    deviation: Array
    shared: Array

    def cost(self, vector: Array) -> tuple[float, Array]:
        """The negative log density (v − m)ᵀ·Σ⁻¹·(v − m)/2, and its gradient Σ⁻¹·(v − m).

        Σ⁻¹ comes from Sherman and Morrison's formula.
        """
        z, shared = (vector - self.mean) / self.deviation, self.shared / self.deviation
        gradient = (z - shared * (shared @ z) / (1 + shared @ shared)) / self.deviation
        return float(gradient @ (vector - self.mean)) / 2, gradient


def prior(layout: Layout) -> Prior:
    """On `theta`. The length scales may all move together more freely than one may alone.

    The figures were chosen on tuning tasks, for values of variance 1.
    """
    counts = [1, 1, layout.columns, len(layout.ordered)]
    mean = np.repeat([0.6, -1.0, math.log(typical_length_scale(layout)), 0.0], counts)
    mean[2 : 2 + layout.columns] += math.log(2) * layout.is_choice  # two values are far apart
    return Prior(mean, np.repeat([1.5, 1.0, 0.5, 0.7], counts), np.repeat([0, 0, 0.8, 0], counts))


def _legendre_coefficients() -> Array:
    """Powers 0 to 4 of (2x − 1), to polynomials whose variances on [0, 1] sum to 1."""
    degrees = np.arange(1, len(_DEGREE_WEIGHTS) + 1)
    scales = _DEGREE_WEIGHTS / np.linalg.norm(_DEGREE_WEIGHTS) * np.sqrt(2 * degrees + 1)
    rows = [np.polynomial.legendre.leg2poly([0] * degree + [1]) for degree in degrees]
    powers = np.array([np.pad(row, (0, len(degrees) + 1 - len(row))) for row in rows])
    coefficients: Array = powers * scales[:, None]
    return coefficients


_LEGENDRE = _legendre_coefficients()


class SpaceCovariance:
    """The covariance that this module's first lines define."""

    def __init__(self, layout: Layout, profile: str, theta: Array) -> None:
        self._layout = layout
        self._profile = profile
        self.variance = math.exp(theta[0])
        self.length_scales = np.exp(theta[2 : 2 + layout.columns])
        self._bends = np.exp(theta[2 + layout.columns :])
        self._z_columns = layout.input_columns
        self._f_columns = np.concatenate([*[layout.ordered] * len(_LEGENDRE), layout.slot_columns])
        self.split = len(self._z_columns)  # features are z, then f
        effects = math.exp(theta[1] / 2) * typical_length_scale(layout) / math.sqrt(layout.columns)
        self._scales = np.concatenate(
            [1 / self.length_scales[self._z_columns], effects / self.length_scales[self._f_columns]]
        )

    def _bent(self, points: Array) -> Array:
        """w(x) = a·x / (a·x + 1 − x)"""
        x = points[:, self._layout.ordered]
        bent: Array = self._bends * x / ((self._bends - 1) * x + 1)
        return bent

    def embed(self, points: Array) -> Array:
        """A row (z, f) per point."""
        t = 2 * points[:, self._layout.ordered] - 1
        square = t * t
        powers = np.array([np.ones_like(t), t, square, square * t, square * square])
        polynomials = (_LEGENDRE @ powers.reshape(len(powers), -1)).reshape(
            len(_LEGENDRE), *t.shape
        )
        slots = self._layout.one_hot(points)
        features = np.hstack([self._bent(points) - 0.5, slots, *polynomials, slots * 2**0.5])
        features *= self._scales
        return features

    def _stationary(self, a: Array, b: Array) -> Array:
        """s²·profile(r). It works in place, as this is where a proposal spends its time."""
        squares = squared_distances(a[:, : self.split], b[:, : self.split])
        if self._profile == "rbf":
            return self.variance * np.exp(-0.5 * squares)
        # With u = √5·r, Matérn 5/2 is (u²/3 + u + 1)·exp(ln s² − u).
        squares *= 5
        root = np.sqrt(squares)
        squares *= 1 / 3
        squares += root
        squares += 1
        squares *= np.exp(np.subtract(math.log(self.variance), root, out=root), out=root)
        return squares

    def correlations(self, points: Array) -> Array:
        """profile(r) between all the points."""
        features = self.embed(points)
        return self._stationary(features, features) / self.variance

    def between(self, a: Array, b: Array) -> Array:
        covariance = self._stationary(a, b)
        covariance += a[:, self.split :] @ b[:, self.split :].T
        return covariance

    def diagonal(self, a: Array) -> Array:
        effects = a[:, self.split :]
        variances: Array = self.variance + np.einsum("ij,ij->i", effects, effects)
        return variances

    def gradient(self, weights: Array, points: Array, features: Array, covariance: Array) -> Array:
        """The gradient in `theta` of Σ weights · covariance, for symmetric weights."""
        columns, ordered = self._layout.columns, self._layout.ordered
        z, f = features[:, : self.split], features[:, self.split :]
        stationary = covariance - f @ f.T
        # Each `by_` is the derivative by that quantity, or by its logarithm if it is in theta.
        slopes = weights * stationary
        by_variance = slopes.sum()
        # Turn weights·k into weights·(−2·∂k/∂r²). For the RBF the two are equal.
        if self._profile != "rbf":
            root = np.sqrt(5 * squared_distances(z, z))
            slopes *= 5 * (1 + root) / (3 + root * (3 + root))
        by_z = 2 * (slopes @ z - slopes.sum(axis=1)[:, None] * z)
        by_effect = 2 * np.bincount(self._f_columns, ((weights @ f) * f).sum(axis=0), columns)
        by_scale = -np.bincount(self._z_columns, (by_z * z).sum(axis=0), columns) - by_effect
        bent = self._bent(points)
        by_bend = (by_z[:, : len(ordered)] * bent * (1 - bent)).sum(axis=0)
        return np.concatenate(
            [[by_variance, by_effect.sum() / 2], by_scale, by_bend / self.length_scales[ordered]]
        )


class WithTrends:
    """A covariance plus g·g', where g is the last `count` columns of a point.

    That is the GP plus a multiple of each of those columns, with a standard normal weight.
    """

    def __init__(self, inner: Covariance, count: int) -> None:
        self._inner, self._count = inner, count
        self.length_scales = inner.length_scales

    def _split(self, rows: Array) -> tuple[Array, Array]:
        return rows[:, : -self._count], rows[:, -self._count :]

    def embed(self, points: Array) -> Array:
        plain, trends = self._split(points)
        return np.hstack([self._inner.embed(plain), trends])

    def between(self, a: Array, b: Array) -> Array:
        plain_a, trends_a = self._split(a)
        # A user's kernel adds its white noise only between an array and itself.
        plain_b, trends_b = (plain_a, trends_a) if a is b else self._split(b)
        return self._inner.between(plain_a, plain_b) + trends_a @ trends_b.T

    def diagonal(self, a: Array) -> Array:
        plain, trends = self._split(a)
        variances: Array = self._inner.diagonal(plain) + np.einsum("ij,ij->i", trends, trends)
        return variances
