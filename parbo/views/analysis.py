"""Which parameters matter, and how, according to the model that `Study.predict` uses.

Importance is Sobol's total-effect index, by Jansen's estimator: the mean squared change in the goal
when one parameter alone is drawn again. The indices are scaled to add up to 1. They are worked out
for many functions that the model finds plausible, and their spread gives the whiskers.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from scipy.stats import qmc, spearmanr

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.search.gp.ensemble import INTERVAL, Ensemble, Member, one_thread
from parbo.search.gp.layout import Array, Layout, Mask, squared_distances

_FEWEST_DOTS, _MOST_DOTS = 12, 200
_CROWDED = 0.02  # of the cube's diagonal; nobody could rank trials that lie closer together
_FOLDS = 5
_FUNCTIONS = 40  # drawn from each GP of the model
_PAIRS_OF_MEANS = 2048  # of points, shared among the parameters, at which a GP's mean is compared
_PAIRS_OF_DRAWS = 256  # the same for its drawn functions, whose time is cubic in them
# Where no trial has been, an effect's size comes from the GP's prior. This is the deviation of the
# logarithm of a total that comes from there alone. It was chosen on functions with known shares.
_PRIOR_ERROR = 0.8
_NEGLIGIBLE = 0.01  # a share below this cannot be told from none
_MINOR = 0.1  # the order of two shares that are surely below this is of no interest


class Analysis:
    """The model of one goal, as the figures need it.

    `importance` has each parameter's share and the ends of its 95% interval, the largest first.
    `unsure` has the neighbours in that ranking whose order the results cannot tell.
    `agreement` is how well the model ranks trials that it has not seen: 1 is perfect, 0 is chance.
    `spread` has a sample of the trials from all over the space.
    """

    def __init__(self, history: History, goal: str, trials: list[Trial]) -> None:
        """`trials` lie in the space, and their values of `goal` differ."""
        self._space, self._sign = history.space, history.goals.signs[goal]
        points = np.array([self._space.encode(trial.params) for trial in trials], dtype=float)
        losses = self._sign * np.array([trial.metrics[goal] for trial in trials], dtype=float)
        self._half_range = float(losses.max() / 2 - losses.min() / 2)
        # Undoing a warp's logarithm can turn a modest guess into one far beyond any result.
        self._ceiling = float(losses.max()) + 2 * self._half_range
        self._model = Ensemble(Layout.of(self._space), "matern52", points, losses)
        rows = self._model.anchors
        rows = rows[_is_apart(points[rows])][:_MOST_DOTS]
        self.spread = [trials[row] for row in rows]

        with one_thread():
            self.agreement = self._agreement(points[rows], losses[rows])
            rng = np.random.default_rng(0)
            totals = np.vstack([self._totals(member, rng) for member in self._model.members])
        draws = totals / np.maximum(totals.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        middle, low, high = np.quantile(draws, [0.5, *INTERVAL], axis=0)
        shares = middle / (middle.sum() or 1.0)
        low, high = np.minimum(low, shares) * (low >= _NEGLIGIBLE), np.maximum(high, shares)
        names, order = list(self._space.searched), np.argsort(-shares, kind="stable")
        ends = np.column_stack([shares, low, high])
        self.importance: dict[str, list[float]] = {names[i]: ends[i].tolist() for i in order}
        self.unsure = [
            (names[i], names[j])
            for i, j in itertools.pairwise(order)
            if np.mean(draws[:, i] < draws[:, j]) > INTERVAL[0] and max(high[[i, j]]) > _MINOR
        ]

    def along(self, trial: Trial, units: dict[str, Any]) -> Array:
        """Means, lows and highs (95%) where the given coordinates replace those of `trial`."""
        count = len(next(iter(units.values())))
        points = np.tile(np.array(self._space.encode(trial.params), dtype=float), (count, 1))
        for name, column in units.items():
            points[:, list(self._space.searched).index(name)] = column
        losses = self._model.estimate(self._space.snap(points))
        mean, *ends = self._sign * np.minimum(losses, self._ceiling)
        return np.array([mean, np.min(ends, axis=0), np.max(ends, axis=0)])

    def _agreement(self, points: Array, losses: Array) -> float:
        held_out, folds = np.empty(len(points)), np.arange(len(points)) % _FOLDS
        for fold, member in zip(range(_FOLDS), self._model.members, strict=False):
            seen = points[folds != fold]
            refitted = Member(member.draw, seen, seen, losses[folds != fold])
            held_out[folds == fold] = refitted.losses(refitted.mean(points[folds == fold]))
        return float(spearmanr(held_out, losses)[0]) if np.ptp(held_out) and np.ptp(losses) else 0.0

    def _totals(self, member: Member, rng: np.random.Generator) -> Array:
        """A row of total effects for each of some functions drawn from one GP.

        A function can be drawn at few points only. So its index is that of the GP's mean, from many
        points, plus the amount by which its own exceeds the mean's on a few.
        """
        columns = len(self._space.searched)
        many, few = (_power_of_two(pairs / columns) for pairs in (_PAIRS_OF_MEANS, _PAIRS_OF_DRAWS))
        first, second = np.hsplit(qmc.Sobol(2 * columns, seed=rng).random(many), 2)
        base, totals = self._space.snap(first), np.empty((_FUNCTIONS, columns))
        base_means, known = member.mean(base), 0.0
        for column in range(columns):
            moved = first.copy()
            moved[:, column] = second[:, column]
            moved = self._space.snap(moved)
            of_mean = self._squared_change(member, base_means, member.mean(moved))
            drawn = member.sample(np.vstack([base[:few], moved[:few]]), _FUNCTIONS, rng)
            of_draws = self._squared_change(member, drawn[:, :few], drawn[:, few:])
            totals[:, column] = of_mean.mean() + of_draws.mean(axis=1) - of_mean[:few].mean()
            known += of_mean.mean()
        totals = np.maximum(totals, 0.0)
        # The share of the variation that is the GP's doubt, and not its mean.
        unknown = max(1 - known / (totals.mean(axis=0).sum() or 1.0), 0.0)
        totals *= np.exp(_PRIOR_ERROR * unknown**0.5 * rng.standard_normal(totals.shape))
        return totals

    def _squared_change(self, member: Member, before: Array, after: Array) -> Array:
        """In the goal's own units, scaled so that a square cannot overflow."""
        was, now = (np.minimum(member.losses(values), self._ceiling) for values in (before, after))
        squares: Array = ((now / 2 - was / 2) / self._half_range) ** 2
        return squares


def _is_apart(points: Array) -> Mask:
    """Whether each point is clear of all before it. The first few count as clear in any case."""
    is_close = squared_distances(points, points) < _CROWDED**2 * points.shape[1]
    is_apart: Mask = ~np.tril(is_close, -1).any(axis=1) | (np.arange(len(points)) < _FEWEST_DOTS)
    return is_apart


def _power_of_two(size: float) -> int:
    """The next one up, since Sobol's points are even only in such numbers. At least 16."""
    return 1 << max(int(size) - 1, 15).bit_length()
