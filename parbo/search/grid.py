"""Grid search. The grid is never built: each point is computed from its number."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from parbo.errors import SpaceExhausted
from parbo.search.state import SearchState
from parbo.space.notations import check_grid_points
from parbo.space.space import Params

DEFAULT_POINTS = 5  # both ends, the middle and the quarters


class GridSampler:
    """`grid_points` values of each range, and every listed value, in a scattered order."""

    def __init__(self, grid_points: int | None = None) -> None:
        given = grid_points is not None
        self._points = check_grid_points("grid_points", grid_points) if given else DEFAULT_POINTS
        self._unvisited: Iterator[Params] | None = None

    def propose(self, search: SearchState) -> Params:
        if self._unvisited is None:
            space = search.space
            axes = {
                name: parameter.grid(space.grid_points.get(name, self._points))
                for name, parameter in space.searched.items()
            }
            if search.allow_repeats:  # round after round, from where an earlier run ended
                starts = itertools.repeat(search.seed + search.taken)
                self._unvisited = (params for at in starts for params in scattered(axes, at))
            else:
                self._unvisited = scattered(axes, search.seed)
        try:
            return search.first_allowed(self._unvisited)
        except SpaceExhausted:
            raise SpaceExhausted(
                "every point of the grid is tried or running; raise grid_points"
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_unvisited": None}


def scattered(axes: Mapping[str, Sequence[Any]], start: int) -> Iterator[Params]:
    """Each combination once. A golden-ratio stride lets a small budget vary every axis."""
    total = math.prod(map(len, axes.values()))
    stride = (math.isqrt(5 * total * total) - total) // 2
    while math.gcd(stride, total) != 1:
        stride += 1
    for count in range(total):
        number, params = (start + count) * stride % total, {}
        for name, values in axes.items():
            number, index = divmod(number, len(values))
            params[name] = values[index]
        yield params
