"""A second GP, of the box around the better results alone.

It has its own length scales and warp, so it resolves what is a small detail to the whole space's.
"""

from __future__ import annotations

import numpy as np

from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import FittedGP, Mask, Surrogate, Trends
from parbo.search.gp.settings import KernelLike

# The box holds the better results. Fewer would close it round a local optimum.
_SHARE_OF_RESULTS = 0.45
_MOST_RESULTS = 128  # as many as a fit uses
_GROWTH = 0.2  # of the data, before the box is drawn again
_MOST_BETWEEN_BOXES = 200  # results, so that the box keeps shrinking in a long study


class Region:
    """A box that follows the better results, and the surrogate of what lies in it."""

    def __init__(self, layout: Layout, kernel: KernelLike) -> None:
        self.layout = self._whole = layout
        self._kernel = kernel
        self._drawn = 0  # rows when the box was drawn

    def update(
        self, points: Array, losses: Array, eligible: Mask, trends: Trends | None = None
    ) -> FittedGP:
        """As `Surrogate.update`."""
        if len(losses) - self._drawn >= min(_GROWTH * self._drawn, _MOST_BETWEEN_BOXES):
            self._drawn = len(losses)
            self._draw(points[eligible], losses[eligible])
        inside = self.layout.contains(points)
        return self._model.update(points[inside], losses[inside], eligible[inside], trends)

    def _draw(self, points: Array, losses: Array) -> None:
        whole = self._whole
        count = max(whole.columns + 5, min(int(_SHARE_OF_RESULTS * len(losses)), _MOST_RESULTS))
        better = points[np.argsort(losses)[:count]]
        margin = 0.05 * np.ptp(better, axis=0) + whole.cell + whole.is_choice + 1e-9
        self.layout = whole.within(better.min(axis=0) - margin, better.max(axis=0) + margin)
        self._model = Surrogate(self.layout, self._kernel, is_focused=True)
