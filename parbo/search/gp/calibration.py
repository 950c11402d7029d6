"""Draws of a GP's hyperparameters and warp from their posterior.

The search takes the likeliest ones, which is quick and good enough to choose a point. An interval
must also allow for how little a few noisy results say about them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from parbo.search.gp.chain import Chain, Cost
from parbo.search.gp.covariance import Covariance, Prior
from parbo.search.gp.details import LOG_NOISE_PRIOR, DetailedFamily
from parbo.search.gp.fit import Hyperparameters
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.settings import KernelLike
from parbo.search.gp.warp import STRAIGHT, Warp

# The warps to choose from, with −ln of their prior weights. Noise mostly adds to a loss as it is.
_OFFSETS = {STRAIGHT: 0.0, 3.0: 2.0, 0.5: 2.0, 0.05: 2.0}
_REACH = 15.0  # from the prior's mean; further out, an exponential may overflow
_RESTARTS = 2  # descents from random starts: noise and fine detail can explain the same results
_MOST_TO_RESTART = 20  # parameters; with more, a second chain takes too long to set up
_RESTART_SPREAD = 0.7  # of the prior's deviations
_RIVAL = 6.0  # a mode whose cost is within this of the best gets a chain; a mode's width is unknown
_COLD_STEPS, _WARM_STEPS = 30, 12  # evaluations of the cost in a descent
_MOVES_PER_DRAW = 2
_TYPICAL = 10  # results; among more, a search's crowd around its best would make any warp severe


class Draw(NamedTuple):
    """One plausible account of the results."""

    covariance: Covariance
    noise: float  # a variance
    warp: Warp


class _Mode(NamedTuple):
    cost: float
    offset: float
    vector: Array


class _Broad(Hyperparameters):
    """With the detailed covariance in place of a built-in one, and a broad prior on the noise."""

    def __init__(self, layout: Layout, kernel: KernelLike) -> None:
        super().__init__(layout, kernel)
        if isinstance(kernel, str):
            self._family = DetailedFamily(layout, kernel)  # type: ignore[assignment]
        self.prior = self._prior = Prior(*map(np.append, self._family.prior, LOG_NOISE_PRIOR))


class Calibration:
    """The posterior of the hyperparameters and the warp, given some results."""

    def __init__(self, layout: Layout, kernel: KernelLike, points: Array, losses: Array) -> None:
        """The first results must come from all over the space, since they set the warps' scale."""
        self._layout, self._kernel, self._points, self._losses = layout, kernel, points, losses
        self._model = _Broad(layout, kernel)
        typical = np.append(losses[:_TYPICAL], [losses.min(), losses.max()])
        self._warps = {offset: Warp(typical, offset) for offset in _OFFSETS}
        self._rng = np.random.default_rng(0)

    def draws(self, count: int) -> list[Draw]:
        """At least `count`, shared evenly among the posterior's main modes."""
        modes = self._modes()
        each = math.ceil(count / len(modes))
        return [draw for mode in modes for draw in self._walk(mode, each)]

    def _modes(self) -> list[_Mode]:
        prior = self._model.prior
        by_warp = [self._descend(STRAIGHT, prior.mean, _COLD_STEPS)]
        for offset in list(_OFFSETS)[1:]:
            by_warp.append(self._descend(offset, by_warp[-1].vector, _WARM_STEPS))
        best = min(by_warp, key=lambda mode: mode.cost)
        restarts = _RESTARTS if self._layout.columns <= _MOST_TO_RESTART else 0
        jumps = _RESTART_SPREAD * self._rng.standard_normal((restarts, len(prior.mean)))
        starts = [best.vector, *(prior.mean + prior.deviation * jumps)]
        modes = [self._descend(best.offset, start, _COLD_STEPS) for start in starts]
        modes.sort(key=lambda mode: mode.cost)
        return [mode for mode in modes if mode.cost <= modes[0].cost + _RIVAL]

    def _descend(self, offset: float, start: Array, steps: int) -> _Mode:
        centre = self._model.prior.mean
        found = minimize(
            self._cost_under(offset),
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([centre - _REACH + 1, centre + _REACH - 1]),
            options={"maxfun": steps, "ftol": 1e-4},
        )
        return _Mode(found.fun, offset, found.x)

    def _walk(self, mode: _Mode, count: int) -> Iterator[Draw]:
        offset = mode.offset
        chain = Chain(self._cost_under(offset), mode.vector, self._model.prior.deviation, self._rng)
        for _ in range(count):
            for _ in range(_MOVES_PER_DRAW):
                chain.move()
                other = self._rng.choice([other for other in _OFFSETS if other != offset])
                if chain.switches_to(self._cost_under(other)):
                    offset = other
            fixed = _Broad(self._layout, self._kernel)  # a user's kernel holds its own parameters
            fixed.vector = chain.vector
            yield Draw(fixed.covariance(), fixed.noise, self._warps[offset])

    def _cost_under(self, offset: float) -> Cost:
        """−ln p(losses, vector, warp). The warp's stretch turns a density of values into that."""
        warp = self._warps[offset]
        values = warp.apply(self._losses)
        of_warp = _OFFSETS[offset] + warp.log_stretch(values).sum()

        def cost(vector: Array) -> tuple[float, Array]:
            if np.abs(vector - self._model.prior.mean).max() > _REACH:
                return math.inf, np.zeros_like(vector)
            try:
                value, gradient = self._model.cost(vector, self._points, values)
            except np.linalg.LinAlgError:  # the matrix is singular out here, so turn back
                return math.inf, np.zeros_like(vector)
            return value + of_warp, gradient

        return cost
