"""The chance that a trial fails: a GP fitted to 1 for each failure and 0 for each success.

    k(x, x') = 1 + (1 − luck)·exp(−‖r·(x − x')‖) + luck·[same trial]

This kernel is rough, so between a success and a failure the chance rises in a nearly straight
line, however close the two are. That lets it follow a boundary of any shape. The evidence picks
each parameter's relevance r, and the share of the failures that is luck.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from parbo.search.gp.layout import Array, Layout, Mask, squared_distances

_LUCKS = (0.003, 0.1, 0.95)  # a sharp boundary, a blurred one, and failures that strike anywhere
_POINTS = 64  # of either kind; a fit's time is cubic in them
_RELEVANCE_STEP = 3.0  # the factor by which one relevance may change at a time
_RELEVANCE_DEVIATION = 1.5  # of the prior of its logarithm: a few parameters usually decide
_RELEVANCE_GROWTH = 0.1  # of the trials, before the relevances are searched again, which is slow
_MOST_RISK = 0.08  # about the share of trials that fail when the best point lies on a boundary
_TIMES_USUAL = 1.5  # this many times the chance in the safest places is allowed on top
_RECENT = 20  # trials, whose failures make the search cautious
_CAUTION = 2.0  # times their rate of failure: the chance that is added far from every success
_WALL = 1e12  # per unit of chance above the limit; no expected gain outweighs it


class _Fit(NamedTuple):
    """The GP for one share of luck."""

    luck: float
    log_evidence: float
    weights: Array  # K⁻¹y

    @classmethod
    def of(cls, likeness: Array, failed: Mask, luck: float) -> _Fit:
        """The evidence is that under the likeliest overall variance."""
        factor = cho_factor(1 + (1 - luck) * likeness + luck * np.eye(len(failed)))
        weights = cho_solve(factor, failed.astype(float))
        misfit = len(failed) / 2 * np.log(failed @ weights)
        return cls(luck, -misfit - np.log(factor[0].diagonal()).sum(), weights)

    def chance(self, likeness: Array) -> Array:
        """The posterior mean at points, from their likeness to each trial."""
        mean: Array = self.weights.sum() + (1 - self.luck) * likeness @ self.weights
        return mean.clip(0)


class Risk:
    """Learns where trials fail, and keeps proposals away from there."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._usual_relevance = max(layout.columns, 1) ** -0.5  # the cube's diagonal becomes 1
        self._relevance = np.full(layout.columns, self._usual_relevance)
        self._seen = self._seen_by_relevance = 0

    def update(self, points: Array, failed: Mask) -> None:
        """Take in every finished trial, oldest first. At least one has failed."""
        count = len(points)
        self._recent_rate = failed[-_RECENT:].mean()
        # In a long study a few more successes change little.
        if count - self._seen <= min(count // 25, 8) and not failed[self._seen :].any():
            return
        self._seen = count
        rows = np.concatenate([_thinned(np.flatnonzero(kind)) for kind in (failed, ~failed)])
        self._inputs, self._failed = self._layout.inputs(points[rows]), failed[rows]
        if count > (1 + _RELEVANCE_GROWTH) * self._seen_by_relevance:
            self._seen_by_relevance = count
            self._improve_relevance()
        self._own_likeness = self._likeness(self._inputs, self._relevance)
        self._fits = [_Fit.of(self._own_likeness, self._failed, luck) for luck in _LUCKS]

    def scorer(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """The log of the chance of success, and a wall where that is clearly lower than elsewhere.

        The chance alone would not do: where trials fail, a promised gain is never found false.
        The fit is drawn by its evidence, so that a wall built on bad luck is tested now and then.
        """
        evidence = [fit.log_evidence for fit in self._fits]
        fit = self._fits[np.argmax(evidence + rng.gumbel(size=len(evidence)))]
        succeeded = ~self._failed
        at_successes = fit.chance(self._own_likeness[succeeded])
        usual = np.quantile(at_successes, 0.1) if succeeded.any() else 0.0
        limit = _MOST_RISK + _TIMES_USUAL * usual
        caution = _CAUTION * self._recent_rate * (1 - fit.luck)

        def score(points: Array) -> Array:
            likeness = self._likeness(self._layout.inputs(points), self._relevance)
            strangeness = 1 - likeness[:, succeeded].max(axis=1, initial=0.0)
            chance = fit.chance(likeness) + caution * strangeness
            excess = np.maximum(chance - limit, 0.0)
            return np.asarray(np.log1p(-chance.clip(max=0.99)) - _WALL * excess)

        return score

    def _likeness(self, inputs: Array, relevance: Array) -> Array:
        """exp(−‖r·(x − x')‖) between each of `inputs` and each trial that is held."""
        scales = relevance[self._layout.input_columns]
        return np.exp(-np.sqrt(squared_distances(inputs * scales, self._inputs * scales)))

    def _improve_relevance(self) -> None:
        """Move each parameter's relevance one step, if that raises the posterior."""

        def log_posterior(relevance: Array) -> float:
            fit = _Fit.of(self._likeness(self._inputs, relevance), self._failed, _LUCKS[1])
            z = np.log(relevance / self._usual_relevance) / _RELEVANCE_DEVIATION
            return float(fit.log_evidence - z @ z / 2)

        best = log_posterior(self._relevance)
        for column in range(self._layout.columns):
            for factor in (_RELEVANCE_STEP, 1 / _RELEVANCE_STEP):
                moved = self._relevance.copy()
                moved[column] *= factor
                if (value := log_posterior(moved)) > best:
                    best, self._relevance = value, moved
                    break


def _thinned(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """At most `_POINTS`: half are the latest, and half are spread over the others."""
    if len(rows) <= _POINTS:
        return rows
    half = _POINTS // 2
    spread = np.linspace(0, len(rows) - half - 1, half).astype(np.intp)
    return np.concatenate([rows[spread], rows[-half:]])
