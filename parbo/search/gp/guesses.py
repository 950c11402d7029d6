"""Guesses at where the good points are, made before any result, and a start that follows them.

A guess is a function m(x) that is low where a good result is expected. One unit of m is about one
standard deviation of the results.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.linalg import cholesky

from parbo.search.gp import covariance
from parbo.search.gp.fit import Hyperparameters
from parbo.search.gp.layout import Array, Layout, Mask
from parbo.search.gp.model import FIT_POINTS, representatives
from parbo.search.gp.posterior import Factor, Posterior
from parbo.space.conditions import INACTIVE

# The figures in this module were chosen on tuning tasks. None of them is delicate.
_DEFAULT_WIDTH = 0.3  # of a range: how far from its default a parameter's best value tends to lie
_MOST_PER_PARAMETER = 3.0  # one wrong default must not outweigh all the others
_STEP = 0.3  # of a range, in a variation of a good point
_SHARE_MOVED = 0.4  # of the parameters: most of a good point's values are worth keeping
_GOOD_POINTS = 30  # of an earlier study
_FIT_STEPS = 25  # evaluations of the likelihood; there is no later fit to go on from this one
_WORLDS = 256  # objectives drawn to choose the start
_JITTER = 1e-3  # on a correlation matrix, since a pool may hold a point twice


class Guess(Protocol):
    """What one hint says about the space."""

    def expected(self, points: Array) -> Array:
        """m at each point."""

    def good_points(self, count: int, rng: np.random.Generator) -> Array:
        """Points that it rates highly, and variations of them."""


def rank_scores(values: Array) -> Array:
    """The ranks, with mean 0 and variance 1. Ties share one; if all are tied, all are 0."""
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    scores: Array = (ranks - ranks.mean()) / (ranks.std() or 1.0)
    return scores


def closeness_to_bounds(layout: Layout, points: Array) -> Array:
    """Σ (2x − 1)⁴ / √d. People set ranges around what they expect, so this is a weak guess too."""
    squares = (2 * points[:, layout.ordered] - 1) ** 2
    closeness: Array = (squares * squares).sum(axis=1) / math.sqrt(layout.columns)
    return closeness


def _varied(layout: Layout, centres: Array, rng: np.random.Generator) -> Array:
    """Each centre with some columns moved. A column that is NaN is drawn at random."""
    anywhere = rng.random(centres.shape)
    stepped = centres + np.maximum(_STEP, 0.6 * layout.cell) * rng.standard_normal(centres.shape)
    moves = rng.random(centres.shape) < _SHARE_MOVED
    varied = np.where(moves, np.where(layout.is_choice, anywhere, stepped), centres)
    return np.where(np.isnan(centres), anywhere, varied)


class NearDefault:
    """m is a distance from the default, as in πBO (Hvarfner et al. 2022).

    Each ordered parameter adds q/(1 + q/cap), with q = (offset/width)²/2, and each other choice 1.
    """

    def __init__(self, layout: Layout, default: Array, is_conditional: Mask) -> None:
        """`default` is NaN for a parameter that has none."""
        self._layout, self._default, self._is_conditional = layout, default, is_conditional
        self._is_given = ~np.isnan(default)

    def expected(self, points: Array) -> Array:
        counts = self._is_given & ~(self._is_conditional & (points == INACTIVE))
        offsets = np.where(counts, points - self._default, 0.0)
        q = (offsets / _DEFAULT_WIDTH) ** 2 / 2
        is_other = np.abs(offsets) > self._layout.cell / 2
        each = np.where(self._layout.is_choice, is_other, q / (1 + q / _MOST_PER_PARAMETER))
        distances: Array = each.sum(axis=1) / math.sqrt(self._is_given.sum())
        return distances

    def good_points(self, count: int, rng: np.random.Generator) -> Array:
        return _varied(self._layout, np.tile(self._default, (count, 1)), rng)


class NearOneTrial(NearDefault):
    """A study of one trial has no ranks to learn. It is a default that is yet to be tried."""

    def good_points(self, count: int, rng: np.random.Generator) -> Array:
        itself = np.nan_to_num(self._default, nan=0.5)
        return np.vstack([itself, super().good_points(count - 1, rng)])


class EarlierStudy:
    """m is the mean of a GP of an earlier study's ranks, so the scale of its goal is no matter."""

    def __init__(self, layout: Layout, points: Array, losses: Array) -> None:
        """`points` may lie outside the unit cube, and a column of which nothing is known is NaN.

        A choice that is no longer listed lies in the cell just above 1.
        """
        self._layout = layout
        self._was_varied = np.ptp(points, axis=0) > 0
        # The GP's cube covers the ranges of both studies.
        self._low = np.fmin(points.min(axis=0), 0.0)
        high = np.where(layout.is_choice, 1 + layout.cell, np.fmax(points.max(axis=0), 1.0))
        self._width = high - self._low

        rows = representatives(losses, np.ones(len(losses), dtype=bool), FIT_POINTS)
        points, values = points[rows], rank_scores(losses[rows])
        fit = Hyperparameters(layout.with_spare_choices(), "matern52")
        fit.fit(self._view(points), values, _FIT_STEPS)
        factor = Factor.of(fit.covariance(), points, fit.noise, self._view)
        self._posterior = Posterior(factor, values, factor.constant(values))

        # The kernel's hyperparameters, with the length scales in units of today's ranges.
        self.theta = fit.vector[:-1].copy()
        stretched = np.flatnonzero(self._was_varied & ~layout.is_choice)
        self.theta[2 + stretched] += np.log(self._width[stretched])
        inside = np.clip(points, 0.0, 1.0)
        self._good = inside[np.argsort(self.expected(inside))[:_GOOD_POINTS]]

    def _view(self, points: Array) -> Array:
        return np.where(self._was_varied, (points - self._low) / self._width, 0.5)

    def expected(self, points: Array) -> Array:
        return self._posterior.mean(points)

    def good_points(self, count: int, rng: np.random.Generator) -> Array:
        best = self._good[: count // 3]
        centres = self._good[rng.integers(len(self._good), size=count - len(best))]
        varied = _varied(self._layout, centres, rng)
        return np.vstack([np.where(np.isnan(best), rng.random(best.shape), best), varied])


def possible_objectives(
    guesses: Sequence[Guess],
    points: Array,
    kernel: covariance.SpaceCovariance,
    error: float,
    rng: np.random.Generator,
) -> Array:
    """A row of values at `points` for each of many objectives that the guesses leave possible.

    Each is a random blend of the guesses, plus a draw from a GP whose deviation is `error`.
    """
    blends = rng.dirichlet(np.full(len(guesses), 0.5), _WORLDS)  # most follow one or two guesses
    root = cholesky(kernel.correlations(points) + _JITTER * np.eye(len(points)))
    errors = error * rng.standard_normal((_WORLDS // 2, len(points))) @ root
    # Each error also counts with its sign turned, so that no point is favoured by chance.
    values: Array = np.vstack([errors, -errors]) + blends @ [g.expected(points) for g in guesses]
    return values


def portfolio(values: Array, count: int, tried: int) -> list[int]:
    """Columns whose minimum is lowest on average over the rows, picked greedily.

    The first `tried` columns count as picked already.
    """
    best = values[:, :tried].min(axis=1, initial=math.inf)
    picked = list(range(tried))
    while len(picked) < min(tried + count, values.shape[1]):
        outcomes = np.minimum(values, best[:, None]).mean(axis=0)
        outcomes[picked] = math.inf
        picked.append(int(outcomes.argmin()))
        best = np.minimum(best, values[:, picked[-1]])
    return picked[tried:]
