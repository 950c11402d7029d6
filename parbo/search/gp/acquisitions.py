"""Acquisitions as log scores, to which penalties can be added. Lower values are better.

μ and σ are the posterior's, b is the best so far, and z = (b − μ)/σ.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import erfcx, log_ndtr

from parbo.search.gp.layout import Array
from parbo.search.gp.settings import Acquisition

DEFAULT_BETA = 2.0  # the usual choice: about a 95% bound

# A GP fitted to few points is too sure of itself, above all on rugged objectives.
_DEVIATION_INFLATION = 1.35
# For the scores that are linear in the values: a penalty of 1 weighs as 1/8 of their deviation.
_SHARPNESS = 8.0


def log_expected_improvement(mean: Array, deviation: Array, best: float | Array) -> Array:
    """ln σ + ln(φ(z) + z·Φ(z)), stable for any z (Ament et al. 2023)."""
    z = (best - mean) / deviation
    # φ(z) + z·Φ(z) = φ(z)·(1 + z·√(π/2)·erfcx(−z/√2))
    near = np.clip(z, -100.0, 8.0)
    log_h = np.log1p(near * math.sqrt(math.pi / 2) * erfcx(near / -math.sqrt(2)))
    if (far := z < -100).any():  # the sum above cancels there, so use its series in 1/z²
        inverse = z[far] ** -2.0
        log_h[far] = np.log(inverse * (1 - inverse * (3 - inverse * (15 - 105 * inverse))))
    log_h -= (z * z + math.log(2 * math.pi)) / 2
    if (certain := z > 8).any():  # Φ(z) = 1 and φ(z) = 0, to a float's precision
        log_h[certain] = np.log(z[certain])
    score: Array = np.log(deviation) + log_h
    return score


def log_score(acquisition: Acquisition, mean: Array, deviation: Array, best: float) -> Array:
    """The chosen acquisition at each candidate. Higher is more worth a trial."""
    match acquisition.name:
        case "ei":
            return log_expected_improvement(mean, _DEVIATION_INFLATION * deviation, best)
        case "pi":
            return np.asarray(log_ndtr((best - mean) / deviation))
        case "ucb":
            beta = DEFAULT_BETA if acquisition.beta is None else acquisition.beta
            return _SHARPNESS * (beta * deviation - mean)
        case "mean":
            return -_SHARPNESS * mean
        case _:
            return np.log(deviation)
