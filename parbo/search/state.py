"""What a sampler sees of a study, kept up to date one trial at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.record.history import History
from parbo.record.trial import FINISHED, Trial
from parbo.search.gp.layout import Array, Mask
from parbo.search.pruning import Pruner
from parbo.search.tables import Table
from parbo.space.space import Params

MOST_MISSES = 100_000  # refused points in a row before giving up, which takes a few seconds
_MOST_OF_FRONT = 128  # a proposal's time grows with this, and the model holds few more points
_MOST_WALKS = 20  # if all of them end on a tried point, walking leads nowhere
_MOVES_PER_PARAMETER = 20  # in one walk: enough that each parameter moves several times
_SHORTEST_MOVE = 0.01  # of a range; shorter ones would only jitter within a rule's tolerance
_SHORTEST_SECONDS = 1e-3  # so that the logarithm of a duration is finite


@runtime_checkable
class Sampler(Protocol):
    """Anything that chooses the next params."""

    def propose(self, search: SearchState) -> Mapping[str, Any]:
        """Params to try next. A repeat or an invalid point is refused, and it is asked again."""


class SearchState:
    """The trials that lie in the current space. Points are rows of the unit cube.

    Its tables only grow, so the study builds a new one when a finished trial changes or a curve
    starts again.
    """

    def __init__(
        self, history: History, valid: Callable[[Params], object] | None, allow_repeats: bool
    ) -> None:
        self.history = history
        self.space = history.space
        self.goals = history.goals
        self.seed = history.definition.seed
        self.rng = np.random.default_rng(self.seed)
        self.allow_repeats = allow_repeats
        self.taken = 0  # trials, not counting repeats unless they are allowed
        self.trust: dict[str, float] = {}  # from 0 to 1 for each hint; the sampler fills it in

        columns = len(self.space.searched)
        # Each goal's loss, then each constrained metric, then 1 if the result is feasible.
        self.results = Table(columns, len(self.goals) + len(self.goals.bounds) + 1)
        # Every finished trial, with 1 if it failed.
        self.failures = Table(columns, 1)
        # Every result that was timed, with the logarithm of its seconds.
        self.durations = Table(columns, 1)

        max_step, sign = history.definition.max_step, self.goals.signs[history.goal]
        has_constraints = bool(self.goals.bounds)
        self._pruner = Pruner(columns, max_step, sign, has_constraints) if max_step else None
        self._valid = valid
        self._result_ids: list[int] = []
        self._id_by_key: dict[Hashable, int] = {}
        self._running: dict[int, Array] = {}
        self._contenders: Mask = np.zeros(0, dtype=bool)
        for trial in history.trials.values():
            if self.space.contains(trial.params) and not history.is_outside_space(trial.id):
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
    def running(self) -> Array:
        """The points of running and waiting trials, oldest first."""
        shape = len(self._running), len(self.space.searched)
        return np.array(list(self._running.values())).reshape(shape)

    @property
    def contenders(self) -> Mask:
        """Which of `points` may be the answer: the feasible ones, or a spread of the front."""
        if len(self._contenders) != len(self.results):
            self._contenders = self.results.values(-1).astype(bool)
            if len(self.goals) > 1 and len(rows := self._spread_of_front()):
                self._contenders[:] = False
                self._contenders[rows] = True
        return self._contenders

    def _spread_of_front(self) -> NDArray[np.intp]:
        """The rows of the front; of a long one, each goal's best and every so many of the rest."""
        rows = np.flatnonzero(np.isin(self._result_ids, list(self.history.front_ids)))
        if len(rows) <= _MOST_OF_FRONT:
            return rows
        losses = self.results.all_values[rows, : len(self.goals)]
        stride = math.ceil(len(rows) / _MOST_OF_FRONT)
        start = len(self.results) % stride  # it moves, so that no gap stays open for long
        spread = np.argsort(losses[:, 0])[start::stride]
        return np.concatenate([rows[spread], rows[losses.argmin(axis=0)]])

    def model_data(self, index: int) -> tuple[Array, Array, Mask]:
        """Points, their values of a goal or constrained metric, and which may be the answer.

        With `max_step`, a trial that has no result counts for the goal with a forecast of where
        its curve ends. Then the values of old rows can change between calls.
        """
        if index == 0 and self._pruner is not None:
            outcomes = self._pruner.outcomes()
            return outcomes.points, outcomes.losses, outcomes.eligible
        return self.points, self.results.values(index), self.contenders

    def model_errors(self, index: int) -> Array | None:
        """The standard deviation of each value of `model_data`; None if all are results."""
        if index == 0 and self._pruner is not None:
            return self._pruner.outcomes().errors
        return None

    @property
    def prunes(self) -> bool:
        """Whether hopeless trials end early, so that a poor proposal costs little."""
        return self._pruner is not None

    def is_hopeless(self, trial_id: int) -> bool:
        """Whether the steps that a running trial has reported say that it should end."""
        if self._pruner is None or trial_id not in self._running:
            return False
        # The first trial and the default are what all others are measured against.
        default = self.history.default_trial
        is_baseline = trial_id == 0 or (default is not None and trial_id == default.id)
        return self._pruner.is_hopeless(trial_id, is_baseline)

    def result_trial(self, row: int) -> Trial:
        """The trial at a row of `points`."""
        return self.history.trials[self._result_ids[row]]

    def trial_at(self, params: Params) -> Trial | None:
        """The first trial with these params, if there is one."""
        trial_id = self._id_by_key.get(self.space.key(params))
        return None if trial_id is None else self.history.trials[trial_id]

    @property
    def time_left(self) -> float | None:
        """The share of the budget that is left, if the budget is time alone."""
        run = self.history.run
        if run is None or run.time_limit is None or run.trials is not None:
            return None
        return max(1 - self.history.seconds() / run.time_limit, 0.0)

    def is_valid(self, params: Mapping[str, Any]) -> bool:
        """Whether the user's rule `valid` accepts these params."""
        return self._valid is None or checks.obeys(self._valid, self.space.check(params))

    def is_valid_point(self, point: Array) -> bool:
        return self._valid is None or self.is_valid(self.space.decode(point))

    def is_allowed(self, params: Mapping[str, Any]) -> bool:
        """Whether these params may be proposed: they are valid, and no unwanted repeat."""
        return not self._is_repeat(params) and self.is_valid(params)

    def _is_repeat(self, params: Mapping[str, Any]) -> bool:
        return not self.allow_repeats and self.space.key(params) in self._id_by_key

    def first_allowed(self, candidates: Iterable[Params]) -> Params:
        """The first candidate that may be proposed. If there is none, the error says why."""
        repeats = invalid = 0
        most = MOST_MISSES + self.taken  # a resumed grid first passes all that it has tried
        for params in itertools.islice(candidates, most):
            if self._is_repeat(params):
                repeats += 1
            elif self.is_valid(params):
                return params
            else:
                invalid += 1
        gave_up = repeats + invalid == most
        if invalid and (gave_up or not any(self.is_valid(t.params) for t in self.trials)):
            raise ValueError(
                f"valid accepts no point of the {invalid:,} that were drawn; loosen it, narrow "
                "the space around what it accepts, or give defaults that it accepts. "
                "For shares that must sum to one, drop the rule: search a weight for each, and "
                "divide the weights by their sum in the objective"
            )
        raise SpaceExhausted(f"no point is left to propose, after {self.taken} trials")

    def walk_from_valid(self) -> Iterator[Params]:
        """Valid params for a rule so tight that uniform draws miss it.

        Each is the end of a random walk from a valid trial, or else from the defaults or the
        centre. A move changes one parameter, and is taken back if the rule refuses it.
        """
        tried = self.rng.permutation(np.vstack([self.failures.points, self.running]))
        defaults = self.space.default_params()
        centre = np.full(len(self.space.searched), 0.5)
        first = centre if defaults is None else np.array(self.space.encode(defaults), dtype=float)
        point = next(filter(self.is_valid_point, [*tried, first]), None)
        if point is None:
            return
        for _ in range(_MOST_WALKS):
            for column in self.rng.integers(len(point), size=_MOVES_PER_PARAMETER * len(point)):
                moved = point.copy()
                moved[column] += self.rng.choice([-1, 1]) * _SHORTEST_MOVE ** self.rng.random()
                if 0 <= moved[column] <= 1 and self.is_valid_point(moved):
                    point = moved
            yield self.space.decode(point)

    def propose_with(self, sampler: Sampler, trial_id: int) -> Params:
        """Ask any sampler until it gives a point of the space that is allowed."""
        if self.taken >= self.space.size and not self.allow_repeats:
            raise SpaceExhausted(f"all {self.taken} points of the space are tried or running")
        self.rng = np.random.default_rng([self.seed, trial_id])  # a resume draws nothing twice

        def proposals() -> Iterator[Params]:
            while True:
                params = sampler.propose(self)
                with checks.at(f"the proposal of {type(sampler).__name__}"):
                    checked = self.space.check(params)
                yield checked

        return self.first_allowed(proposals())

    def observe(self, trial: Trial) -> None:
        """Take in a new trial, or the new state or steps of an unfinished one."""
        if trial.id not in self._running:
            self._running[trial.id] = np.array(self.space.encode(trial.params), dtype=float)
            self._id_by_key.setdefault(self.space.key(trial.params), trial.id)
            self.taken = self.taken + 1 if self.allow_repeats else len(self._id_by_key)
        if self._pruner is not None:
            curve = self.history.curves.get(trial.id, [])
            self._pruner.follow(trial.id, self._running[trial.id], curve)
        if trial.state in FINISHED:
            self._finish(trial, self._running.pop(trial.id))

    def _finish(self, trial: Trial, point: Array) -> None:
        has_forecast = False
        if trial.state == "done":
            self._add_result(trial, point)
        elif self._pruner is not None:
            has_forecast = self._pruner.add_unfinished(trial.id, trial.state == "failed")
        # A trial that ended before it showed anything is avoided like one that failed.
        went_well = trial.state == "done" or (trial.state == "pruned" and has_forecast)
        self.failures.append(point, not went_well)

    def _add_result(self, trial: Trial, point: Array) -> None:
        losses, is_feasible = self.goals.losses(trial.metrics), self.history.may_lead(trial)
        constrained = [trial.metrics[name] for name in self.goals.bounds]
        self.results.append(point, *losses, *constrained, is_feasible)
        self._result_ids.append(trial.id)
        if self._pruner is not None:
            self._pruner.add_result(trial.id, losses[0], is_feasible)
        if trial.started is not None and trial.ended is not None:
            seconds = max(trial.ended - trial.started, _SHORTEST_SECONDS)
            self.durations.append(point, math.log(seconds))
