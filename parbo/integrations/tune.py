"""`ParboSearch`: parbo's search in Ray Tune."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import cloudpickle
from ray.tune.search import Searcher, sample
from ray.tune.search.variant_generator import assign_value, parse_spec_vars

from parbo import checks
from parbo.errors import SpaceExhausted
from parbo.space.parameters import Choice, Float, Int, Parameter
from parbo.space.space import Params, SpaceLike
from parbo.study.study import Study

_NORMAL_REACH = 3  # standard deviations


class ParboSearch(Searcher):  # type: ignore[misc]
    """`TuneConfig(search_alg=ParboSearch())`. The options are those of `parbo.Study`.

    The space is Tune's `param_space`, unless one of parbo's is given here. `metric` and `mode`
    are those of `TuneConfig`, unless given here, where lists make several goals.
    """

    def __init__(
        self,
        space: SpaceLike | None = None,
        metric: str | list[str] | None = None,
        mode: str | list[str] | None = None,
        *,
        points_to_evaluate: Sequence[Mapping[str, Any]] = (),
        **options: Any,
    ) -> None:
        super().__init__(metric=metric, mode=mode)
        for name in {"path", "goals", "max_step"} & set(options):
            raise ValueError(f"{name} is Tune's to set: by storage_path, metric or a scheduler")
        self._space, self._options, self._first = space, options, points_to_evaluate
        self._template: Params = {}  # the parts of `param_space` that hold a domain
        self._places: dict[str, tuple[tuple[Any, ...], float | None]] = {}  # with any quantum
        self._running: dict[str, int] = {}
        self._study: Study | None = None

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: Params, **spec: Any
    ) -> bool:
        self._metric: Any = self._metric or metric
        self._mode: Any = self._mode or mode
        if self._space is not None:
            return False  # Tune then objects if `config` has domains too
        _, domains, grids = parse_spec_vars(config)
        space = {}
        for path, domain in domains + grids:
            name = "/".join(map(str, path))
            with checks.at(f"param_space: {name!r}"):
                space[name], quantum = _parameter(domain)
            self._places[name], self._template[path[0]] = (path, quantum), config[path[0]]
        self._space = space
        return True

    @property
    def study(self) -> Study:
        """The trials so far, in parbo's terms."""
        if self._study is None:
            if not (self._space and self._mode):
                raise ValueError(
                    "ParboSearch needs a space and a mode; give param_space with metric and mode "
                    "in TuneConfig, or write ParboSearch(space, metric='loss', mode='min')"
                )
            metric = self._metric or "_metric"  # Tune's name for a bare number
            is_list = isinstance(metric, list)
            goals = dict(zip(metric, self._mode, strict=True)) if is_list else {metric: self._mode}
            self._study = Study(self._space, goals=goals, **self._options)
            for config in self._first:
                with checks.at("points_to_evaluate"):
                    self._study.enqueue(self._params(config))
        return self._study

    def suggest(self, trial_id: str) -> Any:
        try:
            trial = self.study.ask()
        except SpaceExhausted:
            return Searcher.FINISHED
        self._running[trial_id] = trial.id
        config = copy.deepcopy(self._template)
        for name, value in self.study.space.nest(trial.params).items():
            path, quantum = self._places.get(name, ((name,), None))
            assign_value(config, path, value if quantum is None else value * quantum)
        return config

    def on_trial_complete(
        self, trial_id: str, result: Params | None = None, error: bool = False
    ) -> None:
        if (trial := self._running.pop(trial_id, None)) is None:
            return  # it began after the checkpoint that this searcher was restored from
        required = self.study.history.goals.required
        if error or not result or any(result.get(name) is None for name in required):
            self.study.fail(trial, "it failed" if error else f"it did not report {list(required)}")
        else:
            self.study.tell(trial, {name: result[name] for name in required})

    def add_evaluated_point(
        self,
        parameters: Params,
        value: float,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        self.study.add(self._params(parameters), math.nan if error else value)

    def _params(self, config: Mapping[str, Any]) -> Params:
        """The searched values in one of Tune's configs."""
        space = self.study.space
        if not self._places:  # the space is parbo's own
            return {name: v for name, v in space.flat(config).items() if name in space.searched}
        params = {}
        for name, (path, quantum) in self._places.items():
            with suppress(LookupError):  # the study says what is missing
                value: Any = reduce(operator.getitem, path, config)
                params[name] = value if quantum is None else round(value / quantum)
        return params

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(vars(self)))

    def restore(self, checkpoint_path: str) -> None:
        self.__dict__.update(cloudpickle.loads(Path(checkpoint_path).read_bytes()))


def _parameter(domain: Any) -> tuple[Parameter, float | None]:
    """The parameter to search, and the quantum if its value is a number of those."""
    if domain.is_grid():
        raise ValueError("a searcher cannot fill a grid_search; write tune.choice")
    if isinstance(domain, sample.Categorical):
        if any(parse_spec_vars({"choices": domain.categories})[1:]):
            raise ValueError("a choice holds further domains; give ParboSearch a space with when=")
        return Choice(domain.categories), None
    if not isinstance(domain, sample.Float | sample.Integer):
        raise ValueError(f"a {type(domain).__name__} has no range to search; use tune.uniform")
    sampler, low, high = domain.get_sampler(), domain.lower, domain.upper
    quantum = getattr(sampler, "q", None)
    sampler = sampler if quantum is None else sampler.get_sampler()
    log = isinstance(sampler, sample.LogUniform)
    if isinstance(sampler, sample.Normal):
        low, high = (sampler.mean + sign * _NORMAL_REACH * sampler.sd for sign in (-1, 1))
    if isinstance(domain, sample.Integer) and quantum in (None, 1):
        return Int(low, high - 1, log=log), None  # Tune leaves the upper end out
    if quantum is None:
        return Float(low, high, log=log), None
    counts = math.ceil(round(low / quantum, 6)), math.floor(round(high / quantum, 6))
    return Int(*counts, log=log), domain.cast(quantum)
