"""Two ways to keep a proposal away from running trials: constant liar and local penalization."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from parbo.search.gp.layout import Array, Layout, squared_distances
from parbo.search.gp.model import FittedGP

# The mixed lie: the best value in this share of proposals, and in the others the mean less this
# many standard deviations. Both were chosen on tuning tasks.
_SHARE_OF_BEST = 0.3
_OPTIMISM = 0.4
_PROBES = 4  # random steps that measure the slope at a running point
_LEAST_SLOPE = 1.0  # per length scale; or a flat mean would rule out the whole space


def lies(gp: FittedGP, running: Array, lie: str, rng: np.random.Generator) -> Array:
    """A made-up value for each running point.

    The mixed lie is optimistic, which raises the bar and so sends the batch further afield.
    """
    values = gp.warp.values
    constants = {"best": gp.best, "mean": values.mean(), "worst": values.max()}
    if lie in constants:
        return np.full(len(running), constants[lie])
    mean, deviation = gp.posterior.predict(running)
    if lie == "belief":
        return mean
    if rng.random() < _SHARE_OF_BEST:
        return np.minimum(mean, gp.best)
    return mean - _OPTIMISM * deviation


def penalizer(
    gp: FittedGP, running: Array, best: float | None, layout: Layout, rng: np.random.Generator
) -> Callable[[Array], Array]:
    """The hard local penalizer of Alvi et al. 2019, with distances in length scales.

    If the slope near running point j is at most L, nothing within (|μ − b| + σ)/L of it beats b.
    Without one best value b, the radius is σ/L.
    """
    posterior, scales = gp.posterior, gp.length_scales
    input_scales = scales[layout.input_columns]
    mean, deviation = posterior.predict(running)
    steps = rng.standard_normal((_PROBES, *running.shape)) * ~layout.is_choice * 0.05
    probes = layout.turned_back(layout.turned(running) + steps * scales).reshape(-1, layout.columns)
    rises = posterior.mean(np.clip(probes, 0, 1)).reshape(_PROBES, -1) - mean
    slope = np.maximum(np.sqrt(np.mean(rises**2, axis=0)) / 0.05, _LEAST_SLOPE)
    radius = (deviation + (0.0 if best is None else np.abs(mean - best))) / slope
    centres = layout.inputs(layout.turned(running)) / input_scales

    def penalty(points: Array) -> Array:
        """Σ ln (1 + (radius / distance)⁵)^(−1/5), a smooth ln min(distance / radius, 1)."""
        squares = squared_distances(layout.inputs(layout.turned(points)) / input_scales, centres)
        closeness = radius**2 / (squares + 1e-30)
        total: Array = np.log1p(closeness * closeness * np.sqrt(closeness)).sum(axis=1) / -5
        return total

    return penalty
