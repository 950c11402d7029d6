"""Samplers: trials in, params out."""

from __future__ import annotations

from typing import Any

from parbo import checks
from parbo.samplers.bayes import BayesSampler
from parbo.samplers.grid import GridSampler
from parbo.samplers.random import RandomSampler
from parbo.samplers.state import Sampler, SearchState
from parbo.space import Space

__all__ = ["Sampler", "SearchState", "make_sampler"]


def make_sampler(
    sampler: object, space: Space, *, grid_points: int | None, **bayes_options: Any
) -> Sampler:
    # All are built, so that an option is checked even while another sampler is being tried.
    named: dict[str, Sampler] = {
        "bayes": BayesSampler(space, **bayes_options),
        "random": RandomSampler(),
        "grid": GridSampler(grid_points),
    }
    if isinstance(sampler, str):
        return named[checks.one_of("sampler", sampler, named)]
    if not isinstance(sampler, Sampler) or isinstance(sampler, type):
        raise TypeError(
            f"sampler must be {', '.join(map(repr, named))} or an object with a method "
            f"propose(search), got {checks.show(sampler)}"
        )
    return sampler
