"""Which parameters matter, and how, according to GPs of one goal.

Importance is Sobol's total-effect index of a GP's mean, by Jansen's estimator: half the mean
squared change when one parameter alone is drawn again. The indices are scaled to add up to 1.

A search crowds its trials around the best, and a GP of them all is vague elsewhere, so these get
evenly spread ones. Effects use the search's warp; importance is in the goal's own units.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import qmc, spearmanr
from threadpoolctl import threadpool_limits

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.search.gp.fit import Hyperparameters
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import Observations, Surrogate
from parbo.search.gp.posterior import Factor, Posterior
from parbo.search.gp.warp import STRAIGHT, Warp

_FEWEST_POINTS, _MOST_POINTS = 12, 200
_CROWDED = 0.05  # of the cube's diagonal
_FOLDS = 5
_FEWEST_SAMPLES, _MOST_SAMPLES = 32, 1024


class Analysis:
    def __init__(self, history: History, goal: str, trials: list[Trial]) -> None:
        """`trials` lie in the space, and their values of `goal` differ."""
        self._space, self._sign = history.space, history.goals.signs[goal]
        self._layout = Layout.of(self._space)
        points = np.array([self._space.encode(trial.params) for trial in trials], dtype=float)
        losses = self._sign * np.array([trial.metrics[goal] for trial in trials], dtype=float)
        # Undoing a warp's logarithm can turn a modest guess into one far beyond any result.
        margin = losses.max() / 4 - losses.min() / 4
        self._limits = losses.min() - margin, losses.max() + margin
        rows = _spread(points, losses)
        self.spread = [trials[row] for row in rows]
        points, losses = points[rows], losses[rows]

        with threadpool_limits(1, "blas"):  # at these sizes more threads are slower
            eligible = np.ones(len(losses), dtype=bool)
            data = Observations(points, losses, eligible)
            self._belief = Surrogate(self._layout, "matern52").update(data)
            values = Warp(losses, STRAIGHT).values
            shares, held_out = [self._shares(self._fit(points, values))], np.empty(len(rows))
            for fold in range(_FOLDS):
                is_held = np.arange(len(rows)) % _FOLDS == fold
                mean = self._fit(points[~is_held], values[~is_held])
                held_out[is_held] = mean(points[is_held])
                shares.append(self._shares(mean))
        # For each parameter: its share, and the least and the most that any fit gave it.
        ends = np.stack([shares[0], np.min(shares, axis=0), np.max(shares, axis=0)], axis=1)
        by_name = zip(self._space.searched, ends.tolist(), strict=True)
        self.importance: dict[str, list[float]] = dict(sorted(by_name, key=lambda p: -p[1][0]))
        # How well it ranks trials that it has not seen: 1 is perfect and 0 is chance.
        varies = np.ptp(held_out) and np.ptp(values)
        self.agreement = float(spearmanr(held_out, values)[0]) if varies else 0.0

    def along(self, trial: Trial, units: dict[str, Any]) -> Array:
        """Means, lows and highs (95%) where the given coordinates replace those of `trial`."""
        count = len(next(iter(units.values())))
        points = np.tile(np.array(self._space.encode(trial.params), dtype=float), (count, 1))
        for name, column in units.items():
            points[:, list(self._space.searched).index(name)] = column
        with threadpool_limits(1, "blas"):
            mean, deviation = self._belief.posterior.predict(self._space.snap(points))
        warped = mean + np.outer([0, -self._sign, self._sign], 1.96 * deviation)
        values: Array = self._sign * np.clip(self._belief.warp.undo(warped), *self._limits)
        return values

    def _fit(self, points: Array, values: Array) -> Callable[[Array], Array]:
        fitted = Hyperparameters(self._layout, "matern52")
        fitted.fit(points, values, 25)
        factor = Factor.of(fitted.covariance(), points, fitted.noise)
        return Posterior(factor, values, factor.constant(values)).mean

    def _shares(self, mean: Callable[[Array], Array]) -> Array:
        columns = self._layout.columns
        count = max(_MOST_SAMPLES >> (columns // 8).bit_length(), _FEWEST_SAMPLES)
        first, second = np.hsplit(qmc.Sobol(2 * columns, rng=0).random(count), 2)
        base, totals = mean(self._space.snap(first)), np.empty(columns)
        for column in range(columns):
            mixed = first.copy()
            mixed[:, column] = second[:, column]
            totals[column] = np.mean((mean(self._space.snap(mixed)) - base) ** 2)
        shares: Array = totals / (totals.sum() or 1.0)
        return shares


def _spread(points: Array, losses: Array) -> list[int]:
    """The best trial, then each time the one farthest from those taken, until they crowd."""
    rows = [int(np.argmin(losses))]
    squares = np.full(len(points), np.inf)
    while len(rows) < min(len(points), _MOST_POINTS):
        offsets = points - points[rows[-1]]
        squares = np.minimum(squares, np.einsum("ij,ij->i", offsets, offsets))
        squares[rows[-1]] = -1.0
        if len(rows) >= _FEWEST_POINTS and squares.max() < _CROWDED**2 * points.shape[1]:
            break
        rows.append(int(np.argmax(squares)))
    return rows
