"""Samplers: trials in, params out."""

from __future__ import annotations

from typing import Any

from parbo import checks
from parbo.record.events import Definition
from parbo.search.bayes import BayesSampler
from parbo.search.grid import GridSampler
from parbo.search.random import RandomSampler
from parbo.search.state import Sampler
from parbo.space.space import Space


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


def check_combination(sampler: Sampler, definition: Definition) -> None:
    """Refuse options that make no sense together."""
    several = len(definition.goals) > 1
    if several and definition.max_step is not None:
        raise ValueError(
            "max_step needs one goal, since a trial that is hopeless on one may lead on another; "
            "drop max_step, or make the other goals constraints"
        )
    if not isinstance(sampler, BayesSampler):
        return
    used = {
        "several goals": several,
        "constraints": bool(definition.constraints),
        "max_step": definition.max_step is not None,
    }
    for feature in filter(used.get, used):
        if sampler.acquisition.name != "ei":
            raise ValueError(
                f"with {feature} the acquisition must be 'ei', got {sampler.acquisition.name!r}; "
                "drop acquisition"
            )
    if several and sampler.acquisition.margin:
        raise ValueError("a margin is in the units of one goal, and there are several; drop it")
    if several and sampler.method.lie == "best":
        raise ValueError("with several goals there is no best value to lie with; use 'belief'")
