"""Expected hypervolume improvement, for goals with independent GPs.

The region that no known result dominates is cut into boxes [l, u]. A new result's expected share
of a box is Π_i (EI_i(u_i) − EI_i(l_i)), where EI_i(b) is goal i's expected improvement on b.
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

_MOST_BOXES = 128


def open_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """Lower and upper corners of boxes that tile what `front` leaves open; two or three goals.

    A sweep along the third goal keeps the staircase of the first two. The area that a point adds
    to it is open until that point's third value.
    """
    if front.shape[1] == 2:
        flat = np.column_stack([front, np.full(len(front), -math.inf)])
        lower, upper = open_boxes(flat, np.append(reference, 0.0))
        return lower[:, :2], upper[:, :2]
    right, top, far = reference.tolist()
    strips = [(-math.inf, right, top)]  # from x, to x, open below y
    boxes = []
    for x, y, z in sorted(front[(front < reference).all(axis=1)].tolist(), key=lambda p: p[2]):
        covered = [(max(a, x), b, high) for a, b, high in strips if b > x and high > y]
        if covered:
            boxes += [(a, y, -math.inf, b, high, z) for a, b, high in covered if z > -math.inf]
            end = covered[-1][1]
            before = [(a, min(b, x), high) for a, b, high in strips if a < x]
            strips = [*before, (x, end, y), *(strip for strip in strips if strip[0] >= end)]
    boxes += [(a, -math.inf, -math.inf, b, high, far) for a, b, high in strips]
    corners = np.array(boxes)
    return corners[:, :3], corners[:, 3:]


def _one_direction(front: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The open box at which a random ray meets the front: a Chebyshev scalarisation."""
    ideal, ranges = front.min(axis=0), np.ptp(front, axis=0) + 1e-3
    ray = rng.dirichlet(np.ones(front.shape[1])) * ranges
    ideal = ideal - 0.1 * ranges
    corner = ideal + ray * ((front - ideal) / ray).max(axis=1).min()
    return np.full((1, len(corner)), -math.inf), corner[None]


def front_gain(front: Array, warps: Sequence[Warp], rng: np.random.Generator) -> Gain:
    """`front` is in the GPs' warped values; the volume is measured in the goals' own units."""
    if len(warps) > 3:
        lower, upper = _one_direction(front, rng)
    else:
        lower, upper = open_boxes(front, front.max(axis=0) + 0.1 * np.ptp(front, axis=0) + 0.05)
    # Each warp is taken as straight within a box.
    sides = zip(warps, np.where(np.isinf(lower), upper - 1e-3, lower).T, upper.T, strict=True)
    log_weights = np.sum([warp.log_stretch((low + high) / 2) for warp, low, high in sides], axis=0)
    if len(upper) > _MOST_BOXES:  # a random part of a long front, at each proposal
        kept = rng.choice(len(upper), _MOST_BOXES, replace=False)
        lower, upper, log_weights = lower[kept], upper[kept], log_weights[kept]
    levels = [np.unique(ends, return_inverse=True) for ends in np.vstack([lower, upper]).T]

    def gain(predictions: Sequence[tuple[Array, Array]]) -> Array:
        total = log_weights[:, None]
        for (mean, deviation), (level, index) in zip(predictions, levels, strict=True):
            table = np.full((len(level), len(mean)), -math.inf)  # the first level is −∞
            table[1:] = log_expected_improvement(mean, deviation, level[1:, None])
            below, above = table[index].reshape(2, len(upper), -1)
            total = total + above + np.log(-np.expm1(np.minimum(below - above, -1e-12)))
        return np.asarray(logsumexp(total, axis=0))

    return gain
