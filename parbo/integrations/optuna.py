"""`ParboSampler`: parbo's search in an Optuna study.

Optuna's storage stays the one record. A parbo study in memory mirrors it, and is built anew
whenever the objective shows a space other than the one known so far.
"""

from __future__ import annotations

import copy
import math
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.record.events import Drop, Record
from parbo.search.gp.settings import Acquisition, read_setting
from parbo.space.parameters import Choice, Float, Int, Parameter
from parbo.space.space import Params
from parbo.study.study import Study

_OPTIONS = ("initial_trials", "acquisition", "batch_method", "kernel", "allow_repeats")
_STEADY_TRIALS = 3  # a range that differs among this many of the latest depends on other values
_LOCK = threading.RLock()  # for n_jobs; not a sampler's own, so that it can be pickled


@dataclass(frozen=True)
class _Shape:
    """What the completed trials show of the objective."""

    distributions: dict[str, Any]
    when: dict[str, dict[str, list[Any]]]
    constraints: list[str]
    max_step: int | None


class ParboSampler(optuna.samplers.BaseSampler):
    """`optuna.create_study(sampler=ParboSampler())`. The options are those of `parbo.Study`."""

    def __init__(self, *, seed: int | None = None, **options: Any) -> None:
        checks.all_of("option", options, _OPTIONS)
        Study({"x": Float(0, 1)}, seed=seed, **options)  # so that a mistake fails on this line
        self._options = options | {"seed": seed}
        self._random = optuna.samplers.RandomSampler(seed)
        self._name: str | None = None
        self._whole = _Follower({}, self._options)
        self._part = self._whole  # the one that proposes

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> Params:
        with _LOCK:
            if study.study_name != self._name or trial.number in self._whole.finished:
                self._name = study.study_name  # the sampler now serves another study
                self._whole = self._part = _Follower({}, self._options)
            self._whole.catch_up(study, trial)
            mirror = self._whole.mirror
            return dict(mirror.shape.distributions) if mirror else {}  # a wrapper may change it

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Params:
        with _LOCK:
            known = self.infer_relative_search_space(study, trial)
            # A wrapper such as PartialFixedSampler leaves out the parameters that it sets itself.
            held = _latest_values(study, known.keys() - search_space.keys())
            if held != self._part.held:
                self._part = _Follower(held, self._options) if held else self._whole
            self._part.catch_up(study, trial)
            if self._part.mirror is None:
                return {}
            try:
                proposal = self._part.mirror.propose(trial.number)
            except SpaceExhausted:  # Optuna goes on, so points must repeat
                return {
                    n: self.sample_independent(study, trial, n, d) for n, d in search_space.items()
                }
            return {name: value for name, value in proposal.items() if name in search_space}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def reseed_rng(self) -> None:
        self._random.reseed_rng()


def _latest_values(study: optuna.Study, names: set[str]) -> Params:
    if not names:
        return {}
    trials = study.get_trials(deepcopy=False)
    return {name: t.params[name] for t in trials for name in names if name in t.params}


class _Follower:
    """Keeps a mirror of the trials that have the `held` values, without those parameters."""

    def __init__(self, held: Params, options: dict[str, Any]) -> None:
        self.held, self._options = held, options
        self.finished: dict[int, FrozenTrial] = {}
        self.mirror: _Mirror | None = None
        self._caught_up_for: int | None = None

    def catch_up(self, study: optuna.Study, trial: FrozenTrial) -> None:
        """Take in what has happened before `trial`."""
        if self._caught_up_for == trial.number:
            return
        self._caught_up_for = trial.number
        unseen = [t for t in study.get_trials(deepcopy=False) if t.number not in self.finished]
        if self.held:
            unseen = [self._without_held(other) for other in unseen if self._agrees(other)]
        ended = [other for other in unseen if other.state.is_finished()]
        self.finished |= {other.number: other for other in ended}
        if not (self.mirror and all(map(self.mirror.expects, ended))):
            everything = list(self.finished.values())
            acquisition = read_setting("acquisition", Acquisition, self._options.get("acquisition"))
            takes_curves = len(study.directions) == 1 and acquisition.name == "ei"
            shape = _shape(everything, takes_curves)
            if not (self.mirror and self.mirror.shape == shape):
                self.mirror = _Mirror(shape, study, self._options) if shape.distributions else None
                ended = everything
        if self.mirror is not None:
            for other in ended:
                self.mirror.finish(other)
            for other in unseen:
                if other.state == TrialState.RUNNING and other.number != trial.number:
                    self.mirror.start(other)

    def _agrees(self, trial: FrozenTrial) -> bool:
        return all(trial.params.get(name, value) == value for name, value in self.held.items())

    def _without_held(self, trial: FrozenTrial) -> FrozenTrial:
        trial = copy.copy(trial)
        trial.distributions = {n: d for n, d in trial.distributions.items() if n not in self.held}
        return trial


class _Mirror:
    """A parbo study in memory, with the trials of an Optuna study that fit one shape."""

    def __init__(self, shape: _Shape, source: optuna.Study, options: dict[str, Any]) -> None:
        self.shape = shape
        self._goals = {f"goal {i}": way.name[:3].lower() for i, way in enumerate(source.directions)}
        self._running: dict[int, int] = {}  # Optuna's number to parbo's id
        self._study = Study(
            {
                name: _parameter(d, shape.when.get(name, {}))
                for name, d in shape.distributions.items()
            },
            goals=self._goals,
            constraints=dict.fromkeys(shape.constraints, (None, 0)),
            max_step=shape.max_step,
            **options,
        )

    def expects(self, trial: FrozenTrial) -> bool:
        """Whether a finished trial leaves the shape as it is."""
        if trial.state != TrialState.COMPLETE:
            return trial.state == TrialState.FAIL or self.shape.max_step is not None
        names = self._params(trial) or {}
        expected = {name: self.shape.distributions[name] for name in names}
        return _searched(trial) == expected and {*trial.constraints} <= {*self.shape.constraints}

    def propose(self, number: int) -> Params:
        trial = self._study.ask()
        self._running[number] = trial.id
        return {n: _to_optuna(self.shape.distributions[n], v) for n, v in trial.params.items()}

    def start(self, trial: FrozenTrial) -> None:
        """Keep proposals away from a trial that another process, or an earlier mirror, began."""
        if trial.number not in self._running and (params := self._params(trial)):
            self._running[trial.number] = self._new_trial(params)

    def finish(self, trial: FrozenTrial) -> None:
        """Record how a trial ended, whoever proposed it."""
        study, params = self._study, self._params(trial)
        trial_id = self._running.pop(trial.number, None)
        if trial_id is not None:
            proposed = study.history.trials[trial_id].params
            if params is None and trial.state != TrialState.COMPLETE:
                params = proposed  # it ended before it had asked for them all
            elif params != proposed:  # some were enqueued, or out of a range that has changed
                study.record(Drop(trial_id))
                trial_id = None
        if params is None:
            return
        trial_id = self._new_trial(params) if trial_id is None else trial_id
        steps = sorted((step + 1, value) for step, value in trial.intermediate_values.items())
        has_curve = bool(steps and self.shape.max_step)
        if has_curve:
            finite = [(step, value if math.isfinite(value) else math.nan) for step, value in steps]
            study.record_steps(trial_id, finite)
        if trial.state == TrialState.COMPLETE:
            bounded = {name: trial.constraints.get(name, 0.0) for name in self.shape.constraints}
            study.tell(trial_id, dict(zip(self._goals, trial.values, strict=True)) | bounded)
        elif trial.state == TrialState.PRUNED and has_curve:
            study.prune(trial_id)
        else:
            study.fail(trial_id, trial.state.name)

    def _new_trial(self, params: Params) -> int:
        """Not by `enqueue`, because Optuna may have the same point twice."""
        study, trial_id = self._study, self._study.history.next_id
        study.record(Record(trial_id, "running", study.space.store(params), study.clock()))
        return trial_id

    def _params(self, trial: FrozenTrial) -> Params | None:
        """None if the trial is no point of the space."""
        known = self.shape.distributions
        with suppress(TypeError, ValueError):
            given = {n: _to_parbo(known[n], v) for n, v in trial.params.items() if n in known}
            return self._study.space.check(given)
        return None


def _searched(trial: FrozenTrial) -> dict[str, BaseDistribution]:
    return {name: kind for name, kind in trial.distributions.items() if not kind.single()}


def _shape(finished: list[FrozenTrial], takes_curves: bool) -> _Shape:
    complete = [trial for trial in finished if trial.state == TrialState.COMPLETE]
    users: dict[str, list[FrozenTrial]] = defaultdict(list)
    for trial in complete:
        for name in _searched(trial):
            users[name].append(trial)
    distributions: dict[str, Any] = {}
    when = {}
    # A parent is in more trials than its child, so it comes first.
    for name, trials in sorted(users.items(), key=lambda item: -len(item[1])):
        latest = {trial.distributions[name] for trial in trials[-_STEADY_TRIALS:]}
        rule = _condition(name, distributions, complete) if len(trials) < len(complete) else {}
        if len(latest) == 1 and rule is not None:
            distributions[name], when[name] = latest.pop(), rule
    is_pruning = takes_curves and any(trial.state == TrialState.PRUNED for trial in finished)
    steps = [trial.last_step + 1 for trial in complete if trial.last_step is not None]
    constraints = sorted({name for trial in complete for name in trial.constraints})
    max_step = max(steps) if is_pruning and steps else None
    return _Shape(dict(sorted(distributions.items())), when, constraints, max_step)


def _condition(name: str, parents: Params, trials: list[FrozenTrial]) -> Params | None:
    """The values of one other parameter at which, and only at which, `name` was asked for."""
    discrete = (CategoricalDistribution, IntDistribution)
    for parent, kind in sorted(parents.items(), key=lambda item: _size(item[1])):
        if isinstance(kind, discrete):
            parameter = _parameter(kind, {})
            seen: dict[bool, set[Any]] = {True: set(), False: set()}  # by whether it was asked for
            with suppress(ValueError):  # a value that the parent no longer has
                for trial in trials:
                    value = None
                    if parent in trial.params:
                        value = parameter.check(_to_parbo(kind, trial.params[parent]))
                    seen[name in trial.params].add(value)
                if None not in seen[True] and not seen[True] & seen[False]:
                    return {parent: sorted(seen[True])}
    return None


def _size(kind: Any) -> float:
    return _parameter(kind, {}).size


def _parameter(kind: Any, when: Params) -> Parameter:
    """A choice is searched by its index, and a range with steps by their number."""
    if isinstance(kind, CategoricalDistribution):
        return Choice(range(len(kind.choices)), when=when)
    if kind.step is None:
        return Float(kind.low, kind.high, log=kind.log, when=when)
    if isinstance(kind, IntDistribution):
        return Int(kind.low, kind.high, log=kind.log, step=kind.step, when=when)
    return Int(0, round((kind.high - kind.low) / kind.step), when=when)


def _has_float_steps(kind: Any) -> bool:
    return isinstance(kind, optuna.distributions.FloatDistribution) and kind.step is not None


def _to_parbo(kind: Any, value: Any) -> Any:
    number = kind.to_internal_repr(value)
    return round((number - kind.low) / kind.step) if _has_float_steps(kind) else number


def _to_optuna(kind: Any, value: Any) -> Any:
    if _has_float_steps(kind):
        return min(kind.low + value * kind.step, kind.high)
    return kind.to_external_repr(value)
