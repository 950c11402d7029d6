"""The output warp: losses to values of mean 0 and variance 1 that a GP can describe.

With t = (loss − best) / (median − best), the family is t itself and ln(t + offset). A logarithm
widens the differences among good results, which a few terrible ones would otherwise hide.
"""

from __future__ import annotations

import numpy as np

from parbo.bayes.layout import Array
from parbo.bayes.posterior import Factor

OFFSETS = (None, 3.0, 1.0, 0.3, 0.1, 0.03)

# Beyond this t only the logarithm of the excess counts, so a penalty of 1e30 hides nothing.
_OUTLIER = 100.0


class Warp:
    """Below the best it goes on straight, so that any loss has a value."""

    def __init__(self, losses: Array, offset: float | None) -> None:
        halves = np.sort(losses / 2)  # whose differences cannot overflow
        self._best = halves[0]
        gaps = halves[(len(halves) - 1) // 2 :] - self._best
        self._spread = gaps[np.argmax(gaps > 0)] or 1.0
        # Straight up to the knee, and from there a logarithm on this scale.
        self._knee, self._scale = (_OUTLIER, _OUTLIER) if offset is None else (0.0, offset)
        bent = self._bend(losses)
        self._mean, self._deviation = bent.mean(), bent.std() or 1.0
        self.values: Array = (bent - self._mean) / self._deviation

    def _bend(self, losses: Array) -> Array:
        with np.errstate(over="ignore"):
            t = np.clip((losses / 2 - self._best) / self._spread, -1e100, 1e300)
        excess = np.log1p(np.maximum(t - self._knee, 0) / self._scale)
        bent: Array = np.minimum(t, self._knee) + self._scale * excess
        return bent

    def _excess(self, values: Array) -> Array:
        bent: Array = values * self._deviation + self._mean
        return np.maximum(bent - self._knee, 0) / self._scale

    def apply(self, losses: Array) -> Array:
        values = (self._bend(losses) - self._mean) / self._deviation
        return np.where(np.isinf(losses), losses, values)

    def undo(self, values: Array) -> Array:
        straight = np.minimum(values * self._deviation + self._mean, self._knee)
        with np.errstate(over="ignore"):
            t = straight + self._scale * np.expm1(self._excess(values))
            losses: Array = 2 * (t * self._spread + self._best)
        return losses

    def log_stretch(self, values: Array) -> Array:
        """The log of the units of t in one unit of value."""
        stretch: Array = self._excess(values) + np.log(self._deviation)
        return stretch

    def slope_at_best(self) -> float:
        """Units of value for one unit of loss."""
        return float(1 / (2 * self._spread * self._deviation))


def best_offset(losses: Array, factor: Factor) -> float | None:
    """The warp under which the losses are likeliest, whatever the GP's overall variance."""

    def evidence(offset: float | None) -> float:
        warp = Warp(losses, offset)
        whitened = factor.inverse @ (warp.values - factor.constant(warp.values))
        stretch = warp.log_stretch(warp.values).sum()
        return float(-stretch - len(losses) / 2 * np.log(whitened @ whitened + 1e-12))

    return max(OFFSETS, key=evidence)
