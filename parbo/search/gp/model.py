"""Keeps a GP up to date as results arrive: extends it with each, and refits on a schedule."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parbo.search.gp.fit import Hyperparameters
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.posterior import Factor, Posterior
from parbo.search.gp.settings import KernelLike
from parbo.search.gp.warp import STRAIGHT, Warp, best_offset

logger = logging.getLogger("parbo")

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

# A fit costs as much as several proposals, so it waits until the data have grown by this share.
_REFIT_GROWTH = 0.08
_MOST_BETWEEN_REFITS = 100  # each result in between adds a row, which slows every prediction
_FIT_POINTS = 128  # a fit's time is cubic in them
_FIT_STEPS = 8  # evaluations of the likelihood; the next fit goes on from there
_MODEL_POINTS = 192  # a prediction's time is quadratic in them


@dataclass(frozen=True)
class FittedGP:
    """A GP conditioned on the results so far. Its values are warped losses."""

    posterior: Posterior
    warp: Warp
    noise: float  # a variance
    length_scales: Array  # per parameter
    leaders: Array  # the eligible points, best first by the model's estimate
    best: float  # its estimate at the first


def representatives(losses: Array, eligible: Mask, most: int) -> Rows:
    """The best half, the latest quarter, and a spread of the others: where to go, and where not."""
    if len(losses) <= most:
        return np.arange(len(losses))
    chosen = np.zeros(len(losses), dtype=bool)
    chosen[np.lexsort((losses, ~eligible))[: most // 2]] = True
    chosen[np.flatnonzero(~chosen)[-(most // 4) :]] = True
    others = np.flatnonzero(~chosen)
    # Denser among the early trials, which cover the space; later ones crowd around the best.
    count = most - int(chosen.sum())
    extra = (len(others) - count) * np.linspace(0, 1, count) ** 2
    chosen[others[np.arange(count) + extra.astype(int)]] = True
    return np.flatnonzero(chosen)


class Surrogate:
    """The GP of one metric, through a whole study. Each `update` gives a `FittedGP`."""

    def __init__(
        self, layout: Layout, kernel: KernelLike, has_steps: bool = False, is_focused: bool = False
    ) -> None:
        """A focused model gives up accuracy among poor results for detail among good ones."""
        self.hyperparameters = Hyperparameters(layout.with_steps() if has_steps else layout, kernel)
        self._layout, self._has_steps, self._is_focused = layout, has_steps, is_focused
        self.failed_fits = 0
        self._offset = STRAIGHT
        self._fitted = 0  # results at the last fit
        self._seen = 0
        self._rows: Rows
        self._factor: Factor

    def update(self, points: Array, losses: Array, eligible: Mask) -> FittedGP:
        """`points` and `losses` are those of the last call, with any new rows at the end.

        Only the `eligible` rows can lead, and they are the last to be left out.
        """
        noise, count = self.hyperparameters.noise, len(losses)
        if count - self._fitted >= min(_REFIT_GROWTH * self._fitted, _MOST_BETWEEN_REFITS):
            self._refit(points, losses, eligible)
            noise = self.hyperparameters.noise
            self._rows = representatives(losses, eligible, _MODEL_POINTS)
            self._factor = Factor.of(
                self.hyperparameters.covariance(), points[self._rows], noise, self._view
            )
        else:
            self._rows = np.concatenate([self._rows, np.arange(self._seen, count)])
            self._factor = self._factor.extended(points[self._seen :], noise)
        self._seen = count

        warp = Warp(losses[self._rows], self._offset)
        posterior = Posterior(self._factor, warp.values, self._factor.constant(warp.values))
        # The posterior mean at the data is y − noise·K⁻¹(y − c).
        estimates = warp.values - noise * posterior.weights
        order = np.argsort(estimates)
        order = order[eligible[self._rows[order]]]
        leaders = points[self._rows[order], : self._layout.columns]
        scales = self._factor.covariance.length_scales[: self._layout.columns] * self._layout.width
        best = estimates[order[0]] if len(order) else estimates.max()
        return FittedGP(posterior, warp, noise, scales, leaders, best)

    def _view(self, points: Array) -> Array:
        """The points as the kernel sees them. One with no column of steps is at the last step."""
        zoomed = self._layout.zoom(points[:, : self._layout.columns])
        if not self._has_steps:
            return zoomed
        has_column = points.shape[1] > self._layout.columns
        return np.column_stack([zoomed, points[:, -1] if has_column else np.ones(len(points))])

    def _refit(self, points: Array, losses: Array, eligible: Mask) -> None:
        rows, current = representatives(losses, eligible, _FIT_POINTS), self.hyperparameters
        is_warm = len(losses) < 2 * self._fitted or len(losses) < 10
        self._fitted, points, losses = len(losses), self._view(points[rows]), losses[rows]
        # Far from the last fit, as after a resume, the warp and the kernel take turns to settle.
        cold_rounds = 2 if self._is_focused else 4
        try:
            for _ in range(1 if is_warm else cold_rounds):
                factor = Factor.of(current.covariance(), points, current.noise)
                self._offset = best_offset(losses, factor, self._is_focused)
                current.fit(points, Warp(losses, self._offset).values, _FIT_STEPS)
        except np.linalg.LinAlgError as error:
            self.failed_fits += 1
            logger.warning(
                "fit %d of the model failed (%s); it keeps its last hyperparameters",
                self.failed_fits,
                error,
            )
