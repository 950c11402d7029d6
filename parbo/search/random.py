"""Random search: uniform on each parameter's own scale."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from parbo.search.grid import scattered
from parbo.search.state import SearchState
from parbo.space.space import Params


class RandomSampler:
    def propose(self, search: SearchState) -> Params:
        return search.first_allowed(_draws(search))


def _draws(search: SearchState) -> Iterator[Params]:
    space = search.space
    for _ in itertools.count() if space.size == math.inf else range(100):
        yield space.decode(search.rng.random(len(space.searched)))
    # A finite space is nearly used up, so go through it.
    axes = {name: kind.grid(int(kind.size)) for name, kind in space.searched.items()}
    yield from scattered(axes, int(search.rng.integers(2**62)))
