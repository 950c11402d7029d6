"""A second GP, of the neighbourhood of the better results alone.

It has its own length scales and warp, so it resolves what is a small detail to the whole space's.
At first the region is a box. In a long study it turns to follow the better results, as the
distribution of CMA-ES does, so that a narrow valley looks round to the GP.
"""

from __future__ import annotations

import numpy as np

from parbo.search.gp.cloud import Cloud, least_deviations, weighted_centre
from parbo.search.gp.layout import Array, Layout, Turn
from parbo.search.gp.model import FittedGP, Observations, Rows, Surrogate, Trends
from parbo.search.gp.settings import KernelLike

_GROWTH = 0.2  # of the data, before the region is drawn again
_MOST_BETWEEN_DRAWS = 30  # results, so that it keeps up with a search that moves along a valley

# The box holds the better results. Fewer would close it round a local optimum.
_SHARE_IN_BOX = 0.45
_MOST_IN_BOX = 128  # as many as a fit uses
_BOX_MARGIN = 0.05  # of its width

# A covariance takes several points per parameter to estimate, and they must be the better ones.
_FEWEST_TO_TURN = 100
_FEWEST_TO_TURN_PER_COLUMN = 10
_SHAPING_PER_COLUMN = 6
_FEWEST_SHAPING = 30
_MOST_NEAREST = 110  # results in a turned region, which leaves a fit room for those that follow
_ALWAYS_INSIDE = 5  # the best results, which may have run far ahead of the others
_TURNED_MARGIN = 0.25  # wide, or the search could not run on along a valley
_LEAST_EIGENVALUE = 1e-10  # of a correlation matrix; smaller ones are rounding errors

# The share of the variance that the turned GP fails to predict. Smooth objectives leave 0.01 to
# 0.06, and rugged or noisy ones 0.2 and more.
_ROUGH = 0.12


class Region:
    """A part of the space that follows the better results, and the surrogate of what lies in it.

    It `is_turned` once there are enough results, unless it `is_rough`: on a rugged or noisy
    objective a turned region would close in on a ripple, so it stays a box, and the `cloud` helps.
    """

    def __init__(self, layout: Layout, kernel: KernelLike) -> None:
        self.layout = self._whole = layout
        self.is_turned = self.is_rough = False
        self.spread = np.zeros(layout.columns)  # the deviations of the better results
        self.cloud = Cloud(layout)
        self._kernel = kernel
        self._unexplained: float | None = None  # a running mean over the draws
        self._drawn = 0  # results when the region was drawn
        self._seen = 0  # results at the last update
        self._rows: Rows  # those that lie in it

    def update(self, data: Observations, trends: Trends | None = None) -> FittedGP:
        """As `Surrogate.update`."""
        count = len(data.losses)
        is_due = count - self._drawn >= min(_GROWTH * self._drawn, _MOST_BETWEEN_DRAWS)
        # With pruning, its best rows may be running trials, and all of those may have failed.
        if is_due or not data.eligible[self._rows].any():
            self._drawn = self._seen = count
            self._draw(data)
        entered = self._seen + np.flatnonzero(self.layout.contains(data.points[self._seen :]))
        self._rows, self._seen = np.concatenate([self._rows, entered]), count
        return self._surrogate.update(data.take(self._rows), trends)

    def _draw(self, data: Observations) -> None:
        whole, points = self._whole, data.points
        ranked = np.flatnonzero(data.eligible)[np.argsort(data.losses[data.eligible])]
        fewest = max(_FEWEST_TO_TURN, _FEWEST_TO_TURN_PER_COLUMN * whole.columns)
        if len(ranked) < fewest or not len(whole.ordered):
            self.is_turned = self.is_rough = False
            self._draw_box(points, ranked)
            return
        self.cloud.follow(points[ranked])
        self._draw_turned(points, ranked)
        gp = self._surrogate.update(data.take(self._rows))
        unexplained = float(np.mean(gp.posterior.left_out_errors() ** 2))
        before = unexplained if self._unexplained is None else self._unexplained
        self._unexplained = (before + unexplained) / 2
        self.is_rough = self._unexplained > _ROUGH
        self.is_turned = not self.is_rough
        if self.is_rough:
            self._draw_box(points, ranked)

    def _draw_box(self, points: Array, ranked: Rows) -> None:
        whole = self._whole
        count = max(whole.columns + 5, min(int(_SHARE_IN_BOX * len(ranked)), _MOST_IN_BOX))
        low, high = _bounds(whole, points[ranked[:count]], _BOX_MARGIN)
        box = whole.within(np.maximum(low, 0.0), np.minimum(high, 1.0))
        self._settle(box, np.flatnonzero(box.contains(points)))

    def _draw_turned(self, points: Array, ranked: Rows) -> None:
        whole = self._whole
        best = points[ranked[: max(_SHAPING_PER_COLUMN * whole.columns, _FEWEST_SHAPING)]]
        centre, self.spread, turn = _shape(whole, best)
        turned = turn.apply(points)
        offsets = ((turned - centre) / self.spread)[:, whole.ordered]
        nearest = np.argsort((offsets**2).sum(axis=1))[: min(2 * len(best), _MOST_NEAREST)]
        rows = np.union1d(nearest, ranked[:_ALWAYS_INSIDE])
        self._settle(whole.within(*_bounds(whole, turned[rows], _TURNED_MARGIN), turn), rows)

    def _settle(self, layout: Layout, rows: Rows) -> None:
        self.layout, self._rows = layout, rows
        self._surrogate = Surrogate(layout, self._kernel, is_focused=True)


def _bounds(layout: Layout, points: Array, margin: float) -> tuple[Array, Array]:
    """The corners of a box round the points, with a cell to spare. It holds every choice."""
    spare = margin * np.ptp(points, axis=0) + layout.cell + 1e-9
    low = np.where(layout.is_choice, 0.0, points.min(axis=0) - spare)
    return low, np.where(layout.is_choice, 1.0, points.max(axis=0) + spare)


def _shape(layout: Layout, best: Array) -> tuple[Array, Array, Turn]:
    """The centre and deviations of `best`, and the turn that leaves its columns uncorrelated.

    With deviations D and correlations R the turn is D⁻¹·R^(−1/2)·D. Of all such turns it moves the
    axes least, so the GP can still tell which parameters matter.
    """
    centre = weighted_centre(best)
    offsets = best - centre
    covariance = offsets.T @ offsets / len(best) + np.diag(least_deviations(layout) ** 2)
    deviations = np.sqrt(covariance.diagonal())
    ordered = np.ix_(layout.ordered, layout.ordered)
    values, vectors = np.linalg.eigh((covariance / np.outer(deviations, deviations))[ordered])

    def scaled_power(exponent: float) -> Array:
        power = np.eye(layout.columns)
        power[ordered] = vectors * np.maximum(values, _LEAST_EIGENVALUE) ** exponent @ vectors.T
        return power * (deviations / deviations[:, None])

    origin = np.where(layout.is_choice, 0.0, centre)
    return centre, deviations, Turn(origin, scaled_power(-0.5), scaled_power(0.5))
