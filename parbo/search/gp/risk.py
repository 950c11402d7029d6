"""The chance that a trial fails: a GP classifier under the Laplace approximation.

The log odds f have the covariance A·(1 + slope · x·x' + exp(−‖x − x'‖²/2ℓ²)). The linear part
carries "larger runs out of memory" to settings that were never tried. The evidence picks A: large
where a boundary separates failures, small where they strike anywhere.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve, cholesky
from scipy.special import expit, log_expit

from parbo.search.gp.covariance import typical_length_scale
from parbo.search.gp.layout import Array, Layout, squared_distances
from parbo.search.gp.model import Mask, Rows, representatives

_AMPLITUDES = (0.1, 3.0, 100.0)
_SLOPE = 8.0
_POINTS = 64  # of either kind
_MOST_RISK = 0.05
_TIMES_USUAL = 2.0  # added to it: the share that fails even in safe places
_WALL = 1e12


class Risk:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._seen = 0

    def update(self, points: Array, failed: Mask) -> None:
        count = len(points)
        if count - self._seen <= min(count // 25, 8):
            return
        self._seen = count
        rows = np.concatenate([_thinned(np.flatnonzero(kind)) for kind in (failed, ~failed)])
        self._inputs, failed = self._embed(points[rows]), failed[rows]
        shape = self._shape(self._inputs)
        self._fits = [_mode(amplitude * shape + 1, failed) for amplitude in _AMPLITUDES]
        self._of_successes = shape[~failed]

    def scorer(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """The log of the chance of success, and a wall where that is clearly lower than elsewhere.

        The chance alone would not do: where trials fail, a promised gain is never found false.
        A is drawn by its evidence, so that a wall built on bad luck is tested now and then.
        """
        evidence = [log_evidence for log_evidence, _ in self._fits]
        drawn = np.argmax(evidence + rng.gumbel(size=len(evidence)))
        amplitude, weights = _AMPLITUDES[drawn], self._fits[drawn][1]
        usual = np.quantile(expit((amplitude * self._of_successes + 1) @ weights), 0.25)
        most = _MOST_RISK + _TIMES_USUAL * usual

        def score(points: Array) -> Array:
            odds = (amplitude * self._shape(self._embed(points)) + 1) @ weights
            return np.asarray(log_expit(-odds) - _WALL * np.maximum(expit(odds) - most, 0.0))

        return score

    def _embed(self, points: Array) -> Array:
        inputs = self._layout.inputs(points)
        inputs[:, : len(self._layout.ordered)] -= 0.5
        return inputs

    def _shape(self, inputs: Array) -> Array:
        squares = squared_distances(inputs, self._inputs) / typical_length_scale(self._layout) ** 2
        return np.asarray(1 + _SLOPE * inputs @ self._inputs.T + np.exp(-squares / 2))


def _thinned(rows: Rows) -> Rows:
    """The latest, and a spread of the others."""
    return rows[representatives(-rows.astype(float), np.ones(len(rows), dtype=bool), _POINTS)]


def _mode(covariance: Array, failed: Mask) -> tuple[float, Array]:
    """The log evidence, and the weights of the likeliest f (Rasmussen and Williams 2006, 3.4)."""
    odds, weights = np.zeros((2, len(failed)))
    for _ in range(15):
        chance = expit(odds)
        root = np.sqrt(chance * (1 - chance))
        lower = cholesky(np.eye(len(root)) + root[:, None] * covariance * root, lower=True)
        target = root**2 * odds + failed - chance
        weights = target - root * cho_solve((lower, True), root * (covariance @ target))
        odds, before = covariance @ weights, odds
        if np.abs(expit(odds) - expit(before)).max() < 0.01:
            break
    fit = log_expit(np.where(failed, odds, -odds)).sum() - weights @ odds / 2
    return float(fit - np.log(lower.diagonal()).sum()), weights
