"""Expected hypervolume improvement, for goals with independent GPs. Lower values are better.

The region that no known result dominates is cut into boxes [l, u]. A new result's expected share
of a box is Π_i (EI_i(u_i) − EI_i(l_i)), where EI_i(b) is goal i's expected improvement on b.
A front has a row for each point and a column for each goal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp

from parbo.search.gp.acquisitions import log_expected_improvement
from parbo.search.gp.layout import Array
from parbo.search.gp.warp import Warp

Gain = Callable[[Sequence[tuple[Array, Array]]], Array]  # each goal's mean and deviation to a score

_MOST_EXACT_GOALS = 3  # beyond it, the number of boxes grows faster than the front
_MOST_BOXES = 128  # a score's time is linear in them
_BEYOND = 0.1  # of the front's extent: the room past its ends, so that extending it counts too
_LEAST_ROOM = 0.05  # in warped units, for a front of one point, which has no extent
_TINY = 1e-3  # in warped units; it stands for a length of zero


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """Lower and upper corners of boxes that tile what `front` leaves open; two or three goals.

    A sweep along the third goal keeps the staircase of the first two, as strips. The area that a
    point takes from the strips was open up to that point's third value, so it becomes boxes.
    """
    if front.shape[1] == 2:  # as three goals, where every point is infinitely good on the third
        flat = np.column_stack([front, np.full(len(front), -math.inf)])
        lower, upper = open_boxes(flat, np.append(reference, 0.0))
        return lower[:, :2], upper[:, :2]
    x_end, y_end, z_end = reference.tolist()
    strips = [(-math.inf, x_end, y_end)]  # each is open from its left to its right, below its top
    boxes = []
    inside = front[(front < reference).all(axis=1)]
    for x, y, z in sorted(inside.tolist(), key=lambda point: point[2]):
        taken = [(max(left, x), right, top) for left, right, top in strips if right > x and top > y]
        if not taken:  # an earlier point dominates this one
            continue
        if z > -math.inf:
            boxes += [(left, y, -math.inf, right, top, z) for left, right, top in taken]
        end = taken[-1][1]
        before = [(left, min(right, x), top) for left, right, top in strips if left < x]
        after = [(left, right, top) for left, right, top in strips if left >= end]
        strips = [*before, (x, end, y), *after]
    boxes += [(left, -math.inf, -math.inf, right, top, z_end) for left, right, top in strips]
    corners = np.array(boxes)
    return corners[:, :3], corners[:, 3:]


def _one_direction(front: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The open box at which a random ray meets the front: a Chebyshev scalarisation."""
    extent = np.ptp(front, axis=0) + _TINY
    origin = front.min(axis=0) - _BEYOND * extent
    ray = rng.dirichlet(np.ones(front.shape[1])) * extent
    corner = origin + ray * ((front - origin) / ray).max(axis=1).min()
    return np.full((1, len(corner)), -math.inf), corner[None]


def front_gain(front: Array, warps: Sequence[Warp], rng: np.random.Generator) -> Gain:
    """The log of the volume that a candidate is expected to add to what `front` dominates.

    `front` is in the GPs' warped values, but the volume is in the goals' own units.
    """
    if len(warps) > _MOST_EXACT_GOALS:
        lower, upper = _one_direction(front, rng)
    else:
        reference = front.max(axis=0) + _BEYOND * np.ptp(front, axis=0) + _LEAST_ROOM
        lower, upper = open_boxes(front, reference)
    if len(upper) > _MOST_BOXES:  # another random part of a long front at each proposal
        kept = rng.choice(len(upper), _MOST_BOXES, replace=False)
        lower, upper = lower[kept], upper[kept]

    # Within a box, each warp is taken to be straight, with its slope at the centre.
    centres = (np.where(np.isinf(lower), upper - _TINY, lower) + upper) / 2
    log_weights = np.sum([warp.log_stretch(centres[:, i]) for i, warp in enumerate(warps)], axis=0)
    # Boxes share their bounds, so EI is worked out once for each distinct one.
    bounds = [np.unique(column, return_inverse=True) for column in np.vstack([lower, upper]).T]

    def gain(predictions: Sequence[tuple[Array, Array]]) -> Array:
        log_volumes = log_weights[:, None]  # a row for each box, and a column for each candidate
        for (mean, deviation), (distinct, index) in zip(predictions, bounds, strict=True):
            log_ei = np.full((len(distinct), len(mean)), -math.inf)
            finite = np.isfinite(distinct)
            log_ei[finite] = log_expected_improvement(mean, deviation, distinct[finite, None])
            at_lower, at_upper = np.split(log_ei[index], 2)
            # ln(eᵘ − eˡ) = u + ln(1 − eˡ⁻ᵘ), and rounding must not let l reach u.
            log_share = np.log(-np.expm1(np.minimum(at_lower - at_upper, -1e-12)))
            log_volumes = log_volumes + at_upper + log_share
        return np.asarray(logsumexp(log_volumes, axis=0))

    return gain
