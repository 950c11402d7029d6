"""Ask and tell. A study validates each change, writes it to the journal, and then applies it."""

from __future__ import annotations

import math
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.options import PathLike, StudyOptions, show_keywords
from parbo.record import events, journal
from parbo.record.cause import Cause, cause_of_exception, cause_of_text
from parbo.record.events import Drop, Event, Record, Report
from parbo.record.history import History
from parbo.record.results import Step, error_text, not_finite, read_metrics, read_step
from parbo.record.trial import FINISHED, MOST_TRIALS, State, Trial
from parbo.search.estimates import Estimator
from parbo.search.state import SearchState
from parbo.space.space import Params, Space, SpaceLike
from parbo.study.opening import UNKNOWN, Origin, obeys_rule, open_study, sampler_for
from parbo.study.recorder import Recorder
from parbo.study.warm_start import WarmStart
from parbo.views import export, notebook

_Keywords = ParamSpec("_Keywords")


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


def _takes(
    options: Callable[_Keywords, StudyOptions],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Study, SpaceLike, _Keywords], None]]:
    """Shows the options as the constructor's keywords, to editors and type checkers."""

    def show(constructor: Callable[..., None]) -> Callable[..., None]:
        show_keywords(constructor, StudyOptions)
        return constructor

    return show


class Study:
    """The trials of one search: in memory, or in the folder `path`, where it resumes."""

    @_takes(StudyOptions)
    def __init__(self, space: SpaceLike, **options: Any) -> None:
        self._open(Space(space), StudyOptions.of(options), UNKNOWN)

    @classmethod
    def of(cls, space: Space, options: StudyOptions, origin: Origin) -> Self:
        """The study of a run, which also knows its objective's version and its job."""
        study = cls.__new__(cls)
        study._open(space, options, origin)
        return study

    def _open(self, space: Space, options: StudyOptions, origin: Origin) -> None:
        self.space, self.sampler = space, sampler_for(space, options)
        self.path = None if options.path is None else journal.check_path(options.path)
        self.clock: Callable[[], float] = time.time
        self._kernel = options.kernel
        self._estimator: Estimator | None = None
        self._default = space.default_params()
        self._read_only = False
        self.recorder, source = open_study(space, options, self.sampler, origin, self.path)
        try:
            if source is not None:
                self._take_up(source)
        except BaseException:
            self.close()
            raise

    def _take_up(self, source: WarmStart) -> None:
        """Import what is new in a warm start, and follow what has been corrected there."""
        for trial_id, result in source.changes_to(self.history, self._obeys_rule):
            if result is not None:
                fields = {"imported": True, "source": source.name, "corrects": trial_id is not None}
                params, metrics = result
                number = self._new_id() if trial_id is None else trial_id
                self._result(number, params, metrics, **fields)
            elif trial_id is not None:
                self.record(Drop(trial_id))

    @property
    def history(self) -> History:
        return self.recorder.history

    @property
    def search(self) -> SearchState:
        """What a sampler sees."""
        return self.recorder.search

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
        results = [trial for trial in self.trials if trial.state == "done"]
        if results and all(self.history.is_excluded(trial.id) for trial in results):
            raise ValueError(
                "no result lies in the space as it now is and obeys valid; run more trials"
            )
        if results:
            raise ValueError(
                "no trial is feasible yet: no result meets the constraints "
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
        """The next trial to run: a waiting one, the default, or else a new proposal."""
        self._check_writable()
        if not self.history.waiting:
            self.enqueue_default()
        while waiting := self.history.waiting:
            retries = waiting.keys() & self.history.requested
            trial = waiting[min(retries) if retries else min(waiting)]
            if self._obeys_rule(trial.params):
                return self._start(trial)
            self.record(Drop(trial.id))  # left by a run with another rule
        trial_id = self._new_id()
        params = self.search.propose_with(self.sampler, trial_id)
        trust = {hint: round(float(share), 2) for hint, share in self.search.trust.items()}
        if trust and trust != self.history.trust:
            self.record(events.Trust(trust))
        return self._set(trial_id, params, "running", started=self.clock())

    def _start(self, trial: Trial) -> Trial:
        # Its folder and its curve would be those of another version of the objective.
        if self.history.attempt_is_outdated(trial.id):
            self.record(events.Retry([trial.id]))
        self.history.folders.move_aside(trial.id)
        return self._set(trial.id, trial.params, "running", started=self.clock())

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

    def tell(
        self,
        trial: Trial | int,
        value: object,
        *,
        replace: bool = False,
        ended: float | None = None,
    ) -> Trial:
        """Record a number, or a dict of metrics with the goal. NaN or infinity fails the trial.

        With `replace`, it corrects the result of a trial that has finished.
        """
        trial = self._find(trial, unless=() if checks.flag("replace", replace) else FINISHED)
        if replace:
            trial = self.history.trials[trial.id]  # the result, and not a retry of it
        fields = self._timing(trial, trial.ended if ended is None else ended)
        if trial.state in FINISHED:
            fields["corrects"] = True
        if trial.imported:  # with another source, or its warm start would put the old value back
            fields |= {"imported": True, "source": "told"}
        return self._result(trial.id, trial.params, value, **fields)

    def fail(
        self,
        trial: Trial | int,
        error: str | BaseException,
        *,
        ended: float | None = None,
        cause: Cause | None = None,
    ) -> Trial:
        """Record that a trial has no result. The search keeps away from such points."""
        trial = self._find(trial)
        if isinstance(error, BaseException):
            cause = cause_of_exception(error)
            error = "".join(traceback.format_exception(error)).rstrip()
        text = error_text(str(error))
        fields = self._timing(trial, ended) | {"error": text, "cause": cause or cause_of_text(text)}
        return self._set(trial.id, trial.params, "failed", **fields)

    def report(self, trial: Trial | int, step: float, value: object) -> Trial:
        """Record the goal's value so far. If the trial comes back not running, end it."""
        trial = self._find(trial)
        self.record_steps(trial.id, [read_step(step, value, self.history.goal)])
        return self.prune(trial) if self.is_hopeless(trial.id) else trial

    def record_steps(self, trial_id: int, steps: Sequence[Step]) -> None:
        """Record steps without judging the trial by them."""
        finite = [(step, None if math.isnan(value) else value) for step, value in steps]
        self.record(Report(trial_id, finite, self.clock()))

    def is_hopeless(self, trial_id: int) -> bool:
        """Whether the steps so far say that a running trial should end."""
        # A retry runs in full, since the user has asked for its result.
        return trial_id not in self.history.requested and self.search.is_hopeless(trial_id)

    def prune(
        self, trial: Trial | int, *, ended: float | None = None, command: str | None = None
    ) -> Trial:
        """End a trial early. If its last reported value was not finite, it has failed."""
        trial = self._find(trial)
        fields = self._timing(trial, ended) | {"command": command}
        if curve := self.history.attempt_curve(trial.id):
            step, value = curve[-1]
            if value is None:
                error = f"the value at step {step:g} is not finite"
                fields |= {"error": error, "cause": Cause("not_finite", error)}
                return self._set(trial.id, trial.params, "failed", **fields)
            fields["metrics"] = {self.history.goal: value}
        return self._set(trial.id, trial.params, "pruned", **fields)

    def curve(self, trial: Trial | int) -> list[tuple[float, float | None]]:
        """The steps that a trial reported, each with its value; None if that was not finite."""
        return list(self.history.curves.get(self._find(trial, unless=()).id, []))

    def add(self, params: Mapping[str, Any], value: object, *, imported: bool = False) -> Trial:
        """Record a result that was obtained elsewhere. An imported one is outside the budget."""
        checked = self.space.check(params)
        fields = {"imported": imported, "breaks_rule": not self._obeys_rule(checked)}
        source = "told" if imported else ""  # so that no warm start takes it for its own
        return self._result(self._new_id(), checked, value, source=source, **fields)

    def enqueue(self, params: Mapping[str, Any], *, command: str | None = None) -> Trial:
        """Have `ask` return these params next. If the study has them already, return that trial.

        A parameter that is left out takes its default.
        """
        checked = checked_for_queue(self.space, self.recorder.valid, params)
        known = self.search.trial_at(checked)
        return known or self._set(self._new_id(), checked, "waiting", command=command)

    def enqueue_default(self) -> None:
        """Queue the parameters' defaults, if there are any and they have not been tried."""
        default, self._default = self._default, None
        if default is not None and self._obeys_rule(default):
            self.enqueue(default)

    def requeue(self, trial: Trial | int) -> Trial:
        """Have `ask` return an interrupted or failed trial again."""
        trial = self._find(trial, unless=("done", "pruned"))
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
        losses = self._model().predict(checked, list(signs).index(goal))
        mean, *ends = (signs[goal] * loss for loss in losses)
        return Prediction(mean, min(ends), max(ends))

    def recommend(self) -> Recommendation:
        """For a noisy objective, whose best observed trial was partly lucky."""
        best = self.best
        params = (self._model().recommend() or best).params
        return Recommendation(self.space.nest(params), *self.predict(params))

    def to_dataframe(self) -> Any:
        """A pandas frame with a row per trial, and `params.NAME` and `metrics.NAME` columns."""
        return export.to_dataframe(self.history)

    def close(self) -> None:
        """Let another process write to the study's folder. All is saved already."""
        if self.recorder.journal is not None:
            self.recorder.journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy can be read, but only the original writes to the folder."""
        if self.path is None:
            return vars(self)
        return vars(self) | {
            "recorder": Recorder(self.history),
            "_estimator": None,
            "_read_only": True,
        }

    def __repr__(self) -> str:
        best = self.history.best
        counts = ", ".join(f"{count} {state}" for state, count in (+self.history.counts).items())
        return f"<Study: {counts or 'no trials'}{f'; best {best.value:.6g}' if best else ''}>"

    def _repr_html_(self) -> str:
        return notebook.table_html(self.history)

    def record(self, event: Event) -> None:
        """Write an event, and then apply it."""
        self._check_writable()
        self.recorder.record(event)

    def _obeys_rule(self, params: Params) -> bool:
        valid = self.recorder.valid
        return valid is None or obeys_rule(self.space, valid, params)

    def _model(self) -> Estimator:
        if not self.space.searched:
            raise ValueError("every parameter is fixed, so there is no model; see study.trials")
        if self._estimator is None or self._estimator.search is not self.search:
            self._estimator = Estimator(self.search, self._kernel)
        return self._estimator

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
        # The space cannot store a choice that it has lost. The history keeps the trial's params.
        is_lost = self.history.is_outside_space(trial_id) and not self.space.contains(params)
        searched = {} if is_lost else self.space.store(params)
        self.record(Record(trial_id, state, searched, self.clock(), **fields))
        return self.history.attempt(trial_id)

    def _result(self, trial_id: int, params: Params, value: object, **fields: Any) -> Trial:
        required = self.history.goals.required
        metrics = read_metrics(value, required)
        if (error := not_finite(metrics, required)) is None:
            return self._set(trial_id, params, "done", metrics=metrics, **fields)
        if fields.get("imported"):
            raise ValueError(f"{error}; to withdraw an imported one, remove it from its source")
        others = {name: item for name, item in metrics.items() if name not in required}
        fields |= {"metrics": others, "error": error, "cause": Cause("not_finite", error)}
        return self._set(trial_id, params, "failed", **fields)

    def _timing(self, trial: Trial, ended: float | None) -> dict[str, Any]:
        ended = self.clock() if ended is None else checks.number("ended", ended)
        return {"started": trial.started, "ended": ended, "node": trial.node}

    def _find(self, given: Trial | int, unless: tuple[str, ...] = FINISHED) -> Trial:
        trial_id = given.id if isinstance(given, Trial) else checks.whole("a trial's id", given)
        trial = self.history.attempt(trial_id) if trial_id in self.history.trials else None
        if trial is None or (isinstance(given, Trial) and not self._same_point(given, trial)):
            raise ValueError(
                f"trial {trial_id} is not from this study; use one that ask() returned"
            )
        if trial.state in unless:
            raise ValueError(
                f"trial {trial_id} is already {trial.state}; correct its result with "
                "tell(..., replace=True), or record another with add()"
            )
        return trial

    def _same_point(self, given: Trial, trial: Trial) -> bool:
        if given is trial or self.history.is_outside_space(trial.id):
            return True
        try:
            return self.space.key(given.params) == self.space.key(trial.params)
        except (KeyError, ValueError):
            return False


def checked_for_queue(
    space: Space, valid: Callable[[Params], object] | None, params: Mapping[str, Any]
) -> Params:
    """Whole params, from some that the user wants tried."""
    checked = space.check(space.complete(params))
    if valid is not None and not obeys_rule(space, valid, checked):
        raise ValueError(f"{checks.show(dict(params))} breaks the rule valid; change either")
    return checked


def load(path: PathLike) -> Study:
    """A stored study, to read. Another process may be running it."""
    folder = journal.check_path(path)
    history = journal.read_history(folder)
    study = Study(history.space, kernel=history.definition.search.get("kernel"))
    study.path, study.recorder, study._read_only = folder, Recorder(history), True
    return study
