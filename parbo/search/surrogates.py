"""The GPs of a search: one for each goal and each constraint, one of failures and one of time."""

from __future__ import annotations

import numpy as np

from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import FittedGP, Mask, Surrogate
from parbo.search.gp.region import Region
from parbo.search.gp.risk import Risk
from parbo.search.gp.score import Criteria
from parbo.search.gp.settings import KernelLike
from parbo.search.state import SearchState

_FEWEST_DURATIONS = 5  # before which a model of time would be a guess


class Surrogates:
    """Feeds a search's tables to its GPs. Each is brought up to date only when it is asked for."""

    def __init__(self, search: SearchState, layout: Layout, kernel: KernelLike) -> None:
        self.search = search
        self._layout, self._kernel = layout, kernel
        self._models: dict[tuple[int, bool], Surrogate] = {}
        self._risk = Risk(layout)
        self._seconds = Surrogate(layout, "matern52")
        self.region = Region(layout, kernel, has_steps=search.steps is not None)

    def _data(self, index: int) -> tuple[Array, Array, Mask]:
        search = self.search
        if index == 0 and (steps := search.steps) is not None:
            return steps.points, steps.values(0), steps.values(1) > 0
        return search.points, search.results.values(index), search.contenders

    def metric(self, index: int, is_focused: bool = False) -> FittedGP:
        """The GP of a goal's loss. Indices after the goals are the constrained metrics."""
        if (index, is_focused) not in self._models:
            has_steps = index == 0 and self.search.steps is not None
            self._models[index, is_focused] = Surrogate(
                self._layout, self._kernel, has_steps, is_focused
            )
        return self._models[index, is_focused].update(*self._data(index))

    def criteria(self, is_local: bool) -> Criteria:
        """What the next proposal is scored by. A local one uses the region's GP of the goal."""
        search, count = self.search, len(self.search.goals)
        if count == 1:
            goals = [self.region.update(*self._data(0)) if is_local else self.metric(0, True)]
            contenders = goals[0].leaders
        else:
            goals, contenders = [*map(self.metric, range(count))], search.points[search.contenders]
        limits = enumerate(search.goals.bounds.values(), count)
        bounds = [(self.metric(index), low, high) for index, (low, high) in limits]
        risk = log_seconds = None
        if (failed := search.failures.values(0)).any():
            risk = self._risk
            risk.update(search.failures.points, failed > 0)
        if search.time_left and len(timed := search.durations) >= _FEWEST_DURATIONS:
            latest = np.arange(len(timed)) >= len(timed) - 128
            log_seconds = self._seconds.update(timed.points, timed.values(0), latest)
        return Criteria(
            goals, contenders, bounds, risk, log_seconds, search.time_left or 0, is_local
        )
