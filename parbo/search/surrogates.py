"""The GPs of a search: one for each goal and each constraint, one of failures and one of time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from parbo.search.gp.layout import Layout
from parbo.search.gp.model import FIT_POINTS, FittedGP, Observations, Surrogate
from parbo.search.gp.region import Region
from parbo.search.gp.risk import Risk
from parbo.search.gp.score import Criteria
from parbo.search.gp.settings import KernelLike
from parbo.search.hints import Hints
from parbo.search.state import SearchState

_FEWEST_DURATIONS = 5  # before which a model of time would be a guess


class Surrogates:
    """Feeds a search's tables to its GPs. Each is brought up to date only when it is asked for."""

    def __init__(
        self, search: SearchState, layout: Layout, kernel: KernelLike, hints: Hints
    ) -> None:
        self._search, self.hints = search, hints
        self.region = Region(layout, kernel)
        goals, bounds = search.goals, search.goals.bounds
        # One goal needs detail only among its best results. Several need all of their front.
        is_focused = len(goals) == 1
        self._goals = [
            Surrogate(layout, kernel, is_focused=is_focused, theta=hints.theta) for _ in goals.signs
        ]
        self._constraints = [Surrogate(layout, kernel) for _ in bounds]
        self._risk = Risk(layout)
        self._seconds = Surrogate(layout, "matern52")

    def are_those_of(self, search: SearchState, hints: Hints) -> bool:
        return self._search is search and self.hints is hints

    def criteria(self, is_local: bool) -> Criteria:
        """What the next proposal is scored by. A local one uses the region's GP of the goal."""
        search = self._search
        surrogates: Sequence[Region | Surrogate] = [self.region] if is_local else self._goals
        goals = [
            surrogate.update(self._data(index), self.hints.trends(index))
            for index, surrogate in enumerate(surrogates)
        ]
        return Criteria(
            goals,
            contenders=goals[0].leaders if len(goals) == 1 else search.points[search.contenders],
            bounds=self._bounds(),
            risk=self._updated_risk(),
            log_seconds=self._log_seconds(),
            cost_exponent=search.time_left or 0,
            is_local=is_local,
            log_prior=self.hints.log_prior(search.rng),
        )

    def _data(self, index: int) -> Observations:
        return Observations(*self._search.model_data(index), self._search.model_errors(index))

    def _bounds(self) -> list[tuple[FittedGP, float, float]]:
        search = self._search
        pairs = zip(self._constraints, search.goals.bounds.values(), strict=True)
        return [
            (surrogate.update(self._data(index)), low, high)
            for index, (surrogate, (low, high)) in enumerate(pairs, len(search.goals))
        ]

    def _updated_risk(self) -> Risk | None:
        failed = self._search.failures.values(0) > 0
        if not failed.any():
            return None
        self._risk.update(self._search.failures.points, failed)
        return self._risk

    def _log_seconds(self) -> FittedGP | None:
        timed = self._search.durations
        if not self._search.time_left or len(timed) < _FEWEST_DURATIONS:
            return None
        is_recent = np.arange(len(timed)) >= len(timed) - FIT_POINTS  # where the search now is
        return self._seconds.update(Observations(timed.points, timed.values(0), is_recent))
