"""The GPs of a search: one for each goal and each constraint, one of failures and one of time."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from parbo.bayes.layout import Array, Layout
from parbo.bayes.model import Belief, Mask, Model
from parbo.bayes.risk import Risk
from parbo.bayes.score import Beliefs
from parbo.bayes.settings import KernelLike
from parbo.samplers.state import SearchState

_FEWEST_DURATIONS = 5


class Models:
    def __init__(self, search: SearchState, layout: Layout, kernel: KernelLike) -> None:
        self.search = search
        self._layout, self._kernel = layout, kernel
        self._models: dict[Hashable, Model] = {}
        self._risk = Risk(layout)

    def _update(self, name: Hashable, points: Array, values: Array, eligible: Mask) -> Belief:
        if name not in self._models:
            self._models[name] = Model(self._layout, self._kernel, has_steps=name == "steps")
        return self._models[name].update(points, values, eligible)

    def metric(self, index: int) -> Belief:
        """Of a goal's loss; after the goals, of a constrained metric."""
        search = self.search
        if index == 0 and (steps := search.steps) is not None:
            return self._update("steps", steps.points, steps.values(0), steps.values(1) > 0)
        return self._update(index, search.points, search.results.values(index), search.contenders)

    def bounds(self) -> list[tuple[Belief, float, float]]:
        goals = self.search.goals
        return [(self.metric(i), *ends) for i, ends in enumerate(goals.bounds.values(), len(goals))]

    def beliefs(self) -> Beliefs:
        search = self.search
        risk = log_seconds = None
        if (failed := search.failures.values(0)).any():
            risk = self._risk
            risk.update(search.failures.points, failed > 0)
        if search.time_left and len(timed := search.durations) >= _FEWEST_DURATIONS:
            latest = np.arange(len(timed)) >= len(timed) - 128
            log_seconds = self._update("seconds", timed.points, timed.values(0), latest)
        goals = [self.metric(index) for index in range(len(search.goals))]
        contenders = goals[0].leaders if len(goals) == 1 else search.points[search.contenders]
        return Beliefs(goals, contenders, self.bounds(), risk, log_seconds, search.time_left or 0)
