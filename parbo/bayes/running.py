"""The score of candidates while other trials run: by constant liar or by local penalization."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from parbo.bayes.acquisitions import log_score
from parbo.bayes.layout import Array, Layout, squared_distances
from parbo.bayes.model import Belief
from parbo.bayes.settings import Acquisition, BatchMethod

Score = Callable[[Array], Array]

_MOST_RUNNING = 256  # the latest; older ones are about to report
_SHARE_OF_BEST = 0.4  # of the proposals under the "mixed" lie
_PROBES = 4
_LEAST_SLOPE = 1.0


def scorer(
    belief: Belief,
    running: Array,
    acquisition: Acquisition,
    method: BatchMethod,
    layout: Layout,
    rng: np.random.Generator,
) -> Score:
    margin = (acquisition.margin or 0.0) * belief.warp.slope_at_best()
    running = running[-_MOST_RUNNING:]

    def bare(points: Array) -> Array:
        return log_score(acquisition, *belief.posterior.predict(points), belief.best - margin)

    if not len(running):
        return bare
    if method.name == "local_penalization":
        penalty = _penalty(belief, running, layout, rng)
        return lambda points: bare(points) + penalty(points)

    lies = _lies(belief, running, method.lie or "mixed", rng)
    best = min(belief.best, lies.min()) - margin  # or a good lie would itself look improvable
    ignores_deviation = acquisition.name in ("pi", "mean")
    told = belief.posterior.given(running, lies, 0.0 if ignores_deviation else belief.noise)

    def lied_to(points: Array) -> Array:
        mean, deviation = told.predict(points)
        score = log_score(acquisition, mean, deviation, best)
        if ignores_deviation:  # a lie alone would not move these off a running point
            score += np.log(deviation / belief.posterior.predict(points)[1])
        return score

    return lied_to


def _lies(belief: Belief, running: Array, lie: str, rng: np.random.Generator) -> Array:
    if lie == "mixed":
        lie = "best" if rng.random() < _SHARE_OF_BEST else "belief"
    if lie == "belief":
        return belief.posterior.mean(running)
    values = belief.warp.values
    constant = {"best": belief.best, "mean": values.mean(), "worst": values.max()}[lie]
    return np.full(len(running), constant)


def _penalty(belief: Belief, running: Array, layout: Layout, rng: np.random.Generator) -> Score:
    """The hard local penalizer of Alvi et al. 2019, with distances in length scales.

    If the slope near running point j is at most L, nothing within (|μ − b| + σ)/L of it beats b.
    """
    posterior = belief.posterior
    scales = posterior.factor.covariance.length_scales
    input_scales = scales[layout.input_columns]
    mean, deviation = posterior.predict(running)
    steps = rng.standard_normal((_PROBES, *running.shape)) * ~layout.is_choice * 0.05
    probes = np.clip(running + steps * scales, 0, 1).reshape(-1, layout.columns)
    rises = posterior.mean(probes).reshape(_PROBES, -1) - mean
    slope = np.maximum(np.sqrt(np.mean(rises**2, axis=0)) / 0.05, _LEAST_SLOPE)
    radius = (np.abs(mean - belief.best) + deviation) / slope
    centres = layout.inputs(running) / input_scales

    def penalty(points: Array) -> Array:
        squares = squared_distances(layout.inputs(points) / input_scales, centres)
        closeness = radius**2 / (squares + 1e-30)
        total: Array = np.log1p(closeness * closeness * np.sqrt(closeness)).sum(axis=1) / -5
        return total

    return penalty
