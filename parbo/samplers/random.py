"""Random search: uniform on each parameter's own scale."""

from __future__ import annotations

import math

from parbo.samplers.grid import scattered
from parbo.samplers.state import SearchState
from parbo.space import Params


class RandomSampler:
    def propose(self, search: SearchState) -> Params:
        space = search.space
        for _ in range(100):
            params = space.decode(search.rng.random(len(space.searched)))
            if search.is_new(params):
                return params
        if space.size == math.inf:
            return params
        # A finite space is nearly used up, so go through it.
        axes = {name: kind.grid(int(kind.size)) for name, kind in space.searched.items()}
        return next(filter(search.is_new, scattered(axes, int(search.rng.integers(2**62)))), params)
