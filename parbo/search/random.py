"""Random search: uniform on each parameter's own scale."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from parbo.search.grid import scattered
from parbo.search.state import MOST_MISSES, SearchState
from parbo.space.space import Params

_DRAWS_BEFORE_WALKING = 2_000  # if `valid` refuses so many in a row, more would take too long
_MOST_FINITE_DRAWS = 100  # if so many in a row are refused, few points are left


class RandomSampler:
    """Draws each parameter independently, and never the same point twice."""

    def propose(self, search: SearchState) -> Params:
        return search.first_allowed(_draws(search))


def _draws(search: SearchState) -> Iterator[Params]:
    space = search.space
    uniform = (space.decode(search.rng.random(len(space.searched))) for _ in itertools.count())
    if space.size > MOST_MISSES:
        yield from itertools.islice(uniform, _DRAWS_BEFORE_WALKING)
        yield from search.walk_from_valid()
    yield from itertools.islice(uniform, None if space.size == math.inf else _MOST_FINITE_DRAWS)
    # A finite space is nearly used up, so go through it.
    axes = {name: kind.grid(int(kind.size)) for name, kind in space.searched.items()}
    yield from scattered(axes, int(search.rng.integers(2**62)))
