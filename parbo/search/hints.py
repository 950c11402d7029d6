"""Hints: a default and earlier studies. Each is a guess, trusted as far as the results bear it out.

They give the search its first points, a term of its log score, and trends for its GP to learn.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parbo.record.events import Earlier
from parbo.search.gp import covariance, guesses
from parbo.search.gp.guesses import EarlierStudy, Guess, NearDefault, NearOneTrial, rank_scores
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import FIT_POINTS, Trends, evenly_spaced
from parbo.search.state import SearchState
from parbo.space.conditions import INACTIVE
from parbo.space.parameters import Choice, Float, Int, Ordinal, Parameter
from parbo.space.space import Space

_START_POINTS = 16  # after these a Sobol sequence takes over, in case the hints are wrong
_POOL = 360  # points from which those are picked
_ERROR = 1.5  # how far the objective may be from a guess, in the guess's units

_FULL_AGREEMENT = 0.5  # the correlation with the results that earns full trust
_PRIOR_RESULTS = 8  # a hint starts out as if it had earned full trust on so many
_REWEIGH_GROWTH = 0.05  # of the results, before trust is measured again
_MOST_IN_USE = 5  # the most trusted hints; each one adds to a proposal's time

# Penalties in the log score, for a unit of a guess. They carry the search until the GP has learned
# the trends, and then fade. That of the bounds fades fastest, since many optima do lie there.
# With pruning it is left out, as a few steps then show whether a bound is any good.
_PENALTY = 1.5
_HALVED_AFTER = 30  # results
_BOUNDS_PENALTY = 1.5
_BOUNDS_HALVED_AFTER = 15

# Prior deviations of the trends' weights. What the hints agree on counts for more than the rest.
_SHARED_WEIGHT = 1.0
_OWN_WEIGHT = 0.4
_BOUNDS_WEIGHT = 1.0

_FURTHEST = 4.0  # ranges outside today's; an earlier value beyond would squeeze all the others
_ZERO_ON_LOG_SCALE = -0.5  # zero has no logarithm, so it stands this far below the range


class _Hint:
    """A guess at one goal. `source` is "default", or an earlier study's."""

    def __init__(self, source: str, goal: int, guess: Guess) -> None:
        self.source, self.goal, self.guess = source, goal, guess
        self.credit = 1.0  # its trust, but not cut off at 1, so that good hints can be told apart
        self._points = self._values = np.empty(0)

    def expected(self, points: Array) -> Array:
        """The guess. The last answer is kept, as the GP and the score ask about the same points."""
        if points is not self._points:
            self._points, self._values = points, self.guess.expected(points)
        return self._values


class Hints:
    """All the hints of a study, of which there may be none. Making them fits a GP to each study."""

    def __init__(self, search: SearchState, layout: Layout) -> None:
        self._layout, self._goals = layout, len(search.goals)
        self._earlier = dict(search.history.earlier)
        self._hints: list[_Hint] = []
        self._weighed = 0  # results when trust was last measured
        self._results = 0
        self._bounds_penalty = 0.0 if search.prunes else _BOUNDS_PENALTY
        self._start: Array | None = None

        space = search.space
        is_conditional = np.array([bool(kind.when) for kind in space.searched.values()])
        if space.defaults:
            near = NearDefault(layout, _default_point(space), is_conditional)
            self._hints.append(_Hint("default", 0, near))
        thetas = [covariance.prior(layout).mean]
        for earlier in self._earlier.values():
            points = _earlier_points(earlier, space)
            if len(points) == 1:
                near = NearOneTrial(layout, np.clip(points[0], 0.0, 1.0), is_conditional)
                self._hints.append(_Hint(earlier.source, 0, near))
                continue
            for goal, name in enumerate(search.goals.signs):
                if name in earlier.losses:
                    study = EarlierStudy(layout, points, _earlier_losses(earlier, name))
                    self._hints.append(_Hint(earlier.source, goal, study))
                    thetas.append(study.theta)
        # What mattered in the earlier studies is where the fit of the goal's kernel begins. The
        # usual prior counts as one of them, since a single study may have been unusual.
        self.theta: Array = np.mean(thetas, axis=0)

    def are_those_of(self, search: SearchState) -> bool:
        return self._earlier == search.history.earlier

    def start(self, search: SearchState) -> Array:
        """The first points to try: likely to be good, and wrong in different ways if they are."""
        if self._start is None:
            self._start = self._pick_start(search) if self._hints else search.points[:0]
        return self._start

    def _pick_start(self, search: SearchState) -> Array:
        layout, rng = self._layout, np.random.default_rng(search.seed)
        sources = [hint.guess for hint in self._hints]
        each = math.ceil(_POOL / len(sources))
        pool = layout.snap(np.vstack([guess.good_points(each, rng) for guess in sources]))
        pool = pool[[search.is_valid_point(point) for point in pool]]
        # The study has begun with the default, so the others should differ from it.
        tried = np.vstack([search.failures.points, search.running])[:1]
        pool = np.vstack([tried, pool])
        if not len(pool):
            return pool
        kernel = covariance.SpaceCovariance(layout, "matern52", self.theta)
        error = _ERROR / len(sources) ** 0.25  # the guesses' errors are only partly independent
        values = guesses.possible_objectives(sources, pool, kernel, error, rng)
        return pool[guesses.portfolio(values, _START_POINTS, len(tried))]

    def weigh(self, search: SearchState) -> None:
        """Measure each hint against the results, and fill in `search.trust`."""
        self._results = len(search.model_data(0)[1])
        if abs(self._results - self._weighed) > _REWEIGH_GROWTH * self._weighed:
            self._weighed = self._results
            for goal in {hint.goal for hint in self._hints}:
                points, losses, _ = search.model_data(goal)
                rows = evenly_spaced(len(losses), FIT_POINTS)
                for hint in self._hints:
                    if hint.goal == goal:
                        hint.credit = _credit(hint.guess.expected(points[rows]), losses[rows])
        shares: dict[str, list[float]] = {}
        for hint in self._hints:
            shares.setdefault(hint.source, []).append(min(hint.credit, 1.0))
        search.trust = {source: sum(each) / len(each) for source, each in shares.items()}

    def _in_use(self) -> list[_Hint]:
        return sorted(self._hints, key=lambda hint: -hint.credit)[:_MOST_IN_USE]

    def trends(self, goal: int) -> Trends:
        """The guesses as shapes whose weights the goal's GP learns: also a wrong one's sign."""
        hints = [hint for hint in self._in_use() if hint.goal == goal]

        def columns(points: Array) -> Array:
            shapes = [_BOUNDS_WEIGHT * guesses.closeness_to_bounds(self._layout, points)]
            if hints:
                each = np.array([hint.expected(points) for hint in hints])
                shared = each.mean(axis=0)
                shapes += [_SHARED_WEIGHT * shared, *(_OWN_WEIGHT * (each - shared))]
            return np.column_stack(shapes)

        return columns

    def log_prior(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """A term of the log score: minus the trusted guesses, fading as the results come in."""
        hints = [hint for hint in self._in_use() if hint.credit > 0]
        total = sum(hint.credit for hint in hints)
        strength = _PENALTY / (1 + self._results / _HALVED_AFTER)
        # With several goals each proposal leans its own way, so that the front stays wide.
        leanings = self._goals * rng.dirichlet(np.ones(self._goals))
        weights = [
            strength * leanings[hint.goal] * min(hint.credit, 1.0) * hint.credit / total
            for hint in hints
        ]
        bounds_weight = self._bounds_penalty / (1 + (self._results / _BOUNDS_HALVED_AFTER) ** 2)

        def term(points: Array) -> Array:
            penalty = bounds_weight * guesses.closeness_to_bounds(self._layout, points)
            for weight, hint in zip(weights, hints, strict=True):
                penalty += weight * hint.expected(points)
            return -penalty

        return term


def _credit(expected: Array, losses: Array) -> float:
    """The correlation as a share of full agreement, with the prior results counted in.

    It is Gini's correlation: a pair of results counts by how far apart the guess puts them. So a
    good hint is not blamed for the order of the many results that crowd round the optimum.
    """
    if not len(losses) or losses.min() == losses.max() or expected.min() == expected.max():
        return 1.0
    correlation = (expected @ rank_scores(losses)) / (expected @ rank_scores(expected))
    earned = len(losses) * float(correlation) / _FULL_AGREEMENT
    return max((earned + _PRIOR_RESULTS) / (len(losses) + _PRIOR_RESULTS), 0.0)


def _default_point(space: Space) -> Array:
    """NaN for a parameter without a default."""
    defaults: dict[str, Any] = space.defaults
    units = {name: space.searched[name].to_unit(value) for name, value in defaults.items()}
    return np.array([units.get(name, math.nan) for name in space.searched])


def _earlier_points(earlier: Earlier, space: Space) -> Array:
    """A row for each of the study's trials, in the form that `EarlierStudy` takes."""
    points = np.tile(_default_point(space), (len(earlier.params), 1))
    for column, (name, kind) in zip(points.T, space.searched.items(), strict=True):
        rows = [row for row, params in enumerate(earlier.params) if name in params]
        if not rows:
            continue
        if kind.when or name not in space.defaults:
            column[:] = INACTIVE
        column[rows] = [_coordinate(kind, earlier.params[row][name]) for row in rows]
    return np.clip(points, -_FURTHEST, 1 + _FURTHEST)


def _coordinate(kind: Parameter, form: Any) -> float:
    """Where a stored value lies on today's scale, even if today's parameter does not allow it."""
    if isinstance(kind, Float | Int):
        return _ZERO_ON_LOG_SCALE if kind.log and form <= 0 else kind.to_unit(float(form))
    try:
        return kind.to_unit(kind.restore(form))
    except ValueError:
        return 1 + 0.5 / kind.size if isinstance(kind, Choice) else _between_listed(kind, form)


def _between_listed(kind: Ordinal, form: Any) -> float:
    """A number lies between its listed neighbours. Anything else has no place but the middle."""
    numbers = sorted(value for value in kind.values if isinstance(value, int | float))
    if not numbers or not isinstance(form, int | float):
        return 0.5
    return float(np.interp(form, numbers, [kind.to_unit(number) for number in numbers]))


def _earlier_losses(earlier: Earlier, goal: str) -> Array:
    """A trial with no value ranks last, and a pruned one no better than the median result."""
    losses = np.array([math.inf if loss is None else loss for loss in earlier.losses[goal]])
    states = np.array(earlier.states)
    if (states == "done").any():
        median = np.median(losses[states == "done"])
        return np.where(states == "pruned", np.maximum(losses, median), losses)
    return losses
