"""Optuna's samplers behind parbo's sampler protocol, so that one driver runs every contestant."""

from __future__ import annotations

from typing import Any

import optuna
from optuna import distributions

from parbo import Choice, Float, SearchState

optuna.logging.set_verbosity(optuna.logging.ERROR)


def distribution(kind: Any) -> distributions.BaseDistribution:
    if isinstance(kind, Choice):
        return distributions.CategoricalDistribution(kind.values)
    numeric = (
        distributions.FloatDistribution
        if isinstance(kind, Float)
        else distributions.IntDistribution
    )
    return numeric(kind.low, kind.high, log=kind.log)


def new_study(name: str, seed: int, goals: int = 1, **options: Any) -> optuna.Study:
    """With the defaults, and with what Optuna's manual advises for parallel TPE."""
    sampler = (
        optuna.samplers.GPSampler(seed=seed, **options)
        if name == "optuna-gp"
        else optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
    )
    return optuna.create_study(sampler=sampler, directions=["minimize"] * goals)


class OptunaPeer:
    """Needs `allow_repeats`, so that each of Optuna's proposals becomes a trial."""

    def __init__(self, name: str, seed: int, goals: int) -> None:
        self._study = new_study(name, seed, goals)
        self._running: set[int] = set()

    def propose(self, search: SearchState) -> dict[str, Any]:
        trials = search.trials
        for number in sorted(n for n in self._running if trials[n].state == "done"):
            self._study.tell(number, search.goals.losses(trials[number].metrics))
            self._running.remove(number)
        trial = self._study.ask({n: distribution(k) for n, k in search.space.searched.items()})
        self._running.add(trial.number)
        return trial.params
