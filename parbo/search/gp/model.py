"""Keeps a GP up to date as results arrive: extends it with each, and refits on a schedule."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from parbo.search.gp.covariance import WithTrends
from parbo.search.gp.fit import Hyperparameters
from parbo.search.gp.layout import Array, Layout, Mask
from parbo.search.gp.posterior import Factor, Posterior
from parbo.search.gp.settings import KernelLike
from parbo.search.gp.warp import STRAIGHT, Warp, best_offset

logger = logging.getLogger("parbo")

Rows = NDArray[np.intp]
Trends = Callable[[Array], Array]  # from points to columns, of which the GP learns a weighted sum

FIT_POINTS = 128  # a fit's time is cubic in them
_MODEL_POINTS = 192  # a prediction's time is quadratic in them
# A fit costs as much as several proposals, so it waits until the data have grown by this share.
_REFIT_GROWTH = 0.1
_MOST_BETWEEN_REFITS = 100  # each result in between adds a row, which slows every prediction
_FIT_STEPS = 8  # evaluations of the likelihood; the next fit goes on from there
_ALWAYS_HELD = 3  # the lowest losses, which may be a discovery; too few to bias the GP
_MOST_OWN_DEVIATION = 30.0  # such a row counts for nothing; more would harm the precision
_MOST_TO_PREDICT = 4_000  # points at once, which bounds the memory


class Observations(NamedTuple):
    """What a surrogate learns from."""

    points: Array
    losses: Array
    eligible: Mask  # the rows that can lead, which are also the last to be left out
    errors: Array | None = None  # a standard deviation for each loss, if some are only estimates

    def take(self, rows: Rows) -> Observations:
        errors = None if self.errors is None else self.errors[rows]
        return Observations(self.points[rows], self.losses[rows], self.eligible[rows], errors)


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
        self._trends: Trends | None = None
        self._rows: Rows  # those that the GP holds
        self._factor: Factor

    def update(self, data: Observations, trends: Trends | None = None) -> FittedGP:
        """The points are those of the last call, with any new rows at the end.

        Other `trends` than before take effect at the next fit.
        """
        count = len(data.losses)
        if count - self._fitted >= min(_REFIT_GROWTH * self._fitted, _MOST_BETWEEN_REFITS):
            self._trends = trends
            estimates = self._estimates(data)
            self._refit(data, representatives(estimates, data.eligible, FIT_POINTS))
            self._hold(data, representatives(estimates, data.eligible, _MODEL_POINTS))
        elif data.errors is not None:  # those of old rows may have changed
            self._hold(data, np.concatenate([self._rows, np.arange(self._seen, count)]))
        else:
            self._rows = np.concatenate([self._rows, np.arange(self._seen, count)])
            new = data.points[self._seen :]
            self._factor = self._factor.extended(new, self.hyperparameters.noise)
        self._seen = count

        held, noise = data.take(self._rows), self.hyperparameters.noise
        warp, posterior = self._condition(held.losses)
        # At the data, the posterior's mean is y − noise·K⁻¹(y − c).
        means = warp.values - (noise + self._own_noise(held)) * posterior.weights
        order = np.argsort(means)
        order = order[held.eligible[order]]
        scales = self._factor.covariance.length_scales * self._layout.width
        best = means[order[0]] if len(order) else means.max()
        return FittedGP(posterior, warp, noise, scales, held.points[order], best)

    def _condition(self, losses: Array) -> tuple[Warp, Posterior]:
        warp = Warp(losses, self._offset)
        return warp, Posterior(self._factor, warp.values, self._factor.constant(warp.values))

    def _own_noise(self, data: Observations) -> Array:
        """The variance that each row's error adds, in warped units."""
        if data.errors is None:
            return np.zeros(len(data.losses))
        warp = Warp(data.losses, self._offset)
        widths = warp.apply(data.losses + data.errors) - warp.apply(data.losses - data.errors)
        return np.minimum(widths / 2, _MOST_OWN_DEVIATION) ** 2

    def _estimates(self, data: Observations) -> Array:
        """How good the other rows say that each row is, for choosing those to hold.

        Its own loss would not do. Under noise the lowest are the luckiest, and a GP of those has
        too low a mean and too little noise. A row that was left out before stays out.
        """
        count = len(data.losses)
        if count <= FIT_POINTS:
            return data.losses
        if not self._fitted:
            rows = evenly_spaced(count, FIT_POINTS)
            self._refit(data, rows)
            self._hold(data, rows)
        _, posterior = self._condition(data.losses[self._rows])
        estimates = np.full(count, np.inf)
        for start in range(self._seen, count, _MOST_TO_PREDICT):
            new = slice(start, start + _MOST_TO_PREDICT)
            estimates[new] = posterior.mean(data.points[new])
        estimates[self._rows] = posterior.values - posterior.left_out_errors()
        estimates[np.lexsort((data.losses, ~data.eligible))[:_ALWAYS_HELD]] = -np.inf
        return estimates

    def _hold(self, data: Observations, rows: Rows) -> None:
        self._rows, self._factor = rows, self._factorise(data.take(rows))

    def _factorise(self, data: Observations) -> Factor:
        covariance, trends = self.hyperparameters.covariance(), self._trends
        noise = self.hyperparameters.noise + self._own_noise(data)
        if trends is None:
            return Factor.of(covariance, data.points, noise, self._layout.zoom)
        centre = trends(data.points).mean(axis=0)

        def view(points: Array) -> Array:
            return np.hstack([self._layout.zoom(points), trends(points) - centre])

        return Factor.of(WithTrends(covariance, len(centre)), data.points, noise, view)

    def _known_covariance(self, data: Observations) -> Array:
        """The part of the rows' covariance that has no hyperparameter: own noise, and trends."""
        known = np.diag(self._own_noise(data))
        if self._trends is not None:
            shapes = self._trends(data.points)
            centred = shapes - shapes.mean(axis=0)
            known += centred @ centred.T
        return known

    def _refit(self, data: Observations, rows: Rows) -> None:
        count = len(data.losses)
        is_warm = count < 2 * self._fitted or count < 10
        self._fitted, data = count, data.take(rows)
        zoomed = self._layout.zoom(data.points)
        # Far from the last fit, as after a resume, the warp and the kernel take turns to settle.
        cold_rounds = 2 if self._is_focused else 4
        try:
            for _ in range(1 if is_warm else cold_rounds):
                self._offset = best_offset(data.losses, self._factorise(data), self._is_focused)
                values = Warp(data.losses, self._offset).values
                self.hyperparameters.fit(zoomed, values, _FIT_STEPS, self._known_covariance(data))
        except np.linalg.LinAlgError as error:
            self.failed_fits += 1
            logger.warning(
                "fit %d of the model failed (%s); it keeps its last hyperparameters",
                self.failed_fits,
                error,
            )
