"""Which ranges are worth widening: those where the results point to a gain beyond a bound.

A small GP is fitted with NumPy alone, since `parbo status` cannot wait for SciPy and GPy to load.
Its values f₀ at the bound, and f₁ and f₂ one and two steps inside, define a parabola. One step past
the bound, that parabola has gained 3·f₁ − 2·f₀ − f₂.
"""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.search.gp.covariance import Prior, SpaceCovariance, prior
from parbo.search.gp.details import LOG_NOISE_PRIOR
from parbo.search.gp.layout import Array, Layout
from parbo.space.parameters import Choice, Parameter

_FEWEST_RESULTS, _MOST_RESULTS = 8, 100  # the fit's time is cubic in them
_NEAR = 0.1  # of a range: how close to a bound the best trial must be
_STEP = 0.03  # of a range, unless its values are further apart
_LEAST_GAIN = 1e-3  # of the results' standard deviation, in one step; less is not worth a new run
_SURE = 2.0  # standard errors
_ON_BOUND = 1e-3  # of a range
_NOISY = 0.03  # of the results' standard deviation: with more noise, luck may pick the best trial
_OUTLIER = 10.0  # times the gap from the best to the first results' median; a worse loss is cut
_FIT_STEPS = 40
_JITTER = 1e-7  # a variance that keeps the matrix invertible
_GAIN = np.array([-2.0, 3.0, -1.0])


def on_bounds(history: History) -> dict[str, str]:
    """The parameters whose range should be wider, each with its end: "lower" or "upper"."""
    best, space = history.best, history.space
    if best is None:
        return {}
    active, centre = space.flat(best.params), np.array(space.encode(best.params))
    candidates = [
        (column, name, end, _steps_inwards(kind, end))
        for column, (name, kind) in enumerate(space.searched.items())
        if name in active and kind.size > 2 and not isinstance(kind, Choice)
        for end in ("lower", "upper")
        if abs(_steps_inwards(kind, end)[0] - centre[column]) <= _NEAR
    ]
    trials = _results(history, best) if candidates else []
    if len(trials) < _FEWEST_RESULTS or len({trial.value for trial in trials}) == 1:
        return {}
    points = np.array([space.encode(trial.params) for trial in trials])
    losses = np.array([history.loss(trial.metrics[history.goal]) for trial in trials], dtype=float)
    with threadpool_limits(1, "blas"):  # at this size more threads are slower
        model = _QuickGP(Layout.of(space), points, _standardised(losses))

    ends = {}
    for column, name, end, steps in candidates:
        line = np.tile(centre, (len(steps), 1))
        line[:, column] = steps
        gain, error = model.combination(line, _GAIN)
        # A GP smooths over a sharp turn. One shows as a best trial that is off the bound, though
        # trials closer to it were tried and no noise can explain why they lost.
        distances = np.abs(points[:, column] - steps[0])
        has_turned = distances[-1] > distances.min() + _ON_BOUND and model.noise < _NOISY
        if gain - _SURE * error > _LEAST_GAIN and not has_turned:
            ends[name] = end
    return ends


def _steps_inwards(kind: Parameter, end: str) -> Array:
    """The bound and two steps from it, in the unit range."""
    bound = kind.to_unit(kind.from_unit(float(end == "upper")))
    inwards = 1 if end == "lower" else -1
    steps: Array = bound + inwards * max(_STEP, 1 / kind.size) * np.arange(3)
    return steps


def _results(history: History, best: Trial) -> list[Trial]:
    """The best; and of many others the first, which cover the space, and every so many after."""
    done = [trial for trial in history.trials.values() if trial.state == "done"]
    others = [trial for trial in done if trial.id != best.id and not history.is_excluded(trial.id)]
    first = _MOST_RESULTS // 4
    return [*others[:first], *others[first :: len(others) // _MOST_RESULTS * 2 or 1], best]


def _standardised(losses: Array) -> Array:
    gaps = losses / 2 - losses.min() / 2  # halves, whose differences cannot overflow
    typical = np.median(gaps[:_FEWEST_RESULTS]) or gaps.max()
    values = np.minimum(gaps / typical, _OUTLIER)
    standard: Array = (values - values.mean()) / values.std()
    return standard


class _QuickGP:
    """A GP at its likeliest hyperparameters, found by Rprop, which follows the gradient's signs."""

    def __init__(self, layout: Layout, points: Array, values: Array) -> None:
        belief = Prior(*map(np.append, prior(layout), LOG_NOISE_PRIOR))
        vector, strides, last_signs = belief.mean, belief.deviation / 4, np.zeros(len(belief.mean))
        for _ in range(_FIT_STEPS):
            self._covariance = SpaceCovariance(layout, "matern52", vector[:-1])
            self._features, noise = self._covariance.embed(points), np.exp(vector[-1])
            matrix = self._covariance.between(self._features, self._features)
            self._inverse = np.linalg.inv(matrix + (noise + _JITTER) * np.eye(len(points)))
            self._weights = self._inverse @ values
            # The log evidence has the gradient (K⁻¹y·yᵀK⁻¹ − K⁻¹)/2 in the matrix K.
            by_matrix = (np.outer(self._weights, self._weights) - self._inverse) / 2
            by_theta = self._covariance.gradient(by_matrix, points, self._features, matrix)
            uphill = np.append(by_theta, noise * np.trace(by_matrix)) - belief.cost(vector)[1]
            signs = np.sign(uphill)
            strides = np.minimum(strides * np.where(signs * last_signs < 0, 0.5, 1.2), 1.0)
            vector, last_signs = vector + strides * signs, signs
        self.noise = float(np.sqrt(noise))

    def combination(self, points: Array, factors: Array) -> tuple[float, float]:
        """The mean and the standard deviation of Σ factor · f(point)."""
        features = self._covariance.embed(points)
        cross = factors @ self._covariance.between(features, self._features)
        own = factors @ self._covariance.between(features, features) @ factors
        variance = own - cross @ self._inverse @ cross
        return float(cross @ self._weights), max(float(variance), 0.0) ** 0.5
