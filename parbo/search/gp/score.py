"""The one log score of a candidate: what it may gain, plus a term for each further concern."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from parbo.search.gp.acquisitions import log_score
from parbo.search.gp.hypervolume import Gain, front_gain
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import FittedGP
from parbo.search.gp.risk import Risk
from parbo.search.gp.running import lies, penalizer
from parbo.search.gp.settings import Acquisition, BatchMethod

Score = Callable[[Array], Array]

_COMPARED = 4  # candidates, in a light ranking
_MOST_RUNNING = 192  # the latest; older ones are about to report


@dataclass(frozen=True)
class Criteria:
    """All that a candidate is judged by: a GP of each goal, and of each further concern."""

    goals: Sequence[FittedGP]
    contenders: Array  # the points that may be the answer; none until a result is feasible
    bounds: Sequence[tuple[FittedGP, float, float]] = ()
    risk: Risk | None = None
    log_seconds: FittedGP | None = None
    cost_exponent: float = 0.0  # the power of the seconds by which a gain is divided
    boldness: float = 1.0  # a factor on the goals' deviations, which favours the unknown
    is_local: bool = False  # whether the goal's model is that of a region
    log_prior: Score | None = None  # what was known before any result

    def log_feasible(self, points: Array) -> Array:
        """The log of the chance that each point meets every constraint."""
        return sum((log_within(*bound, points) for bound in self.bounds), np.zeros(len(points)))

    def lightly_ranked(self, points: Array, rng: np.random.Generator) -> Array:
        """The points in a random order that favours the safe, with the first few by their mean.

        On a rough objective, a firmer choice by the model would lead into the nearest ripple.
        """
        log_chances = self.log_feasible(points)
        if self.risk is not None:
            log_chances += self.risk.scorer(rng)(points)
        # Adding Gumbel noise and sorting draws the points in proportion to their chances.
        points = points[np.argsort(-log_chances - rng.gumbel(size=len(points)))]
        first = points[:_COMPARED]
        return np.vstack(
            [first[np.argsort(self.goals[0].posterior.mean(first))], points[_COMPARED:]]
        )


def log_within(gp: FittedGP, low: float, high: float, points: Array) -> Array:
    """The log of the chance that a measurement at each point lies between the bounds."""
    mean, deviation = gp.posterior.predict(points)
    deviation = np.sqrt(deviation**2 + gp.noise)
    a, b = (gp.warp.apply(np.array([low, high]))[:, None] - mean) / deviation
    # Φ(b) − Φ(a), mirrored into the lower tail, where the logarithm is exact.
    above, below = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
    return np.asarray(above + np.log(-np.expm1(np.minimum(below - above, -1e-9))))


def scorer(
    criteria: Criteria,
    running: Array,
    acquisition: Acquisition,
    method: BatchMethod,
    layout: Layout,
    rng: np.random.Generator,
) -> Score:
    """The function that one proposal maximises."""
    terms = _gain_terms(criteria, running[-_MOST_RUNNING:], acquisition, method, layout, rng)
    if not len(criteria.contenders):  # compressed, or a remote chance would outweigh the spread
        terms.append(lambda x: -2 * np.log1p(-criteria.log_feasible(x)))
    elif criteria.bounds:
        terms.append(criteria.log_feasible)
    if criteria.log_prior is not None:
        terms.append(criteria.log_prior)
    if criteria.risk is not None:
        terms.append(criteria.risk.scorer(rng))
    if (cost := criteria.log_seconds) is not None:
        terms.append(lambda x: -criteria.cost_exponent * cost.warp.undo(cost.posterior.mean(x)))
    return lambda points: sum((term(points) for term in terms[1:]), terms[0](points))


def _gain_terms(
    criteria: Criteria,
    running: Array,
    acquisition: Acquisition,
    method: BatchMethod,
    layout: Layout,
    rng: np.random.Generator,
) -> list[Score]:
    """The gain, given the running trials. Until a result is feasible there is only their spread."""
    has_answer = len(criteria.contenders) > 0
    models = criteria.goals if has_answer else [criteria.bounds[0][0]]
    has_best = has_answer and len(models) == 1
    posteriors = [model.posterior for model in models]
    promised = np.empty((0, len(models)))  # counted as results, or they would look improvable
    terms: list[Score] = []
    if len(running) and method.name == "local_penalization":
        terms.append(
            penalizer(models[0], running, models[0].best if has_best else None, layout, rng)
        )
    elif len(running):
        lie = method.lie or "mixed"
        if lie == "mixed" and (criteria.is_local or not has_best):
            lie = "belief"
        told = [lies(model, running, lie, rng) for model in models]
        # Without noise, or a running point would still seem worth measuring.
        posteriors = [
            p.condition(running, lied, 0.0) for p, lied in zip(posteriors, told, strict=True)
        ]
        if acquisition.name != "ei" or not has_answer:  # a lie alone would not move these off it
            before, after = models[0].posterior, posteriors[0]
            terms.append(lambda x: np.log(after.predict(x)[1] / before.predict(x)[1]))
        promised = np.column_stack(told)[criteria.log_feasible(running) > math.log(0.5)]
    if has_answer:
        gain = _gain(criteria, promised, acquisition, rng)

        def bold_gain(points: Array) -> Array:
            predictions = [posterior.predict(points) for posterior in posteriors]
            return gain([(mean, criteria.boldness * deviation) for mean, deviation in predictions])

        terms.append(bold_gain)
    return terms


def _gain(
    criteria: Criteria, promised: Array, acquisition: Acquisition, rng: np.random.Generator
) -> Gain:
    """The acquisition, or with several goals the hypervolume, as if `promised` were results."""
    first, *others = criteria.goals
    if others:
        front = np.column_stack(
            [goal.posterior.mean(criteria.contenders) for goal in criteria.goals]
        )
        return front_gain(np.vstack([front, promised]), [goal.warp for goal in criteria.goals], rng)
    best = promised.min(initial=first.best) - (acquisition.margin or 0) * first.warp.slope_at_best()
    return lambda predictions: log_score(acquisition, *predictions[0], best)
