"""A normal distribution round the better results, for objectives that are rugged or noisy.

A model's best guesses there all fall into one ripple. Draws from the cloud stay apart, and so its
centre follows the objective's overall shape, as in an evolution strategy.
"""

from __future__ import annotations

import math

import numpy as np

from parbo.search.gp.layout import Array, Layout

# Results that shape the cloud. With more it shrinks too slowly, and with fewer it settles too soon.
_MEMBERS_PER_COLUMN = 3
_FEWEST_MEMBERS = 20
_LEAST_GAP = 0.5  # between two members, as a share of the gap that so many draws would have
_FURTHEST = 2.0  # deviations; one good result far away must not keep the cloud wide
_LEAST_SPREAD = 0.25  # cells; a whole number on which all agree must still move now and then


def weighted_centre(best_first: Array) -> Array:
    """The mean with the weights of CMA-ES, ln(n + ½) − ln(rank)."""
    weights = math.log(len(best_first) + 0.5) - np.log(np.arange(1, len(best_first) + 1))
    centre: Array = weights @ best_first / weights.sum()
    return centre


def least_deviations(layout: Layout) -> Array:
    """For a continuous column it only keeps a division safe."""
    deviations: Array = _LEAST_SPREAD * layout.cell + 1e-10
    return deviations


class Cloud:
    """It starts as wide as the space, and shrinks as better results gather."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._members = np.full((1, layout.columns), 0.5)
        self._centre = self._members[0]
        self._deviations = np.full(layout.columns, math.sqrt(1 / 12))  # of a uniform draw

    def follow(self, best_first: Array) -> None:
        """Move to the best of these points. A crowd of them counts as one."""
        ordered = self._layout.ordered
        count = max(_MEMBERS_PER_COLUMN * len(ordered), _FEWEST_MEMBERS)
        gap = _LEAST_GAP * math.sqrt(len(ordered)) * count ** (-1 / len(ordered))
        scaled = (best_first / self._deviations)[:, ordered]
        rows, members = np.arange(len(scaled)), list[int]()
        while len(rows) and len(members) < count:
            members.append(rows[0])
            rows = rows[np.linalg.norm(scaled[rows] - scaled[rows[0]], axis=1) > gap]
        self._members = best_first[members]
        median, reach = np.median(self._members, axis=0), _FURTHEST * self._deviations
        drawn_in = np.clip(self._members, median - reach, median + reach)
        self._centre = weighted_centre(drawn_in)
        deviations = np.sqrt(np.mean((drawn_in - self._centre) ** 2, axis=0))
        self._deviations = np.maximum(deviations, least_deviations(self._layout))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Points of the space. Each takes its choices from one of the members."""
        drawn = rng.normal(self._centre, self._deviations, (count, self._layout.columns))
        members = rng.choice(self._members, count)
        return self._layout.snap(np.where(self._layout.is_choice, members, drawn))
