"""Random search: uniform on each parameter's own scale."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from parbo.search.grid import scattered
from parbo.search.state import SearchState
from parbo.space.space import Params

_MOST_FINITE_DRAWS = 100  # if so many in a row are refused, few points are left


class RandomSampler:
    """Draws each parameter independently, and never the same point twice."""

    def propose(self, search: SearchState) -> Params:
        return search.first_allowed(_draws(search))


def _draws(search: SearchState) -> Iterator[Params]:
    space = search.space
    draws = itertools.count() if space.size == math.inf else range(_MOST_FINITE_DRAWS)
    for _ in draws:
        yield space.decode(search.rng.random(len(space.searched)))
    # A finite space is nearly used up, so go through it.
    axes = {name: kind.grid(int(kind.size)) for name, kind in space.searched.items()}
    yield from scattered(axes, int(search.rng.integers(2**62)))
