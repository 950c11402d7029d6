"""Keeps a GP up to date as results arrive: extends it with each, and refits on a schedule."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parbo.search.gp.covariance import WithTrends
from parbo.search.gp.fit import Hyperparameters
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.layout import Mask as Mask
from parbo.search.gp.posterior import Factor, Posterior
from parbo.search.gp.settings import KernelLike
from parbo.search.gp.warp import STRAIGHT, Warp, best_offset

logger = logging.getLogger("parbo")

Rows = NDArray[np.intp]
Trends = Callable[[Array], Array]  # from points to columns, of which the GP learns a weighted sum

FIT_POINTS = 128  # a fit's time is cubic in them
_MODEL_POINTS = 192  # a prediction's time is quadratic in them
# A fit costs as much as several proposals, so it waits until the data have grown by this share.
_REFIT_GROWTH = 0.08
_MOST_BETWEEN_REFITS = 100  # each result in between adds a row, which slows every prediction
_FIT_STEPS = 8  # evaluations of the likelihood; the next fit goes on from there
_ALWAYS_HELD = 3  # the lowest losses, which may be a discovery; too few to bias the GP
_MOST_TO_PREDICT = 4_000  # points at once, which bounds the memory


@dataclass(frozen=True)
class FittedGP:
    """A GP conditioned on the results so far. Its values are warped losses."""

    posterior: Posterior
    warp: Warp
    noise: float  # a variance
    length_scales: Array  # per parameter
    leaders: Array  # the eligible points, best first by the model's estimate
    best: float  # its estimate at the first


def evenly_spaced(count: int, most: int) -> Rows:
    """All of `count` rows, or `most` of them from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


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
        self,
        layout: Layout,
        kernel: KernelLike,
        *,
        is_focused: bool = False,
        theta: Array | None = None,
    ) -> None:
        """A focused model gives up accuracy among poor results for detail among good ones.

        `theta` replaces the mean of a built-in kernel's prior.
        """
        self.hyperparameters = Hyperparameters(layout, kernel, theta)
        self._layout, self._is_focused = layout, is_focused
        self.failed_fits = 0
        self._offset = STRAIGHT
        self._fitted = 0  # results at the last fit
        self._seen = 0  # results at the last update
        self._rows: Rows  # those that the GP holds
        self._factor: Factor

    def update(
        self, points: Array, losses: Array, eligible: Mask, trends: Trends | None = None
    ) -> FittedGP:
        """`points` are those of the last call, with any new rows at the end.

        Only the `eligible` rows can lead, and they are the last to be left out. Other `trends`
        than before take effect at the next fit.
        """
        count = len(losses)
        if count - self._fitted >= min(_REFIT_GROWTH * self._fitted, _MOST_BETWEEN_REFITS):
            estimates = self._estimates(points, losses, eligible, trends)
            self._refit(points, losses, representatives(estimates, eligible, FIT_POINTS), trends)
            self._hold(points, representatives(estimates, eligible, _MODEL_POINTS), trends)
        else:
            self._rows = np.concatenate([self._rows, np.arange(self._seen, count)])
            self._factor = self._factor.extended(points[self._seen :], self.hyperparameters.noise)
        self._seen = count

        noise, (warp, posterior) = self.hyperparameters.noise, self._condition(losses)
        means = warp.values - noise * posterior.weights  # y − noise·K⁻¹(y − c), at the data
        order = np.argsort(means)
        order = order[eligible[self._rows[order]]]
        scales = self._factor.covariance.length_scales * self._layout.width
        best = means[order[0]] if len(order) else means.max()
        return FittedGP(posterior, warp, noise, scales, points[self._rows[order]], best)

    def _condition(self, losses: Array) -> tuple[Warp, Posterior]:
        warp = Warp(losses[self._rows], self._offset)
        return warp, Posterior(self._factor, warp.values, self._factor.constant(warp.values))

    def _estimates(
        self, points: Array, losses: Array, eligible: Mask, trends: Trends | None
    ) -> Array:
        """How good each row is by the other rows' word, for choosing those to hold.

        Its own loss would not do. Under noise the lowest are the luckiest, and a GP of those has
        too low a mean and too little noise. A row that was left out before stays out.
        """
        if len(losses) <= FIT_POINTS:
            return losses
        if not self._fitted:
            rows = evenly_spaced(len(losses), FIT_POINTS)
            self._refit(points, losses, rows, trends)
            self._hold(points, rows, trends)
        _, posterior = self._condition(losses)
        estimates = np.full(len(losses), np.inf)
        for start in range(self._seen, len(losses), _MOST_TO_PREDICT):
            new = slice(start, start + _MOST_TO_PREDICT)
            estimates[new] = posterior.mean(points[new])
        estimates[self._rows] = posterior.values - posterior.left_out_errors()
        estimates[np.lexsort((losses, ~eligible))[:_ALWAYS_HELD]] = -np.inf
        return estimates

    def _hold(self, points: Array, rows: Rows, trends: Trends | None) -> None:
        self._rows, self._factor = rows, self._factorise(points[rows], trends)

    def _factorise(self, points: Array, trends: Trends | None) -> Factor:
        covariance, noise = self.hyperparameters.covariance(), self.hyperparameters.noise
        if trends is None:
            return Factor.of(covariance, points, noise, self._layout.zoom)
        centre = trends(points).mean(axis=0)

        def view(points: Array) -> Array:
            return np.hstack([self._layout.zoom(points), trends(points) - centre])

        return Factor.of(WithTrends(covariance, len(centre)), points, noise, view)

    def _refit(self, points: Array, losses: Array, rows: Rows, trends: Trends | None) -> None:
        is_warm = len(losses) < 2 * self._fitted or len(losses) < 10
        self._fitted, points, losses = len(losses), points[rows], losses[rows]
        zoomed, shapes = self._layout.zoom(points), None if trends is None else trends(points)
        # Far from the last fit, as after a resume, the warp and the kernel take turns to settle.
        cold_rounds = 2 if self._is_focused else 4
        try:
            for _ in range(1 if is_warm else cold_rounds):
                self._offset = best_offset(
                    losses, self._factorise(points, trends), self._is_focused
                )
                values = Warp(losses, self._offset).values
                self.hyperparameters.fit(zoomed, values, _FIT_STEPS, shapes)
        except np.linalg.LinAlgError as error:
            self.failed_fits += 1
            logger.warning(
                "fit %d of the model failed (%s); it keeps its last hyperparameters",
                self.failed_fits,
                error,
            )
