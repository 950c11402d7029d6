"""The output warp: losses to values of mean 0 and variance 1 that a GP can describe.

With t = (loss − best) / (median − best), a warp is ln(1 + t / offset), and straight below the best.
A small offset widens the differences among good results, which terrible ones would otherwise hide.
"""

from __future__ import annotations

import numpy as np

from parbo.search.gp.layout import Array
from parbo.search.gp.posterior import Factor

STRAIGHT = 300.0  # an offset that bends only outliers

# The offsets to choose from. Each has a bonus, in log evidence per result, for a model in which
# only the best results matter.
OFFSETS = {1e9: 0.0, STRAIGHT: 0.0, 3.0: 0.06, 1.0: 0.14, 0.3: 0.21, 0.1: 0.25, 0.03: 0.25}


class Warp:
    """Fitted to some losses, whose warped form is `values`."""

    def __init__(self, losses: Array, offset: float) -> None:
        self._offset = offset
        halves = np.sort(losses / 2)  # whose differences cannot overflow
        self._best = halves[0]
        # From the best to the median, or to the next loss above it if half are tied.
        gaps = halves[(len(halves) - 1) // 2 :] - self._best
        self._spread = gaps[np.argmax(gaps > 0)] or 1.0
        bent = self._bend(losses)
        self._mean, self._deviation = bent.mean(), bent.std() or 1.0
        self.values: Array = (bent - self._mean) / self._deviation

    def _bend(self, losses: Array) -> Array:
        with np.errstate(over="ignore"):
            t = np.clip((losses / 2 - self._best) / self._spread, -1e100, 1e300) / self._offset
        bent: Array = np.minimum(t, 0) + np.log1p(np.maximum(t, 0))
        return bent

    def apply(self, losses: Array) -> Array:
        values = (self._bend(losses) - self._mean) / self._deviation
        return np.where(np.isinf(losses), losses, values)

    def undo(self, values: Array) -> Array:
        bent = values * self._deviation + self._mean
        with np.errstate(over="ignore"):
            t = self._offset * (np.minimum(bent, 0) + np.expm1(np.maximum(bent, 0)))
            losses: Array = 2 * (t * self._spread + self._best)
        return losses

    def log_stretch(self, values: Array) -> Array:
        """The log of the units of t in one unit of value."""
        bent: Array = values * self._deviation + self._mean
        return np.maximum(bent, 0) + float(np.log(self._offset * self._deviation))

    def slope_at_best(self) -> float:
        """Units of value for one unit of loss."""
        return float(1 / (2 * self._spread * self._offset * self._deviation))


def best_offset(losses: Array, factor: Factor, is_focused: bool) -> float:
    """The warp under which the losses are likeliest, whatever the GP's overall variance."""

    def evidence(offset: float) -> float:
        warp = Warp(losses, offset)
        whitened = factor.inverse @ (warp.values - factor.constant(warp.values))
        fit = -warp.log_stretch(warp.values).mean() - np.log(whitened @ whitened + 1e-12) / 2
        return float(fit + is_focused * OFFSETS[offset])

    return max(OFFSETS, key=evidence)
