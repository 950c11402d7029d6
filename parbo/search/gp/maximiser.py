"""Maximises a score by bulk evaluation: a broad draw, then shrinking rounds around the best.

Every candidate is a real point of the space, so integers and choices are never rounded afterwards.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parbo.search.gp.layout import Array, Layout

# Candidates in each stage. A proposal's time grows with their sum, and more find little better.
_UNIFORM = 96
_NEAR_LEADERS = 192
_ROUNDS = 3
_PER_ROUND = 96
_SHARE_OF_JUMPS = 0.3  # moves that draw a column afresh, to leave a local maximum

# In a turned region. Its steps are long and its rounds few, since a search that finds the exact
# maximum crowds its results together, and the region then shrinks before it has arrived.
_TURNED_LEADERS = 5
_TURNED_STEP = 1.3  # deviations of the better results
_TURNED_ROUNDS = 2
_SHARE_OF_NEW_CHOICES = 0.1  # the leaders' choices have long been the best


@dataclass(frozen=True)
class Maximiser:
    """Its methods give distinct candidates, best first. Only valid ones are refined."""

    score: Callable[[Array], Array]
    layout: Layout
    rng: np.random.Generator
    is_valid: Callable[[Array], bool]

    def along_axes(self, leaders: Array, length_scales: Array) -> Array:
        """Search the whole box. Near a good point, change few parameters at a time."""
        layout, rng = self.layout, self.rng
        scales = np.minimum(length_scales, 1.5 * layout.width)

        def near(centres: Array, count: int, shortest: float, longest: float) -> Array:
            """Each moves a random subset of a centre's columns, by a share of the scales."""
            centres = centres[rng.integers(len(centres), size=count)]
            pick, jump, anywhere = rng.random((3, *centres.shape))
            share, size = rng.random((2, count, 1))
            moves = (pick < share**2) | (pick == pick.min(axis=1, keepdims=True))
            widths = np.maximum(shortest * (longest / shortest) ** size * scales, 0.8 * layout.cell)
            stepped = centres + widths * rng.standard_normal(centres.shape) * ~layout.is_choice
            # Jumps overshoot the range, since optima often lie on a bound.
            anywhere += 0.6 * (anywhere - 0.5) * ~layout.is_choice
            anywhere = layout.low + layout.width * anywhere
            jumps = jump < np.where(layout.is_choice, 0.7, _SHARE_OF_JUMPS)
            return np.where(moves, np.where(jumps, anywhere, stepped), centres)

        uniform = layout.low + layout.width * rng.random((_UNIFORM, layout.columns))
        first = np.vstack([uniform, near(leaders, _NEAR_LEADERS, 0.005, 0.5)])
        return self._refined(
            first,
            leaders,
            _ROUNDS,
            lambda best, finished: near(best, _PER_ROUND, 0.003, 0.4 * 0.6**finished),
        )

    def in_all_directions(self, leaders: Array, spread: Array) -> Array:
        """Search a turned region, with normal steps in all its coordinates at once."""
        layout, rng = self.layout, self.rng

        def near(centres: Array, count: int, step: float) -> Array:
            centres = layout.turned(centres)[rng.integers(len(centres), size=count)]
            change, anywhere = rng.random((2, *centres.shape))
            choices = np.where(change < _SHARE_OF_NEW_CHOICES, anywhere, centres)
            stepped = centres + step * spread * rng.standard_normal(centres.shape)
            return np.where(layout.is_choice, choices, stepped)

        return self._refined(
            near(leaders[:_TURNED_LEADERS], _NEAR_LEADERS, _TURNED_STEP),
            leaders,
            _TURNED_ROUNDS,
            lambda best, finished: near(best, _PER_ROUND, _TURNED_STEP / 2 ** (finished + 1)),
        )

    def _refined(
        self, first: Array, leaders: Array, rounds: int, around: Callable[[Array, int], Array]
    ) -> Array:
        """Each round adds `around(best, rounds finished)`, for ever fewer of the best."""
        points = self.layout.snap(first)
        scores = self.score(points)
        for finished in range(rounds):
            valid = (row for row in np.argsort(-scores) if self.is_valid(points[row]))
            best = points[list(itertools.islice(valid, rounds + 1 - finished))]
            more = self.layout.snap(around(best if len(best) else leaders, finished))
            points, scores = np.vstack([points, more]), np.concatenate([scores, self.score(more)])
        ranked: Array = points[np.unique(-scores, return_index=True)[1]]
        return ranked
