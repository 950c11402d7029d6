"""GP prediction in bulk. Conditioning returns a new object, which is all that a liar needs.

With n points, K their covariance plus noise and K = L·Lᵀ, a factor holds L⁻¹ (n × n). For m
candidates with cross-covariance k (n × m), V = L⁻¹k gives the mean c + Vᵀ·L⁻¹(y − c) and the
variance k(x, x) − Σ V². The constant c is the generalised least-squares mean.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from parbo.search.gp.covariance import Covariance
from parbo.search.gp.layout import Array

View = Callable[[Array], Array]  # from points of the space to those that the covariance sees

_LEAST_VARIANCE = 1e-14  # rounding can make a variance negative
_GPY_JITTER = 1e-8  # which its inference adds to the noise


def _inverse_cholesky(matrix: Array, noise: float | Array, scale: float) -> Array:
    for jitter in (0, *10.0 ** np.arange(-9, 0)):  # nearly identical points may need more
        diagonal = np.full(len(matrix), _GPY_JITTER + jitter * scale) + noise
        lower, failed = lapack.dpotrf(matrix + np.diag(diagonal), lower=True)
        if not failed:
            inverse: Array = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
            return inverse
    raise np.linalg.LinAlgError("the kernel's matrix is not positive definite")


@dataclass(frozen=True)
class Factor:
    """L⁻¹ for some points: the part of a posterior that does not depend on their values."""

    covariance: Covariance
    features: Array
    inverse: Array
    view: View

    @classmethod
    def of(
        cls, covariance: Covariance, points: Array, noise: float | Array, view: View = np.asarray
    ) -> Factor:
        features = covariance.embed(view(points))
        matrix = covariance.between(features, features)
        return cls(
            covariance,
            features,
            _inverse_cholesky(matrix, noise, matrix.diagonal().max()),
            view,
        )

    def embed(self, points: Array) -> Array:
        return self.covariance.embed(self.view(points))

    def project(self, features: Array) -> Array:
        """V = L⁻¹k, with a column per candidate."""
        cross = self.covariance.between(features, self.features).T
        projected: Array = blas.dtrmm(1.0, self.inverse, cross, lower=True, overwrite_b=True)
        return projected

    def extended(self, points: Array, noise: float) -> Factor:
        """With more points, at the cost of their own rows alone.

        If their own covariance less VᵀV is C·Cᵀ, the new rows of L⁻¹ are (−C⁻¹·Vᵀ·L⁻¹, C⁻¹).
        """
        if not len(points):
            return self
        features, old = self.embed(points), len(self.features)
        projected, own = self.project(features), self.covariance.between(features, features)
        corner = _inverse_cholesky(own - projected.T @ projected, noise, own.diagonal().max())
        inverse = np.zeros((old + len(points),) * 2, order="F")
        inverse[:old, :old], inverse[old:, old:] = self.inverse, corner
        inverse[old:, :old] = -corner @ (projected.T @ self.inverse)
        return Factor(self.covariance, np.vstack([self.features, features]), inverse, self.view)

    def constant(self, values: Array) -> float:
        """c = 1ᵀK⁻¹y / 1ᵀK⁻¹1"""
        ones = self.inverse.sum(axis=1)
        return float(ones @ (self.inverse @ values) / (ones @ ones))


@dataclass(frozen=True)
class Posterior:
    """The GP's distribution, given `values` at the points of `factor`."""

    factor: Factor
    values: Array
    constant: float

    @cached_property
    def _whitened(self) -> Array:
        return self.factor.inverse @ (self.values - self.constant)

    @cached_property
    def weights(self) -> Array:
        """K⁻¹(y − c)."""
        return self._whitened @ self.factor.inverse

    def left_out_errors(self) -> Array:
        """Each value less its prediction from all the others: K⁻¹(y − c) / diag K⁻¹."""
        errors: Array = self.weights / (self.factor.inverse**2).sum(axis=0)
        return errors

    def mean(self, points: Array) -> Array:
        """c + kᵀ·K⁻¹(y − c), which is quicker than `predict`."""
        cross = self.factor.covariance.between(self.factor.embed(points), self.factor.features)
        return self.constant + cross @ self.weights

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Mean and standard deviation of the objective without its noise."""
        features = self.factor.embed(points)
        projected = self.factor.project(features)
        variance = self.factor.covariance.diagonal(features)
        variance -= np.einsum("ij,ij->j", projected, projected)
        deviation = np.sqrt(np.maximum(variance, _LEAST_VARIANCE))
        return self.constant + self._whitened @ projected, deviation

    def condition(self, points: Array, values: Array, noise: float) -> Posterior:
        """The posterior after these further values, measured with this noise variance."""
        factor = self.factor.extended(points, noise)
        return Posterior(factor, np.concatenate([self.values, values]), self.constant)
