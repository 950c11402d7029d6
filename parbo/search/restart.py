"""A second search that begins afresh once the first has stalled, to find another basin.

A GP that has seen the bottom of one basin rates every other by its rim, and so never goes down
it. A restart knows only its own results, so it follows whichever slope it finds. The first search
sees those results too, and takes over if they beat its best.
"""

from __future__ import annotations

import numpy as np

from parbo.search.gp.layout import Array, Mask
from parbo.search.gp.model import Observations

# Results with no gain, after which a search has stalled.
_PATIENCE_PER_COLUMN = 8
_LEAST_PATIENCE = 60
_LEAST_GAIN = 0.01  # as a share of the best loss; a smaller one only polishes it


def has_stalled(data: Observations) -> bool:
    """Whether the latest results have gained next to nothing on those before."""
    losses = data.losses[data.eligible] / 2  # whose differences cannot overflow
    patience = max(_PATIENCE_PER_COLUMN * data.points.shape[1], _LEAST_PATIENCE)
    if len(losses) < 2 * patience:
        return False
    best = losses.min()
    # A loss may have a large constant in it, so the gain since the start also limits the scale.
    scale = min(abs(best), np.median(losses[:patience]) - best)
    return bool(losses[:-patience].min() - best <= _LEAST_GAIN * scale)


class Restart:
    """Remembers which points it has proposed. A resumed run begins a new one."""

    def __init__(self, seen: int) -> None:
        """`seen` rows of the search's data came before it."""
        self._points: set[bytes] = set()
        self._rows = np.zeros(0, dtype=np.intp)
        self._seen = seen

    def claim(self, point: Array) -> None:
        self._points.add(point.tobytes())

    def owns(self, points: Array) -> Mask:
        return np.array([point.tobytes() in self._points for point in points], dtype=bool)

    def own_data(self, data: Observations) -> Observations:
        """Its part of the search's data, whose rows are only ever appended."""
        new = self._seen + np.flatnonzero(self.owns(data.points[self._seen :]))
        self._rows, self._seen = np.concatenate([self._rows, new]), len(data.points)
        return data.take(self._rows)
