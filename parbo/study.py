"""Ask and tell. A study validates each change, writes it to the journal, and then applies it."""

from __future__ import annotations

import math
import os
import secrets
import time
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from parbo import checks, journal
from parbo.errors import SpaceExhausted
from parbo.history import History
from parbo.results import error_text, not_finite, read_metrics
from parbo.resume import reconcile
from parbo.samplers import Sampler, SearchState, make_sampler
from parbo.samplers.bayes import BayesSampler
from parbo.space import Params, Space, SpaceLike
from parbo.trial import FINISHED, FORMAT, Definition, Direction, Event, Record, State, Trial

if TYPE_CHECKING:
    from parbo.bayes.settings import AcquisitionLike, BatchMethodLike, KernelLike

PathLike = str | os.PathLike[str]

MOST_TRIALS = 1_000_000


class Prediction(NamedTuple):
    """The model's estimate of the objective, and the interval that holds it with 95% chance."""

    mean: float
    low: float
    high: float


class Study:
    """The trials of one search: in memory, or in the folder `path`, where it resumes."""

    def __init__(
        self,
        space: SpaceLike,
        *,
        goals: str | Mapping[str, str] = "min",
        seed: int | None = None,
        path: PathLike | None = None,
        sampler: str | Sampler = "bayes",
        initial_trials: int | None = None,
        grid_points: int | None = None,
        acquisition: AcquisitionLike | None = None,
        batch_method: BatchMethodLike | None = None,
        kernel: KernelLike | None = None,
        allow_changes: bool = False,
        objective_version: str | None = None,
    ) -> None:
        self.space = Space(space)
        self.sampler = make_sampler(
            sampler,
            self.space,
            initial_trials=initial_trials,
            grid_points=grid_points,
            acquisition=acquisition,
            batch_method=batch_method,
            kernel=kernel,
        )
        self.path = None if path is None else journal.check_path(path)
        self.clock: Callable[[], float] = time.time
        self.journal: journal.Journal | None = None
        self._predictor = BayesSampler(self.space, kernel=kernel)  # so predicting alters no search
        self._search: SearchState | None = None
        self._read_only = False
        checks.flag("allow_changes", allow_changes)
        seed = None if seed is None else checks.whole("seed", seed, 0)
        checked_goals = _check_goals(goals)

        def define(old: Definition | None) -> Definition:
            return Definition(
                FORMAT,
                self.space.describe(),
                checked_goals,
                seed if seed is not None else old.seed if old else secrets.randbits(32),
                objective_version or (old.objective if old else None),
            )

        if self.path is None:
            self.history = History(define(None), space=self.space)
            return
        self.journal = journal.Journal(self.path)
        try:
            contents = self.journal.open()
            old = contents.definition
            new = define(old)
            self.history = History(old or new, contents.events, self.space)
            with checks.at(f"cannot resume the study in {self.path}"):
                events = reconcile(self.history, new, allow_changes, self.clock()) if old else [new]
            for event in events:
                self.record(event)
        except BaseException:
            self.close()
            raise

    @property
    def trials(self) -> list[Trial]:
        """Every trial, in the order of their ids."""
        return [self.history.trials[trial_id] for trial_id in sorted(self.history.trials)]

    @property
    def best(self) -> Trial:
        if self.history.best is None:
            raise ValueError("no trial has a result yet; see study.trials for their states")
        return self.history.best

    @property
    def stop_reason(self) -> str | None:
        """Why the last run ended; None while it goes on, or if it was killed."""
        return self.history.stop_reason

    def ask(self) -> Trial:
        """The next trial to run: a waiting one, or else a new proposal."""
        self._check_writable()
        if self.history.waiting:
            trial = next(iter(self.history.waiting.values()))
            return self._set(trial.id, trial.params, "running", started=self.clock())
        trial_id = self._new_id()
        params = self.search.propose_with(self.sampler, trial_id)
        return self._set(trial_id, params, "running", started=self.clock())

    def ask_batch(self, count: int) -> list[Trial]:
        """`count` trials to run side by side; fewer only if the space has no more."""
        batch: list[Trial] = []
        try:
            for _ in range(checks.whole("the size of a batch", count, 0, MOST_TRIALS)):
                batch.append(self.ask())
        except SpaceExhausted:
            if not batch:
                raise
        return batch

    def tell(self, trial: Trial | int, value: object, *, ended: float | None = None) -> Trial:
        """Record a number, or a dict of metrics with the goal. NaN or infinity fails the trial."""
        trial = self._find(trial)
        return self._result(trial.id, trial.params, value, **self._timing(trial, ended))

    def fail(
        self, trial: Trial | int, error: str | BaseException, *, ended: float | None = None
    ) -> Trial:
        """Record that a trial has no result. The search keeps away from such points."""
        trial = self._find(trial)
        if isinstance(error, BaseException):
            error = "".join(traceback.format_exception(error)).rstrip()
        timing = self._timing(trial, ended)
        return self._set(trial.id, trial.params, "failed", error=error_text(str(error)), **timing)

    def add(self, params: Mapping[str, Any], value: object) -> Trial:
        """Record a result that was obtained elsewhere."""
        return self._result(self._new_id(), self.space.check(params), value)

    def enqueue(self, params: Mapping[str, Any]) -> Trial:
        """Have `ask` return these params next. If the study has them already, return that trial."""
        checked = self.space.check(params)
        known = self.search.trial_at(checked)
        return self._set(self._new_id(), checked, "waiting") if known is None else known

    def requeue(self, trial: Trial | int) -> Trial:
        """Have `ask` return an interrupted or failed trial again."""
        trial = self._find(trial, unless=("done",))
        if trial.state == "failed":
            self._search = None  # it only ever gains failures
        return self._set(trial.id, trial.params, "waiting")

    def mark_started(self, trial: Trial | int, node: str, at: float) -> Trial:
        """Record where and when a trial really began."""
        trial = self._find(trial)
        return self._set(trial.id, trial.params, "running", started=at, node=node)

    def predict(self, params: Mapping[str, Any]) -> Prediction:
        """What the model expects at `params`, in the objective's units."""
        checked = self.space.check(params)
        if not len(self.search.losses):
            raise ValueError("no trial in this space has a result yet; tell one before predicting")
        mean, *ends = map(self.history.loss, self._predictor.predict(self.search, checked))
        return Prediction(mean, min(ends), max(ends))

    def to_dataframe(self) -> Any:
        """A pandas frame with a row per trial, and `params.NAME` and `metrics.NAME` columns."""
        import pandas as pd

        return pd.DataFrame(
            {name: getattr(trial, name) for name in Trial.__struct_fields__ if name not in _NESTED}
            | {f"{group}.{k}": v for group in _NESTED for k, v in getattr(trial, group).items()}
            for trial in self.trials
        )

    def close(self) -> None:
        """Let another process write to the study's folder. All is saved already."""
        if self.journal is not None:
            self.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy can be read, but only the original writes to the folder."""
        return vars(self) | {"journal": None, "_read_only": self.path is not None}

    def __repr__(self) -> str:
        best = self.history.best
        counts = ", ".join(f"{count} {state}" for state, count in (+self.history.counts).items())
        return f"<Study: {counts or 'no trials'}{f'; best {best.value:.6g}' if best else ''}>"

    @property
    def search(self) -> SearchState:
        """What a sampler sees. Built on first use, since reading a study does not need it."""
        if self._search is None:
            self._search = SearchState(self.history)
        return self._search

    def record(self, event: Event) -> None:
        self._check_writable()
        if self.journal is not None:
            self.journal.append(event)
        self.history.apply(event)
        if self._search is not None and isinstance(event, Record):
            self._search.observe(self.history.trials[event.id])

    def _check_writable(self) -> None:
        if self._read_only:
            raise ValueError(
                "this study was loaded to be read; to add to it, open it with "
                f"parbo.Study(space, path={str(self.path)!r})"
            )

    def _new_id(self) -> int:
        if len(self.history.trials) >= MOST_TRIALS:
            raise ValueError(f"the limit is {MOST_TRIALS:,} trials a study; start another")
        return self.history.next_id

    def _set(self, trial_id: int, params: Params, state: State, **fields: Any) -> Trial:
        self.record(Record(trial_id, state, self.space.store(params), self.clock(), **fields))
        return self.history.trials[trial_id]

    def _result(self, trial_id: int, params: Params, value: object, **timing: Any) -> Trial:
        metrics = read_metrics(value, self.history.goal)
        if math.isfinite(metrics[self.history.goal]):
            return self._set(trial_id, params, "done", metrics=metrics, **timing)
        error = not_finite(metrics.pop(self.history.goal))
        return self._set(trial_id, params, "failed", metrics=metrics, error=error, **timing)

    def _timing(self, trial: Trial, ended: float | None) -> dict[str, Any]:
        ended = self.clock() if ended is None else checks.number("ended", ended)
        return {"started": trial.started, "ended": ended, "node": trial.node}

    def _find(self, given: Trial | int, unless: tuple[str, ...] = FINISHED) -> Trial:
        trial_id = given.id if isinstance(given, Trial) else checks.whole("a trial's id", given)
        trial = self.history.trials.get(trial_id)
        if trial is None or (isinstance(given, Trial) and not self._same_point(given, trial)):
            raise ValueError(
                f"trial {trial_id} is not from this study; use one that ask() returned"
            )
        if trial.state in unless:
            raise ValueError(
                f"trial {trial_id} is already {trial.state}; use add() to record another result"
            )
        return trial

    def _same_point(self, given: Trial, trial: Trial) -> bool:
        try:
            return self.space.key(given.params) == self.space.key(trial.params)
        except (KeyError, ValueError):
            return False


_NESTED = ("params", "metrics")


def load(path: PathLike) -> Study:
    """A stored study, to read. Another process may be running it."""
    folder = journal.check_path(path)
    history = journal.read_history(folder)
    study = Study(history.space)
    study.path, study.history, study._read_only = folder, history, True
    return study


def _check_goals(goals: object) -> dict[str, Direction]:
    named: dict[str, Any] = dict(goals) if isinstance(goals, Mapping) else {"value": goals}
    if len(named) != 1 or not isinstance(next(iter(named)), str):
        raise ValueError(
            f"goals must name one metric, got {checks.show(goals)}; write {{'loss': 'min'}}"
        )
    with checks.at("goals"):
        checks.all_of("direction", named.values(), ["min", "max"])
    return named
