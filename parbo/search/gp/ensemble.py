"""The model behind predictions and the dashboard: a mixture of GPs that favour no result.

The search's GP holds some of the results, mostly good ones. Here all results, or an even spread of
very many, bear on the function's values at m anchors, which are chosen by position alone (FITC;
Snelson and Ghahramani 2006). With L·Lᵀ the anchors' covariance and v(x) = (L⁻¹·k(anchors, x), 1),
in which the 1 stands for an unknown constant,

    f(x) = v(x)·w + e(x),   w ~ N(0, I),   var e(x) = k(x, x) − ‖L⁻¹·k(anchors, x)‖²

is a linear model, whose weights have the precision A = I + Σ v·vᵀ / (noise + var e). While every
result is an anchor, that is the exact GP.
"""

from __future__ import annotations

from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from parbo.search.gp.calibration import Calibration, Draw
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import evenly_spaced
from parbo.search.gp.posterior import Factor
from parbo.search.gp.settings import KernelLike

INTERVAL = (0.025, 0.975)

_FIRST_SPREAD = 10  # anchors that are all far apart, as a calibration needs
_MOST_ANCHORS = 400  # a GP's time is quadratic in them
_MOST_RESULTS = 20_000  # fifty to an anchor; more would cost seconds, and add little
_CALIBRATION_POINTS = 128  # the draws take some 500 evaluations, each cubic in them
_RECALIBRATION_GROWTH = 1.1  # beyond those points, draws serve until the results grow by a tenth
_WORK = 20_000  # GPs × results × parameters; with many results the draws differ less anyway
_FEWEST_MEMBERS, _MOST_MEMBERS = 6, 20
_QUANTILES = 50  # of each GP, to stand for it in the mixture
# The kernel is never quite right, and few results cannot show how. Deviations grow by the factor
# 1 + this / results, which was chosen on noisy test functions at 30 and 40 results.
_MISFIT = 4.0
_OUTLIER = 2.0  # deviations beyond the worst result that the warp has seen; a worse one is cut
_BATCH = 2_000  # results at a time, to bound the memory
_JITTER = 1e-8  # a variance that keeps the matrices positive definite

_threads = ThreadpoolController()  # it knows the libraries that the imports above have loaded


def one_thread() -> AbstractContextManager[object]:
    """At these sizes more threads are slower."""
    return _threads.limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


class Member:
    """The GP under one draw. It predicts warped values, which `losses` turns back."""

    def __init__(self, draw: Draw, anchors: Array, points: Array, losses: Array) -> None:
        self.draw = draw
        self._factor = Factor.of(draw.covariance, anchors, 0.0)
        values = np.minimum(draw.warp.apply(losses), draw.warp.values.max() + _OUTLIER)
        # The R of a QR of the weighted rows is A's root. Forming A would square its condition.
        size = len(anchors) + 1
        root = np.eye(size, size + 1)  # the last column carries the values along
        for start in range(0, len(points), _BATCH):
            basis, missed = self._basis(points[start : start + _BATCH])
            rows = np.vstack([basis, values[start : start + _BATCH]])
            rows /= np.sqrt(draw.noise + missed + _JITTER)
            root = np.asarray(np.linalg.qr(np.vstack([root, rows.T]), mode="r"))[:size]
        self._root = np.asfortranarray(root[:, :size])
        self._weights = solve_triangular(self._root, root[:, size])

    def _basis(self, points: Array) -> tuple[Array, Array]:
        """v(x) as columns, and var e(x)."""
        features = self._factor.embed(points)
        projected = self._factor.project(features)
        missed = self.draw.covariance.diagonal(features) - (projected**2).sum(axis=0)
        return np.vstack([projected, np.ones(len(points))]), np.maximum(missed, 0.0)

    def _whitened(self, basis: Array) -> Array:
        """Columns whose products are vᵀ·A⁻¹·v'."""
        solved: Array = solve_triangular(self._root, basis, trans="T", check_finite=False)
        return solved

    def mean(self, points: Array) -> Array:
        """Quicker than `predict`."""
        cross = self.draw.covariance.between(self._factor.embed(points), self._factor.features)
        means: Array = cross @ (self._weights[:-1] @ self._factor.inverse) + self._weights[-1]
        return means

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Mean and standard deviation, without the noise."""
        basis, missed = self._basis(points)
        return self._weights @ basis, np.sqrt(missed + (self._whitened(basis) ** 2).sum(axis=0))

    def sample(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """A row for each of `count` plausible functions, with its values at `points`."""
        features, (basis, _) = self._factor.embed(points), self._basis(points)
        prior, whitened = self.draw.covariance.between(features, features), self._whitened(basis)
        variances, shapes = np.linalg.eigh(
            prior - basis[:-1].T @ basis[:-1] + whitened.T @ whitened
        )
        amounts = rng.standard_normal((count, len(points))) * np.sqrt(np.maximum(variances, 0.0))
        samples: Array = self._weights @ basis + amounts @ shapes.T
        return samples

    def losses(self, values: Array) -> Array:
        """The mean of many results where the GP has these values. A warp makes noise one-sided."""
        warp, deviation = self.draw.warp, self.draw.noise**0.5
        return warp.undo(values - deviation) / 2 + warp.undo(values + deviation) / 2


class Ensemble:
    """A GP for each draw of the hyperparameters. `anchors` are rows of the results."""

    def __init__(
        self,
        layout: Layout,
        kernel: KernelLike,
        points: Array,
        losses: Array,
        last: Ensemble | None = None,
    ) -> None:
        """`last` was made from the first of these results, and lends its draws while recent."""
        self.results = len(losses)
        self.anchors = _spread(layout.inputs(points), _MOST_ANCHORS)
        self._drawn_at: int = self.results
        with one_thread():
            if last and _CALIBRATION_POINTS < self.results < _RECALIBRATION_GROWTH * last._drawn_at:
                draws, self._drawn_at = [member.draw for member in last.members], last._drawn_at
            else:
                rows = self.anchors[:_CALIBRATION_POINTS]
                count = min(max(_WORK // points.size, _FEWEST_MEMBERS), _MOST_MEMBERS)
                draws = Calibration(layout, kernel, points[rows], losses[rows]).draws(count)
            held = np.union1d(self.anchors, evenly_spaced(self.results, _MOST_RESULTS))
            anchors, points, losses = points[self.anchors], points[held], losses[held]
            self.members: list[Member] = [Member(draw, anchors, points, losses) for draw in draws]

    def estimate(self, points: Array) -> Array:
        """Three rows: the expected loss at each point, and the ends of its 95% interval."""
        count = _QUANTILES * len(self.members)
        normal = ndtri((np.arange(count) + 0.5) / count) * (1 + _MISFIT / self.results)
        pooled = []
        with one_thread():
            for index, member in enumerate(self.members):
                mean, deviation = member.predict(points)
                steps = normal[index :: len(self.members)]
                pooled.append(member.losses(mean + np.outer(steps, deviation)))
        levels = [0.5, *INTERVAL]
        found: Array = np.quantile(np.vstack(pooled), levels, axis=0, method="nearest")
        return found


def _spread(inputs: Array, most: int) -> NDArray[np.intp]:
    """Rows that are farthest from those taken, and by turns random ones, to find the crowds."""
    shuffled = np.random.default_rng(0).permutation(len(inputs))
    inputs = inputs[shuffled]
    squares = np.full(len(inputs), np.inf)  # to the nearest row that is taken; −1 for those
    rows = []
    for turn in range(min(most, len(inputs))):
        is_random = turn % 2 == 1 and turn > _FIRST_SPREAD
        rows.append(int(np.argmax(squares >= 0) if is_random else np.argmax(squares)))
        offsets = inputs - inputs[rows[-1]]
        squares = np.minimum(squares, np.einsum("ij,ij->i", offsets, offsets))
        squares[rows[-1]] = -1.0
    return shuffled[rows]
