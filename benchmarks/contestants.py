"""parbo and its peers behind one interface. All minimise, and all run with their defaults."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

import parbo
from benchmarks.problems import Params


class Contestant(Protocol):
    def ask(self) -> tuple[Any, Params]:
        """A handle for a new trial, and its params."""

    def tell(self, handle: Any, result: Any) -> None: ...

    def goes_on(self, handle: Any, step: int, loss: float) -> bool:
        """Report a step, and say whether the trial survives it."""


class Parbo:
    def __init__(self, space: dict[str, Any], seed: int, **options: Any) -> None:
        self.study = parbo.Study(space, seed=seed, **options)

    def ask(self) -> tuple[Any, Params]:
        trial = self.study.ask()
        return trial.id, dict(trial.params)

    def tell(self, handle: Any, result: Any) -> None:
        self.study.tell(handle, result)

    def goes_on(self, handle: Any, step: int, loss: float) -> bool:
        return self.study.report(handle, step, loss).state == "running"


def _distribution(kind: Any) -> Any:
    from optuna import distributions

    if isinstance(kind, parbo.Choice):
        return distributions.CategoricalDistribution(kind.values)
    if isinstance(kind, parbo.Float):
        return distributions.FloatDistribution(kind.low, kind.high, log=kind.log)
    return distributions.IntDistribution(kind.low, kind.high, log=kind.log)


class Optuna:
    """Its GP, or its TPE with the options that its manual advises for parallel work.

    `first` are enqueued, which is how an Optuna user gives hints. `max_step` turns on Hyperband.
    """

    def __init__(
        self,
        name: str,
        space: dict[str, Any],
        seed: int,
        *,
        goals: Sequence[str] = (),
        first: Sequence[Params] = (),
        max_step: int | None = None,
    ) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._pruned = optuna.trial.TrialState.PRUNED
        self.space = {key: _distribution(kind) for key, kind in space.items()}
        self._goals = goals
        self.study = optuna.create_study(
            study_name=str(seed),  # Hyperband's brackets depend on it
            directions=["minimize"] * (len(goals) or 1),
            sampler=optuna.samplers.GPSampler(seed=seed)
            if name == "optuna-gp"
            else optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True),
            pruner=optuna.pruners.HyperbandPruner(max_resource=max_step) if max_step else None,
        )
        for params in first:
            self.study.enqueue_trial(params, skip_if_exists=True)

    def ask(self) -> tuple[Any, Params]:
        trial = self.study.ask(self.space)
        return trial, trial.params

    def tell(self, handle: Any, result: Any) -> None:
        self.study.tell(handle, [result[name] for name in self._goals] or result)

    def goes_on(self, handle: Any, step: int, loss: float) -> bool:
        handle.report(loss, step)
        if not handle.should_prune():
            return True
        self.study.tell(handle, state=self._pruned)
        return False


class CmaEs:
    """Started as Optuna's CMA-ES sampler starts it: at the centre, a sixth of the range wide."""

    def __init__(self, space: dict[str, Any], seed: int) -> None:
        from cmaes import CMA

        self._space = space
        bounds = np.tile([0.0, 1.0], (len(space), 1))
        self._strategy = CMA(bounds.mean(axis=1), 1 / 6, bounds=bounds, seed=seed)
        self._generation: list[tuple[np.ndarray, float]] = []

    def ask(self) -> tuple[Any, Params]:
        point = self._strategy.ask()
        pairs = zip(self._space.items(), point.tolist(), strict=True)
        return point, {name: kind.from_unit(unit) for (name, kind), unit in pairs}

    def tell(self, handle: Any, result: Any) -> None:
        self._generation.append((handle, result))
        if len(self._generation) == self._strategy.population_size:
            self._strategy.tell(self._generation)
            self._generation = []

    def goes_on(self, handle: Any, step: int, loss: float) -> bool:
        return True


def contestant(name: str, space: dict[str, Any], seed: int, **options: Any) -> Contestant:
    """`name` is "parbo", "random", "optuna-gp", "optuna-tpe" or "cma"."""
    if name.startswith("optuna"):
        return Optuna(name, space, seed, **options)
    if name == "cma":
        return CmaEs(space, seed)
    return Parbo(space, seed, sampler="random" if name == "random" else "bayes", **options)
