"""Pruning: where each learning curve will end, and whether its trial should go on.

At each of a few rungs, which are shares of `max_step`, a curve is read as three numbers:

    level  the loss now, smoothed over the latest steps
    trend  how much it would still change if it kept its slope against the log of the step
    dip    the lowest loss so far, minus the level

Each rung has a Bayesian linear regression, learned from the trials that ran to their end:

    end − level = a + b·level + c·trend + d·dip + noise

Where early steps tell the outcome, the noise is small and trials end early. Where they mislead,
b falls towards −1 or the noise grows, and trials go on.
"""

from __future__ import annotations

import bisect
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from parbo.search.tables import Table
from parbo.space.parameters import Array

Curve = Sequence[tuple[float, float | None]]
Reading = tuple[float, float, float]  # level, trend and dip

RUNGS = (0.095, 0.19, 0.35, 0.6)
_WINDOW = 0.55
_PRIOR_MEAN = np.array([0.0, 0.0, 0.4, 0.2])
_PRIOR_PRECISION = np.array([0.0, 0.3**-2, 0.3**-2, 0.3**-2])
_PRIOR_NOISE = 0.2
_PRIOR_COUNT = 2.0
_NOISE_GROWTH = 0.3
_MOST_EXAMPLES = 48
_MOST_PEERS = 16
_FEWEST_PEERS = 4
_KEPT = 0.5
_MARGIN = 1.0
_PESSIMISM = 0.0
_SPARED = 0.08
_LARGEST = 1e100


def _read(curve: Curve, sign: int, max_step: float) -> Reading:
    """The reading at the last step of a curve, from a straight line through its latest part."""
    finite = [(step, sign * value) for step, value in curve if step > 0 and value is not None]
    steps, losses = np.clip(finite, -_LARGEST, _LARGEST).T
    count = max(2, int((steps >= _WINDOW * steps[-1]).sum()))
    x, y = np.log(steps[-count:] / steps[-1]), losses[-count:]
    centred = x - x.mean()
    slope = centred @ y / (centred @ centred) if len(x) > 1 else 0.0
    level = y.mean() - slope * x.mean()
    return level, slope * math.log(max_step / steps[-1]), min(losses.min() - level, 0.0)


class _Forecast:
    """One rung's regression from a reading to the loss at which the curve ends."""

    def __init__(self, examples: Sequence[tuple[Reading, float]] = ()) -> None:
        self._centre, self._scale = np.zeros(3), 1.0
        self._weights, self._covariance, self._noise = _PRIOR_MEAN, np.zeros((4, 4)), 0.0
        if examples:
            readings, ends = map(np.array, zip(*examples, strict=True))
            self._fit(readings, np.clip(ends, -_LARGEST, _LARGEST))

    def _features(self, readings: Array) -> Array:
        scaled = np.clip((readings - self._centre) / self._scale, -1e6, 1e6)
        return np.column_stack([np.ones(len(readings)), scaled])

    def _fit(self, readings: Array, ends: Array) -> None:
        changes = ends - readings[:, 0]
        better = np.argsort(ends)[: len(ends) // 2 + 1]
        self._centre = readings[better[0]]
        self._scale = max(np.median(np.abs(changes[better])), 1e-6 * abs(ends.min()), 1 / _LARGEST)
        features = self._features(readings)
        targets = np.clip(changes / self._scale, -1e6, 1e6) - features @ _PRIOR_MEAN
        behind = np.minimum((ends - ends.min()) / self._scale, 1e6)
        noise = prior_noise = _PRIOR_NOISE**2
        for _ in range(4):
            precision = 1 / (noise + (_NOISE_GROWTH * behind) ** 2)
            weighted = features.T * precision
            covariance = np.linalg.inv(weighted @ features + np.diag(_PRIOR_PRECISION))
            shift = covariance @ weighted @ targets
            leverage = ((features @ covariance) * weighted.T).sum(axis=1)
            say = noise * precision
            squares = say**2 @ (targets - features @ shift) ** 2
            noise = (_PRIOR_COUNT * prior_noise + squares) / (_PRIOR_COUNT + say @ (1 - leverage))
        self._weights, self._covariance, self._noise = _PRIOR_MEAN + shift, covariance, noise

    def predict(self, readings: Array) -> tuple[Array, Array]:
        """The expected end of each curve, and its standard deviation."""
        features = self._features(readings)
        ends = readings[:, 0] + self._scale * (features @ self._weights)
        variances = ((features @ self._covariance) * features).sum(axis=1) + self._noise
        return ends, self._scale * np.sqrt(variances)


class _Rung:
    """What is known of the curves that have passed one rung."""

    def __init__(self) -> None:
        self.peers: deque[Reading] = deque(maxlen=_MOST_PEERS)
        self.examples: deque[tuple[Reading, float]] = deque(maxlen=_MOST_EXAMPLES)
        self.forecast = _Forecast()


@dataclass
class _Progress:
    """How far a running trial has come."""

    point: Array
    row: int | None = None
    readings: dict[int, Reading] = field(default_factory=dict)
    reports: int = 0
    latest: tuple[float, float | None] = (0.0, 0.0)
    is_spared: bool = False


_LOSS, _IS_ELIGIBLE, _IS_RUNNING, _RUNG = range(4)


class Pruner:
    """Follows every trial's curve, and estimates the loss at which it ends."""

    def __init__(self, columns: int, max_step: float, sign: int, has_constraints: bool) -> None:
        self._max_step, self._sign, self._has_constraints = max_step, sign, has_constraints
        self._rungs = [_Rung() for _ in RUNGS]
        self._running: dict[int, _Progress] = {}
        self._outcomes = Table(columns, 7)
        self._best = math.inf
        self._spent = 0.0
        self._spared = 0

    def follow(self, trial_id: int, point: Array, curve: Curve) -> None:
        """Read the curve at each rung that it has newly passed."""
        trial = self._running.setdefault(trial_id, _Progress(point))
        if trial.reports and trial.latest not in curve[trial.reports - 1 : trial.reports]:
            trial.readings, trial.reports, trial.latest = {}, 0, (0.0, 0.0)  # it has started again
        for index in range(trial.reports, len(curve)):
            step, value = trial.latest = curve[index]
            rung = bisect.bisect(RUNGS, step / self._max_step) - 1
            if rung < 0 or rung in trial.readings or value is None or step >= self._max_step:
                continue
            reading = trial.readings[rung] = _read(curve[: index + 1], self._sign, self._max_step)
            self._rungs[rung].peers.append(reading)
            self._row(trial)[:] = math.nan, not self._has_constraints, True, rung, *reading
        trial.reports = len(curve)

    def _row(self, trial: _Progress) -> Array:
        if trial.row is None:
            trial.row = len(self._outcomes)
            self._outcomes.append(trial.point, math.nan)
        return self._outcomes.all_values[trial.row]

    def add_result(self, trial_id: int, loss: float, is_feasible: bool) -> None:
        trial = self._running.pop(trial_id)
        self._spent += 1
        self._row(trial)[:4] = loss, is_feasible, False, -1
        for index, reading in trial.readings.items():
            rung = self._rungs[index]
            rung.examples.append((reading, loss))
            rung.forecast = _Forecast(rung.examples)
        if is_feasible:
            self._best = min(self._best, loss)

    def add_pruned(self, trial_id: int) -> bool:
        trial = self._running.pop(trial_id)
        self._spent += min(trial.latest[0] / self._max_step, 1)
        if trial.row is not None:
            self._row(trial)[_IS_RUNNING] = False
        return trial.row is not None

    def add_failed(self, trial_id: int) -> None:
        trial = self._running.pop(trial_id)
        if trial.row is not None:
            self._row(trial)[_IS_RUNNING] = False

    def outcomes(self) -> tuple[Array, Array, NDArray[np.bool_]]:
        values = self._outcomes.all_values
        losses = values[:, _LOSS].copy()
        for index, rung in enumerate(self._rungs):
            rows = values[:, _RUNG] == index
            ends, deviations = rung.forecast.predict(values[rows, 4:])
            losses[rows] = ends + _PESSIMISM * deviations
        if self._best < math.inf:
            stopped = (values[:, _RUNG] >= 0) & (values[:, _IS_RUNNING] == 0)
            losses[stopped] = np.maximum(losses[stopped], self._best)
        return self._outcomes.points, losses, values[:, _IS_ELIGIBLE] > 0

    def is_hopeless(self, trial_id: int) -> bool:
        trial = self._running[trial_id]
        step, value = trial.latest
        if step >= self._max_step:
            return False
        if value is None:
            return True
        if not trial.readings or trial.is_spared:
            return False
        index = max(trial.readings)
        rung = self._rungs[index]
        if len(rung.peers) < _FEWEST_PEERS or (self._has_constraints and self._best == math.inf):
            return False
        ends, deviations = rung.forecast.predict(np.array([trial.readings[index], *rung.peers]))
        if (ends[1:] < ends[0]).mean() < _KEPT:
            return False
        if rung.examples and ends[0] - _MARGIN * deviations[0] <= self._best:
            return False
        if self._spared + 1 <= _SPARED * self._spent:
            self._spared += 1
            trial.is_spared = True
        return not trial.is_spared
