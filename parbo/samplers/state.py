"""What a sampler sees of a study, kept up to date one trial at a time."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.history import History
from parbo.parameters import Array
from parbo.space import Params
from parbo.trial import Trial

_MOST_REPEATS = 1_000


@runtime_checkable
class Sampler(Protocol):
    def propose(self, search: SearchState) -> Mapping[str, Any]:
        """Params to try next. A repeat is refused, and the sampler is asked again."""


class _Rows:
    """An array that grows by a row in constant time."""

    def __init__(self, *row_shape: int) -> None:
        self._buffer = np.empty((16, *row_shape))
        self._count = 0

    def append(self, row: Any) -> None:
        if self._count == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, np.empty_like(self._buffer)])
        self._buffer[self._count] = row
        self._count += 1

    @property
    def array(self) -> Array:
        return self._buffer[: self._count]


class SearchState:
    """The trials that lie in the current space. Points are rows of the unit cube."""

    def __init__(self, history: History) -> None:
        self.space = history.space
        self.seed = history.definition.seed
        self.rng = np.random.default_rng(self.seed)
        self._history = history
        self._ids: dict[Hashable, int] = {}
        self._running: dict[int, Array] = {}
        self._points = _Rows(len(self.space.searched))
        self._failed = _Rows(len(self.space.searched))
        self._losses = _Rows()
        for trial in history.trials.values():
            if self.space.contains(trial.params):
                self.observe(trial)

    @property
    def trials(self) -> list[Trial]:
        return list(self._history.trials.values())

    @property
    def points(self) -> Array:
        """Where the results are. Rows are only ever appended."""
        return self._points.array

    @property
    def losses(self) -> Array:
        """The result at each of `points`, turned so that lower is better."""
        return self._losses.array

    @property
    def failed(self) -> Array:
        return self._failed.array

    @property
    def running(self) -> Array:
        """The points of running and waiting trials, oldest first."""
        shape = len(self._running), len(self.space.searched)
        return np.array(list(self._running.values())).reshape(shape)

    @property
    def taken(self) -> int:
        """How many distinct points have a trial."""
        return len(self._ids)

    def is_new(self, params: Mapping[str, Any]) -> bool:
        return self.space.key(params) not in self._ids

    def trial_at(self, params: Params) -> Trial | None:
        return self._history.trials.get(self._ids.get(self.space.key(params), -1))

    def observe(self, trial: Trial) -> None:
        self._ids.setdefault(self.space.key(trial.params), trial.id)
        point = self._running.pop(trial.id, None)
        if point is None:
            point = np.array(self.space.encode(trial.params), dtype=float)
        if trial.value is not None:
            self._points.append(point)
            self._losses.append(self._history.loss(trial.value))
        elif trial.state == "failed":
            self._failed.append(point)
        else:
            self._running[trial.id] = point

    def propose_with(self, sampler: Sampler, trial_id: int) -> Params:
        """Hold any sampler to the contract: a point of the space that no trial has."""
        if self.taken >= self.space.size:
            raise SpaceExhausted(f"all {self.taken} points of the space are tried or running")
        self.rng = np.random.default_rng([self.seed, trial_id])  # a resume draws nothing twice
        for _ in range(_MOST_REPEATS):
            proposal = sampler.propose(self)
            with checks.at(f"the proposal of {type(sampler).__name__}"):
                params = self.space.check(proposal)
            if self.is_new(params):
                return params
        raise SpaceExhausted(
            f"{type(sampler).__name__} proposed {_MOST_REPEATS} points in a row that were tried"
        )
