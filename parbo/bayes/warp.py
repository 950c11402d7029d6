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
    def __init__(self, losses: Array, offset: float | None) -> None:
        self._offset = offset
        halves = np.sort(losses / 2)  # whose differences cannot overflow
        self._best = halves[0]
        middle = halves[(len(halves) - 1) // 2 :]
        self._spread = next((gap for gap in middle - self._best if gap > 0), 1.0)
        with np.errstate(over="ignore"):
            t = np.minimum((losses / 2 - self._best) / self._spread, 1e300)
        excess = np.log1p(np.maximum(t - _OUTLIER, 0) / _OUTLIER) if offset is None else 0 * t
        bent = np.minimum(t, _OUTLIER) + _OUTLIER * excess if offset is None else np.log(t + offset)
        self._mean, self._deviation = bent.mean(), bent.std() or 1.0
        self.values: Array = (bent - self._mean) / self._deviation
        slopes = excess if offset is None else bent
        self.log_jacobian = float(-slopes.sum() - len(t) * np.log(self._deviation))

    def undo(self, values: Array) -> Array:
        t = values * self._deviation + self._mean
        with np.errstate(over="ignore"):
            if self._offset is None:
                t = np.minimum(t, _OUTLIER) + _OUTLIER * np.expm1(np.maximum(t / _OUTLIER - 1, 0))
            else:
                t = np.exp(t) - self._offset
            losses: Array = 2 * (t * self._spread + self._best)
        return losses

    def slope_at_best(self) -> float:
        """Units of value for one unit of loss."""
        return float(1 / (2 * self._spread * self._deviation * (self._offset or 1.0)))


def best_offset(losses: Array, factor: Factor) -> float | None:
    """The warp under which the losses are likeliest, whatever the GP's overall variance."""

    def evidence(offset: float | None) -> float:
        warp = Warp(losses, offset)
        whitened = factor.inverse @ (warp.values - factor.constant(warp.values))
        return float(warp.log_jacobian - len(losses) / 2 * np.log(whitened @ whitened + 1e-12))

    return max(OFFSETS, key=evidence)
