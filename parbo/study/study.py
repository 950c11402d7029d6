"""Ask and tell. A study validates each change, writes it to the journal, and then applies it."""

from __future__ import annotations

import math
import os
import secrets
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from msgspec.structs import replace

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.record import journal
from parbo.record.goals import Goals, check_constraints, check_goals
from parbo.record.history import History
from parbo.record.results import Step, error_text, not_finite, read_metrics, read_step
from parbo.record.trial import (
    FINISHED,
    FORMAT,
    Definition,
    Drop,
    Event,
    Record,
    Report,
    State,
    Trial,
)
from parbo.search.bayes import BayesSampler
from parbo.search.samplers import Sampler, SearchState, check_combination, make_sampler
from parbo.space.space import Params, Space, SpaceLike
from parbo.study.resume import reconcile
from parbo.study.warm_start import WarmStart
from parbo.views import export, notebook

if TYPE_CHECKING:
    from parbo.search.gp.settings import AcquisitionLike, BatchMethodLike, KernelLike

PathLike = str | os.PathLike[str]

MOST_TRIALS = 1_000_000


class Prediction(NamedTuple):
    """The model's estimate of the objective, and the interval that holds it with 95% chance."""

    mean: float
    low: float
    high: float


class Recommendation(NamedTuple):
    """The tried params that the model takes for the best, and its `Prediction` there."""

    params: Params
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
        valid: Callable[[Params], object] | None = None,
        constraints: Mapping[str, Any] | None = None,
        max_step: float | None = None,
        allow_repeats: bool = False,
        warm_start: PathLike | None = None,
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
        if valid is not None and not callable(valid):
            raise TypeError(f"valid must be a function of the params, got {checks.show(valid)}")
        self._valid = valid
        self._allow_repeats = checks.flag("allow_repeats", allow_repeats)
        checks.flag("allow_changes", allow_changes)
        if not isinstance(objective_version, str | None):
            raise TypeError(f"objective_version must be text, got {checks.show(objective_version)}")
        seed = None if seed is None else checks.whole("seed", seed, 0)
        new = Definition(
            FORMAT,
            self.space.describe(),
            check_goals(goals),
            secrets.randbits(32) if seed is None else seed,
            objective_version,
            check_constraints(constraints),
            None if max_step is None else checks.positive("max_step", max_step),
            has_rule=valid is not None,
        )
        check_combination(self.sampler, new)
        earlier = None if warm_start is None else WarmStart(warm_start, self.space, Goals(new))
        if self.path is None:
            self.history = History(new, space=self.space)
        else:
            self._open(self.path, new, allow_changes, keep_seed=seed is None)
        if earlier is not None:
            for params, metrics in earlier.new_to(self.history, self.search.is_valid):
                self.add(params, metrics, imported=True)

    def _open(self, path: Path, new: Definition, allow_changes: bool, keep_seed: bool) -> None:
        self.journal = journal.Journal(path)
        try:
            contents = self.journal.open()
            if (old := contents.definition) is not None:
                seed = old.seed if keep_seed else new.seed
                objective, has_rule = new.objective or old.objective, new.has_rule or old.has_rule
                new = replace(new, seed=seed, objective=objective, has_rule=has_rule)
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
        return self.history.by_id

    @property
    def best(self) -> Trial:
        """The best observed trial that meets the constraints."""
        if len(self.history.goals) > 1:
            raise ValueError("with several goals no one trial is the best; use study.front")
        if self.history.best is not None:
            return self.history.best
        if done := self.history.counts["done"]:
            raise ValueError(
                f"no trial is feasible yet: none of {done} results meets the constraints "
                f"{self.history.definition.constraints}; run more trials, or loosen them"
            )
        raise ValueError("no trial has a result yet; see study.trials for their states")

    @property
    def front(self) -> list[Trial]:
        """The feasible trials that no other beats on every goal, best first on the first goal."""
        return self.history.front

    @property
    def stop_reason(self) -> str | None:
        """Why the last run ended; None while it goes on, or if it was killed."""
        return self.history.stop_reason

    def ask(self) -> Trial:
        """The next trial to run: a waiting one, or else a new proposal."""
        self._check_writable()
        while self.history.waiting:
            trial = next(iter(self.history.waiting.values()))
            if self.search.is_valid(trial.params):
                return self._set(trial.id, trial.params, "running", started=self.clock())
            self.record(Drop(trial.id))  # left by a run with another rule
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

    def report(self, trial: Trial | int, step: float, value: object) -> Trial:
        """Record the goal's value so far. If the trial comes back not running, end it."""
        trial = self._find(trial)
        self.record_steps(trial.id, [read_step(step, value, self.history.goal)])
        return self.prune(trial) if self.is_hopeless(trial.id) else trial

    def record_steps(self, trial_id: int, steps: Sequence[Step]) -> None:
        finite = [(step, None if math.isnan(value) else value) for step, value in steps]
        self.record(Report(trial_id, finite, self.clock()))

    def is_hopeless(self, trial_id: int) -> bool:
        """Whether the steps so far say that a running trial should end."""
        step, value = self.history.curves[trial_id][-1]
        if step >= (self.history.definition.max_step or 0):
            return False
        model = self.sampler if isinstance(self.sampler, BayesSampler) else self._predictor
        return value is None or model.is_hopeless(self.search, trial_id)

    def prune(self, trial: Trial | int, *, ended: float | None = None) -> Trial:
        """End a trial early. If its last reported value was not finite, it has failed."""
        trial = self._find(trial)
        metrics = {}
        for step, value in self.history.curves.get(trial.id, [])[-1:]:
            if value is None:
                return self.fail(trial, f"the value at step {step:g} is not finite", ended=ended)
            metrics[self.history.goal] = value
        timing = self._timing(trial, ended)
        return self._set(trial.id, trial.params, "pruned", metrics=metrics, **timing)

    def curve(self, trial: Trial | int) -> list[tuple[float, float | None]]:
        """The steps that a trial reported, each with its value; None if that was not finite."""
        return list(self.history.curves.get(self._find(trial, unless=()).id, []))

    def add(self, params: Mapping[str, Any], value: object, *, imported: bool = False) -> Trial:
        """Record a result that was obtained elsewhere. An imported one is outside the budget."""
        return self._result(self._new_id(), self.space.check(params), value, imported=imported)

    def enqueue(self, params: Mapping[str, Any]) -> Trial:
        """Have `ask` return these params next. If the study has them already, return that trial."""
        checked = self.space.check(params)
        if not self.search.is_valid(checked):
            raise ValueError(f"{checks.show(dict(params))} breaks the rule valid; change either")
        known = self.search.trial_at(checked)
        return self._set(self._new_id(), checked, "waiting") if known is None else known

    def requeue(self, trial: Trial | int) -> Trial:
        """Have `ask` return an interrupted or failed trial again."""
        trial = self._find(trial, unless=("done", "pruned"))
        if trial.state == "failed":
            self._search = None  # it only ever gains failures
        return self._set(trial.id, trial.params, "waiting")

    def mark_started(self, trial: Trial | int, node: str, at: float) -> Trial:
        """Record where and when a trial really began."""
        trial = self._find(trial)
        return self._set(trial.id, trial.params, "running", started=at, node=node)

    def predict(self, params: Mapping[str, Any], goal: str | None = None) -> Prediction:
        """What the model expects of a goal (the first) at `params`, in the objective's units."""
        checked, signs = self.space.check(params), self.history.goals.signs
        goal = self.history.goal if goal is None else checks.one_of("goal", goal, signs)
        if not len(self.search.losses):
            raise ValueError("no trial in this space has a result yet; tell one before predicting")
        losses = self._model().predict(self.search, checked, list(signs).index(goal))
        mean, *ends = (signs[goal] * loss for loss in losses)
        return Prediction(mean, min(ends), max(ends))

    def recommend(self) -> Recommendation:
        """For a noisy objective, whose best observed trial was partly lucky."""
        best = self.best
        params = (self._model().recommend(self.search) or best).params
        return Recommendation(dict(params), *self.predict(params))

    def to_dataframe(self) -> Any:
        """A pandas frame with a row per trial, and `params.NAME` and `metrics.NAME` columns."""
        return export.to_dataframe(self.history)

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
        if self.path is None:
            return vars(self)
        return vars(self) | {"journal": None, "_read_only": True, "_valid": None, "_search": None}

    def __repr__(self) -> str:
        best = self.history.best
        counts = ", ".join(f"{count} {state}" for state, count in (+self.history.counts).items())
        return f"<Study: {counts or 'no trials'}{f'; best {best.value:.6g}' if best else ''}>"

    def _repr_html_(self) -> str:
        return notebook.table_html(self.history)

    @property
    def search(self) -> SearchState:
        """What a sampler sees. Built on first use, since reading a study does not need it."""
        if self._search is None:
            self._search = SearchState(self.history, self._valid, self._allow_repeats)
        return self._search

    def record(self, event: Event) -> None:
        self._check_writable()
        if self.journal is not None:
            self.journal.append(event)
        self.history.apply(event)
        if isinstance(event, Drop):
            self._search = None
        elif self._search is not None and isinstance(event, Record | Report):
            self._search.observe(self.history.trials[event.id])

    def _model(self) -> BayesSampler:
        if not self.space.searched:
            raise ValueError("every parameter is fixed, so there is no model; see study.trials")
        return self._predictor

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

    def _result(self, trial_id: int, params: Params, value: object, **fields: Any) -> Trial:
        required = self.history.goals.required
        metrics = read_metrics(value, required)
        if (error := not_finite(metrics, required)) is None:
            return self._set(trial_id, params, "done", metrics=metrics, **fields)
        if fields.get("imported"):
            raise ValueError(error)
        others = {name: item for name, item in metrics.items() if name not in required}
        return self._set(trial_id, params, "failed", metrics=others, error=error, **fields)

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


def load(path: PathLike) -> Study:
    """A stored study, to read. Another process may be running it."""
    folder = journal.check_path(path)
    history = journal.read_history(folder)
    study = Study(history.space)
    study.path, study.history, study._read_only = folder, history, True
    return study
