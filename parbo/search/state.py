"""What a sampler sees of a study, kept up to date one trial at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.record.history import History
from parbo.record.trial import FINISHED, Trial
from parbo.search.tables import StepTable, Table
from parbo.space.parameters import Array
from parbo.space.space import Params

MOST_MISSES = 100_000  # points in a row that are tried or invalid, before none is taken to be left


@runtime_checkable
class Sampler(Protocol):
    def propose(self, search: SearchState) -> Mapping[str, Any]:
        """Params to try next. A repeat or an invalid point is refused, and it is asked again."""


class SearchState:
    """The trials that lie in the current space. Points are rows of the unit cube."""

    def __init__(
        self, history: History, valid: Callable[[Params], object] | None, allow_repeats: bool
    ) -> None:
        self.space = history.space
        self.goals = history.goals
        self.seed = history.definition.seed
        self.rng = np.random.default_rng(self.seed)
        self._valid = valid
        self.allow_repeats = allow_repeats
        self.taken = 0  # trials, not counting repeats unless they are allowed
        columns, max_step = len(self.space.searched), history.definition.max_step
        # Each goal's loss, each constrained metric, and whether they are feasible.
        self.results = Table(columns, len(self.goals) + len(self.goals.bounds) + 1)
        self.failures = Table(
            columns, 1
        )  # every finished trial, with 1 if it gave the model nothing
        self.durations = Table(columns, 1)  # the logarithm of the seconds of each result
        self.steps = None if max_step is None else StepTable(columns, max_step)
        self._result_ids: list[int] = []
        self.history = history
        self.trust: dict[str, float] = {}  # from 0 to 1 for each hint; the sampler fills it in
        self._ids: dict[Hashable, int] = {}
        self._running: dict[int, Array] = {}
        for trial in history.trials.values():
            if self.space.contains(trial.params):
                self.observe(trial)

    @property
    def trials(self) -> list[Trial]:
        return list(self.history.trials.values())

    @property
    def points(self) -> Array:
        """Where the results are. Rows are only ever appended."""
        return self.results.points

    @property
    def losses(self) -> Array:
        """The first goal at each of `points`, turned so that lower is better."""
        return self.results.values(0)

    @property
    def contenders(self) -> NDArray[np.bool_]:
        """Which of `points` may be the answer: the feasible ones, or the front."""
        if len(self.goals) == 1:
            return self.results.values(-1).astype(bool)
        on_front = np.isin(self._result_ids, [trial.id for trial in self.history.front])
        return on_front if on_front.any() else self.results.values(-1).astype(bool)

    def result_trial(self, row: int) -> Trial:
        return self.history.trials[self._result_ids[row]]

    @property
    def running(self) -> Array:
        """The points of running and waiting trials, oldest first."""
        shape = len(self._running), len(self.space.searched)
        return np.array(list(self._running.values())).reshape(shape)

    def running_point(self, trial_id: int) -> Array:
        return self._running[trial_id]

    @property
    def time_left(self) -> float | None:
        """As a share of the budget, if the budget is time."""
        run = self.history.run
        if run is None or run.time_limit is None or run.trials is not None:
            return None
        return max(1 - self.history.seconds() / run.time_limit, 0.0)

    def is_valid(self, params: Mapping[str, Any]) -> bool:
        if self._valid is None:
            return True
        complete = self.space.check(params)
        try:
            return bool(self._valid(complete))
        except Exception as error:
            raise ValueError(
                f"valid raised {error!r} at {checks.show(complete)}; it must answer for all "
                "params, in which inactive parameters are absent"
            ) from error

    def is_valid_point(self, point: Array) -> bool:
        return self._valid is None or self.is_valid(self.space.decode(point))

    def is_allowed(self, params: Mapping[str, Any]) -> bool:
        """Whether these params may be proposed: they are valid, and no unwanted repeat."""
        is_new = self.allow_repeats or self.space.key(params) not in self._ids
        return is_new and self.is_valid(params)

    def first_allowed(self, candidates: Iterable[Params]) -> Params:
        most = MOST_MISSES + self.taken  # a resumed grid passes all that it has tried
        for params in filter(self.is_allowed, itertools.islice(candidates, most)):
            return params
        if self._valid is not None and not any(self.is_valid(t.params) for t in self.trials):
            raise ValueError(
                f"valid accepts no point of those tried (up to {MOST_MISSES:,}); loosen it, "
                "or narrow the space around what it accepts"
            )
        raise SpaceExhausted(f"no point is left to propose, after {self.taken} trials")

    def trial_at(self, params: Params) -> Trial | None:
        return self.history.trials.get(self._ids.get(self.space.key(params), -1))

    def observe(self, trial: Trial) -> None:
        point = self._running.get(trial.id)
        if point is None:
            point = self._running[trial.id] = np.array(self.space.encode(trial.params), dtype=float)
            self._ids.setdefault(self.space.key(trial.params), trial.id)
            self.taken = self.taken + 1 if self.allow_repeats else len(self._ids)
        if self.steps is not None:
            curve = self.history.curves.get(trial.id, [])
            self.steps.follow(trial.id, point, curve, self.goals.signs[self.history.goal])
        if trial.state in FINISHED:
            del self._running[trial.id]
            has_curve = trial.state == "pruned" and self.steps and self.steps.has(trial.id)
            self.failures.append(point, not (trial.state == "done" or has_curve))
        if trial.state == "done":
            self._add_result(trial, point)

    def _add_result(self, trial: Trial, point: Array) -> None:
        losses, is_feasible = self.goals.losses(trial.metrics), self.history.may_lead(trial)
        self._result_ids.append(trial.id)
        bounded = [trial.metrics[name] for name in self.goals.bounds]
        self.results.append(point, *losses, *bounded, is_feasible)
        if self.steps is not None:
            self.steps.finish(point, losses[0], is_feasible)
        if trial.started is not None and trial.ended is not None:
            self.durations.append(point, math.log(max(trial.ended - trial.started, 1e-3)))

    def propose_with(self, sampler: Sampler, trial_id: int) -> Params:
        """Hold any sampler to the contract: a point of the space that is allowed."""
        if self.taken >= self.space.size and not self.allow_repeats:
            raise SpaceExhausted(f"all {self.taken} points of the space are tried or running")
        self.rng = np.random.default_rng([self.seed, trial_id])  # a resume draws nothing twice

        def proposal() -> Params:
            params = sampler.propose(self)
            with checks.at(f"the proposal of {type(sampler).__name__}"):
                return self.space.check(params)

        return self.first_allowed(iter(proposal, None))
