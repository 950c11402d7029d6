"""Maximises a score by bulk evaluation: a broad draw, then shrinking rounds around the best.

Every candidate is a real point of the space, so integers and choices are never rounded afterwards.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from parbo.search.gp.layout import Array, Layout

# Candidates in each stage. A proposal's time grows with their sum, and more find little better.
_UNIFORM = 96
_NEAR_LEADERS = 192
_ROUNDS = 3
_PER_ROUND = 96
_SHARE_OF_JUMPS = 0.3  # moves that draw a column afresh, to leave a local maximum


def ranked_candidates(
    score: Callable[[Array], Array],
    leaders: Array,
    length_scales: Array,
    layout: Layout,
    rng: np.random.Generator,
    is_valid: Callable[[Array], bool],
) -> Array:
    """Distinct candidates, best first. Only valid ones are refined."""
    scales = np.minimum(length_scales, 1.5 * layout.width)

    def near(centres: Array, count: int, shortest: float, longest: float) -> Array:
        """Each moves a random subset of a centre's columns, mostly few."""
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
    local = near(leaders, _NEAR_LEADERS, 0.005, 0.5)
    points = layout.snap(np.vstack([uniform, local]))
    scores = score(points)
    for finished in range(_ROUNDS):
        valid = (row for row in np.argsort(-scores) if is_valid(points[row]))
        best = points[list(itertools.islice(valid, _ROUNDS + 1 - finished))]
        best = best if len(best) else leaders
        more = layout.snap(near(best, _PER_ROUND, 0.003, 0.4 * 0.6**finished))
        points, scores = np.vstack([points, more]), np.concatenate([scores, score(more)])
    ranked: Array = points[np.unique(-scores, return_index=True)[1]]
    return ranked
