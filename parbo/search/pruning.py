"""Pruning: where each learning curve will end, and whether its trial should go on.

At each of a few rungs, which are shares of `max_step`, a curve is read as three numbers:

    level  the loss now, smoothed over the latest steps
    trend  how much it would still change, if it kept its slope against the log of the step
    dip    the lowest loss so far, minus the level

Each rung has a Bayesian regression, learned from the trials that ran to their end:

    end = a + b·level + c·trend + d·dip + g(x) + noise

where g is a Gaussian process over the params, as some settings always start slowly. Where early
steps tell the outcome, the residuals are small and trials end early. Where they mislead, b falls
or the residuals grow. Then trials go on, and the search puts little weight on the forecasts.
"""

from __future__ import annotations

import bisect
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from parbo.search.gp.layout import Array, Mask, squared_distances
from parbo.search.tables import Table

Curve = Sequence[tuple[float, float | None]]

# Each is just under a round share, so that the step at that share passes it.
RUNGS = (0.095, 0.19, 0.35, 0.6)
# How many standard deviations a forecast must lie behind the best result, at each rung. Early on
# it is cheap to wait for the next rung, so it takes more.
_MARGINS = (2.5, 2.0, 1.5, 1.0)
_MOST_PEERS = 32  # a trial is ranked among so many of the latest at its rung
_FEWEST_PEERS = 4  # with itself; a rank among fewer is mostly luck
# Of the peers, a better share always goes on. It starts small, as the first trials differ widely
# and early steps rank them well. It grows as the search closes in on trials that look alike.
_KEPT_AT_FIRST, _KEPT_LATER = 0.2, 0.5
_KEPT_HALFWAY_AFTER = 12  # results
# Trials that may be pruned before any result, for each that is running. With more, the search
# would spend its budget on the quickest start, with nothing to tell it whether that matters.
_MOST_UNCHECKED = 3
# This share of the steps goes to trials that look hopeless, as only they can prove that wrong.
_SPARED = 0.04

_WINDOW = 0.55  # level and trend come from the steps after this share of the current one
_MOST_EXAMPLES = 48  # the latest results, which are those most like the coming trials
# The prior of (b, c, d). Curves flatten, so less than half of a trend comes true.
_PRIOR_WEIGHTS = np.array([1.0, 0.4, 0.2])
_PRIOR_DEVIATIONS = np.array([0.4, 0.3, 0.3])
_INTERCEPT_DEVIATION = 10.0  # wide, since a result need not be the metric that is reported
# The deviation of g plus the noise, as a share of the change that good curves have yet to make.
# The evidence picks one, under a log-normal prior.
_RESIDUALS = np.array([0.03, 0.06, 0.12, 0.25, 0.5, 1.0])
_RESIDUAL_COSTS = (np.log(_RESIDUALS / 0.2) / 0.8) ** 2
_SHARE_OF_G = 0.7  # of that variance
_LENGTH_SCALE = 0.33  # of g, as a root mean square over the parameters
_GROWTH = 0.25  # a curve far behind is less regular: its noise grows by this share of the gap
_LARGEST = 1e50  # losses are clipped to it, so that squares of their ratios are finite
_FARTHEST = 1e3  # examples are clipped to it, or a diverged one would make the matrix singular


def _read(curve: Curve, sign: int, max_step: float) -> list[float]:
    """The level, trend and dip at a curve's last step, from a line through its latest part."""
    finite = [(step, sign * value) for step, value in curve if step > 0 and value is not None]
    steps, losses = np.clip(finite, -_LARGEST, _LARGEST).T
    count = max(2, int((steps >= _WINDOW * steps[-1]).sum()))
    x, y = np.log(steps[-count:] / steps[-1]), losses[-count:]
    centred = x - x.mean()
    slope = centred @ y / (centred @ centred) if centred.any() else 0.0
    level = y.mean() - slope * x.mean()
    return [level, slope * math.log(max_step / steps[-1]), min(losses.min() - level, 0.0)]


def _clipped(scaled: Array) -> Array:
    return np.clip(scaled, -_FARTHEST, _FARTHEST)


class _Forecast:
    """One rung's regression. An input is a row of level, trend and dip, then the trial's point."""

    def __init__(self, inputs: Array, ends: Array) -> None:
        self._inputs, levels = inputs, inputs[:, 0]
        better = np.argsort(ends)[: len(ends) // 2 + 1]
        self._origin = inputs[better[0], :3]
        to_come = float(np.median(np.abs(ends - levels)[better]))
        # The unit of all that follows. Flat curves have no change to come, so there is a floor.
        self._scale = max(to_come, 1e-4 * abs(ends.min()), 1 / _LARGEST)
        surprises = ends - inputs[:, :3] @ _PRIOR_WEIGHTS
        self._offset = surprises[better[0]]
        targets = _clipped((surprises - self._offset) / self._scale)

        # A trial that looked poor and ended well, or the reverse, must count in full.
        behind = _clipped(np.minimum(ends - ends.min(), levels - self._origin[0]) / self._scale)
        self._features = _clipped(self._features_of(inputs))
        fixed = self._features @ self._features.T + np.diag((_GROWTH * behind.clip(0)) ** 2)
        shape = self._covariance_of_g(inputs) + (1 - _SHARE_OF_G) * np.eye(len(ends))
        matrices = fixed + _RESIDUALS[:, None, None] ** 2 * shape
        fits = np.linalg.solve(matrices, targets[None, :, None])[..., 0] @ targets
        likeliest = np.argmin(fits + np.linalg.slogdet(matrices)[1] + _RESIDUAL_COSTS)
        self._variance = _RESIDUALS[likeliest] ** 2
        self._inverse = np.linalg.inv(matrices[likeliest])
        self._weights = self._inverse @ targets

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The expected end of each curve, and its standard deviation."""
        features = self._features_of(inputs)
        cross = features @ self._features.T + self._variance * self._covariance_of_g(inputs)
        ends = inputs[:, :3] @ _PRIOR_WEIGHTS + self._offset + self._scale * (cross @ self._weights)
        behind = (inputs[:, 0] - self._origin[0]).clip(0) / self._scale
        prior = (features**2).sum(axis=1) + self._variance + (_GROWTH * behind) ** 2
        variances = prior - ((cross @ self._inverse) * cross).sum(axis=1)
        return ends, self._scale * np.sqrt(variances.clip(0))

    def _features_of(self, inputs: Array) -> Array:
        """Scaled so that each has a standard normal weight."""
        readings = (inputs[:, :3] - self._origin) / self._scale * _PRIOR_DEVIATIONS
        return np.column_stack([np.full(len(inputs), _INTERCEPT_DEVIATION), readings])

    def _covariance_of_g(self, inputs: Array) -> Array:
        points = inputs[:, 3:]
        squares = squared_distances(points, self._inputs[:, 3:]) / max(points.shape[1], 1)
        return _SHARE_OF_G * np.exp(-np.sqrt(squares) / _LENGTH_SCALE)


class _Rung:
    """What is known of the curves that have passed one rung."""

    def __init__(self) -> None:
        self.peers: deque[Array] = deque(maxlen=_MOST_PEERS)
        self.examples: deque[Array] = deque(maxlen=_MOST_EXAMPLES)  # an input, then its end
        self._forecast: _Forecast | None = None

    @property
    def kept_share(self) -> float:
        progress = len(self.examples) / (len(self.examples) + _KEPT_HALFWAY_AFTER)
        return _KEPT_AT_FIRST + progress * (_KEPT_LATER - _KEPT_AT_FIRST)

    def add_example(self, inputs: Array, end: float) -> None:
        self.examples.append(np.append(inputs, np.clip(end, -_LARGEST, _LARGEST)))
        self._forecast = None

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """As `_Forecast.predict`. Until a trial has ended there is only the prior's guess."""
        if not self.examples:
            return inputs[:, :3] @ _PRIOR_WEIGHTS, np.zeros(len(inputs))
        if self._forecast is None:
            examples = np.array(self.examples)
            self._forecast = _Forecast(examples[:, :-1], examples[:, -1])
        return self._forecast.predict(inputs)


@dataclass
class _Progress:
    """How far a running trial has come."""

    point: Array
    inputs: dict[int, Array] = field(default_factory=dict)  # by rung
    row: int | None = None  # in the table of outcomes, from its first rung on
    reports: int = 0
    latest: tuple[float, float | None] = (0.0, 0.0)  # step and value
    is_spared: bool = False


class Outcomes(NamedTuple):
    """A row for each trial that has a result or a forecast."""

    points: Array
    losses: Array
    eligible: Mask  # whether the search may take the row for a leader
    errors: Array  # the standard deviation of a forecast; 0 for a result


# The values in the table of outcomes, which the last reading follows. A result has the rung −1.
_LOSS, _IS_ELIGIBLE, _IS_RUNNING, _RUNG, _READING = range(5)


class Pruner:
    """Follows every trial's curve, forecasts its end, and says when it is hopeless."""

    def __init__(self, columns: int, max_step: float, sign: int, has_constraints: bool) -> None:
        self._max_step, self._sign, self._has_constraints = max_step, sign, has_constraints
        self._rungs = [_Rung() for _ in RUNGS]
        self._running: dict[int, _Progress] = {}
        self._table = Table(columns, _READING + 3)
        self._outcomes: Outcomes | None = None  # until the table changes
        self._best = math.inf  # of the results that may be the answer
        self._credit = 0.0  # in full trials; at 1, the next hopeless trial is spared

    def follow(self, trial_id: int, point: Array, curve: Curve) -> None:
        """Read a curve at each rung that it has newly passed. It may only have grown."""
        trial = self._running.setdefault(trial_id, _Progress(point))
        for index in range(trial.reports, len(curve)):
            step, value = trial.latest = curve[index]
            rung = bisect.bisect(RUNGS, step / self._max_step) - 1
            if rung < 0 or rung in trial.inputs or value is None or step >= self._max_step:
                continue
            reading = _read(curve[: index + 1], self._sign, self._max_step)
            trial.inputs[rung] = np.concatenate([reading, point])
            self._rungs[rung].peers.append(trial.inputs[rung])
            # Whether a trial meets the constraints is known only at its end.
            self._row(trial)[:] = math.nan, not self._has_constraints, True, rung, *reading
        trial.reports = len(curve)

    def add_result(self, trial_id: int, loss: float, may_lead: bool) -> None:
        """Learn from a trial that ran to its end."""
        trial = self._running.pop(trial_id)
        self._credit += _SPARED
        self._row(trial)[:_READING] = loss, may_lead, False, -1
        for rung, inputs in trial.inputs.items():
            self._rungs[rung].add_example(inputs, loss)
        if may_lead:
            self._best = min(self._best, loss)

    def add_unfinished(self, trial_id: int, has_failed: bool) -> bool:
        """Close a trial that was pruned or has failed, and say whether it has a forecast."""
        trial = self._running.pop(trial_id)
        self._credit += _SPARED * min(max(trial.latest[0] / self._max_step, 0), 1)
        if trial.row is None:
            return False
        self._row(trial)[_IS_RUNNING] = False
        if has_failed:
            self._row(trial)[_IS_ELIGIBLE] = False
        return True

    def is_hopeless(self, trial_id: int, is_baseline: bool) -> bool:
        """Whether a trial trails its peers, and is also unlikely to beat the best result.

        A baseline runs to its end, unless its loss is no longer finite.
        """
        trial = self._running[trial_id]
        step, value = trial.latest
        if step >= self._max_step:
            return False
        if value is None:
            return True
        if is_baseline or trial.is_spared or not self._trails(trial):
            return False
        if self._credit >= 1:
            self._credit, trial.is_spared = 0.0, True
        return not trial.is_spared

    def outcomes(self) -> Outcomes:
        """What the search's model of the goal learns from. Rows are only ever appended."""
        if self._outcomes is not None:
            return self._outcomes
        points, values = self._table.points, self._table.all_values
        losses, errors = values[:, _LOSS].copy(), np.zeros(len(values))
        for index, rung in enumerate(self._rungs):
            rows = values[:, _RUNG] == index
            inputs = np.hstack([values[rows, _READING:], points[rows]])
            losses[rows], errors[rows] = rung.predict(inputs)
        eligible = values[:, _IS_ELIGIBLE] > 0
        # A trial that will never end must not be the one to beat.
        is_stopped = (values[:, _RUNG] >= 0) & (values[:, _IS_RUNNING] == 0)
        if len(others := losses[eligible & ~is_stopped]):
            losses[is_stopped] = np.maximum(losses[is_stopped], others.min())
        self._outcomes = Outcomes(points, losses, eligible, errors)
        return self._outcomes

    def _trails(self, trial: _Progress) -> bool:
        crowded = [i for i in trial.inputs if len(self._rungs[i].peers) >= _FEWEST_PEERS]
        if not crowded:
            return False
        index = max(crowded)
        rung = self._rungs[index]
        ends, deviations = rung.predict(np.array([trial.inputs[index], *rung.peers]))
        if np.mean(ends[1:] < ends[0]) < rung.kept_share:
            return False
        if not rung.examples:  # the rank is all there is, and the leaders may prove infeasible
            stopped = len(self._table) - sum(t.row is not None for t in self._running.values())
            return not self._has_constraints and stopped < _MOST_UNCHECKED * len(self._running)
        return bool(ends[0] - _MARGINS[index] * deviations[0] > self._best)

    def _row(self, trial: _Progress) -> Array:
        """The trial's values in the table, to be written to."""
        self._outcomes = None
        if trial.row is None:
            trial.row = len(self._table)
            self._table.append(trial.point, math.nan)
        row: Array = self._table.all_values[trial.row]
        return row
