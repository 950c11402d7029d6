"""The GPs of a search: one for each goal and each constraint, one of failures and one of time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.model import FIT_POINTS, FittedGP, Observations, Surrogate
from parbo.search.gp.region import Region
from parbo.search.gp.risk import Risk
from parbo.search.gp.score import Criteria
from parbo.search.gp.settings import KernelLike
from parbo.search.hints import Hints
from parbo.search.restart import Restart, has_stalled
from parbo.search.state import SearchState
from parbo.space.space import Params

_FEWEST_DURATIONS = 5  # before which a model of time would be a guess
_BOLDNESS_WITH_PRUNING = 1.5  # a long shot that misses costs only its first steps


class Surrogates:
    """Feeds a search's tables to its GPs. Each is brought up to date only when it is asked for."""

    def __init__(
        self,
        search: SearchState,
        layout: Layout,
        kernel: KernelLike,
        hints: Hints,
        restart: Restart | None = None,
    ) -> None:
        """With a `restart`, the goal's GPs see only that one's trials."""
        self._search, self._layout, self._kernel = search, layout, kernel
        self.hints, self._restart = hints, restart
        self.restarted: Surrogates | None = None  # those of the second search, if there is one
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

    def has_stalled(self) -> bool:
        return has_stalled(self.goal_data())

    def begun_afresh(self) -> Surrogates:
        """Those of a restart, which has no results yet."""
        restart = Restart(len(self._data(0).points))
        return Surrogates(self._search, self._layout, self._kernel, self.hints, restart)

    def note_proposal(self, params: Params) -> None:
        if self._restart is not None:
            self._restart.claim(np.array(self._search.space.encode(params), dtype=float))

    def criteria(self, is_local: bool) -> Criteria:
        """What the next proposal is scored by. A local one uses the region's GP of the goal."""
        search = self._search
        surrogates: Sequence[Region | Surrogate] = [self.region] if is_local else self._goals
        goals = [
            surrogate.update(self.goal_data(index), self.hints.trends(index))
            for index, surrogate in enumerate(surrogates)
        ]
        return Criteria(
            goals,
            contenders=goals[0].leaders if len(goals) == 1 else search.points[search.contenders],
            bounds=self._bounds(),
            risk=self._updated_risk(),
            log_seconds=self._log_seconds(),
            cost_exponent=search.time_left or 0,
            boldness=_BOLDNESS_WITH_PRUNING if search.prunes else 1.0,
            is_local=is_local,
            log_prior=self.hints.log_prior(search.rng),
        )

    def goal_data(self, index: int = 0) -> Observations:
        data = self._data(index)
        return data if self._restart is None else self._restart.own_data(data)

    def running(self) -> Array:
        running = self._search.running
        return running if self._restart is None else running[self._restart.owns(running)]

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
