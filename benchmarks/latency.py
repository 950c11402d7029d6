"""The time of one tell and one ask, refits included, beside Optuna's GP in the same run."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import optuna

from benchmarks.measures import print_table
from benchmarks.peers import distribution, new_study
from benchmarks.problems import Params
from parbo import Choice, Float, Int, Study

_STEPS = 50

CONTINUOUS = {f"x{index}": Float(0, 1) for index in range(8)}
MIXED = CONTINUOUS | {f"n{index}": Int(1, 64, log=True) for index in range(8)}
MIXED |= {f"c{index}": Choice([0.0, 0.5, 1.0]) for index in range(4)}
CONDITIONAL = MIXED | {f"x{index}": Float(0, 1, when={"c0": [0.0, 0.5]}) for index in range(4)}


def measure(params: Params) -> dict[str, float]:
    x = np.array([value / 64 if isinstance(value, int) else value for value in params.values()])
    ripple = 0.3 * np.sin(9 * x).sum()
    return {
        name: float(np.linspace(1, 8, len(x)) @ (x - centre) ** 2 + ripple)
        for name, centre in (("a", 0.3), ("b", 0.7), ("c", 0.5))
    }


def _earlier(space: dict[str, Any], count: int) -> list[Params]:
    return [dict(t.params) for t in Study(space, sampler="random", seed=0).ask_batch(count)]


def _milliseconds(
    ask: Callable[[], Any], tell: Callable[[Any], Any], running: int, steps: int
) -> float:
    trials = [ask() for _ in range(running)]
    started = time.process_time()
    for _ in range(steps):
        tell(trials.pop(0))
        trials.append(ask())
    return (time.process_time() - started) / steps * 1e3


def parbo_time(space: dict[str, Any], observed: int, running: int = 8, **options: Any) -> float:
    """Over enough steps to hold the refits' fair share."""
    study = Study(space, **{"goals": {"a": "min"}, "seed": 0} | options)

    def tell(trial: Any) -> None:
        result = measure(trial.params)
        for step in (10, 25, 50) if "max_step" in options else ():
            if study.report(trial, step, result["a"] + 50 / step).state == "pruned":
                return
        study.tell(trial, result)

    for params in _earlier(space, observed):
        study.add(params, measure(params))
    return _milliseconds(study.ask, tell, running, _STEPS if observed <= 200 else 4 * _STEPS)


def optuna_time(
    space: dict[str, Any], observed: int, goals: str = "a", limit: float | None = None
) -> float:
    """It refits at every step, so a few will do where it is slow. It knows no conditions."""
    kinds = {name: distribution(kind) for name, kind in space.items()}

    def excess(trial: Any) -> list[float]:
        return [measure(trial.params)["b"] - limit]

    study = new_study("optuna-gp", 0, len(goals), constraints_func=excess if limit else None)

    def tell(trial: optuna.Trial) -> None:
        study.tell(trial, [measure(trial.params)[name] for name in goals])

    sampler, study.sampler = (
        study.sampler,
        optuna.samplers.GPSampler(
            seed=0, n_startup_trials=observed + 1, constraints_func=excess if limit else None
        ),
    )
    for _ in range(observed):
        tell(study.ask(kinds))
    study.sampler = sampler
    is_quick = space is CONTINUOUS and observed <= 200 and len(goals) == 1
    return _milliseconds(lambda: study.ask(kinds), tell, 8, _STEPS if is_quick else 8)


def latency() -> None:
    """Processor time per proposal."""
    continuous, mixed = optuna_time(CONTINUOUS, 200), optuna_time(MIXED, 200)
    two, three = (dict.fromkeys(names, "min") for names in ("ab", "abc"))
    cases = [
        ("50", "8 continuous", parbo_time(CONTINUOUS, 50), optuna_time(CONTINUOUS, 50)),
        ("200", "8 continuous", parbo_time(CONTINUOUS, 200), continuous),
        ("200", "20 mixed", parbo_time(MIXED, 200), mixed),
        ("1,000", "8 continuous", parbo_time(CONTINUOUS, 1000), optuna_time(CONTINUOUS, 1000)),
        ("10,000", "8 continuous", parbo_time(CONTINUOUS, 10_000), None),
        ("1,000", "8 continuous, 256 running", parbo_time(CONTINUOUS, 1000, 256), None),
        ("200", "20 mixed, with conditions", parbo_time(CONDITIONAL, 200), mixed),
        (
            "200",
            "8 continuous, early stopping",
            parbo_time(CONTINUOUS, 200, max_step=100),
            continuous,
        ),
        (
            "200",
            "8 continuous, a constraint",
            parbo_time(CONTINUOUS, 200, constraints={"b": (None, 3)}),
            optuna_time(CONTINUOUS, 200, limit=3),
        ),
        (
            "200",
            "8 continuous, 2 goals",
            parbo_time(CONTINUOUS, 200, goals=two),
            optuna_time(CONTINUOUS, 200, "ab"),
        ),
        (
            "200",
            "8 continuous, 3 goals",
            parbo_time(CONTINUOUS, 200, goals=three),
            optuna_time(CONTINUOUS, 200, "abc"),
        ),
    ]
    rows = (
        [
            count,
            label,
            f"{ours:.1f}",
            *((f"{theirs:,.0f}", f"{theirs / ours:.0f}x") if theirs else "--"),
        ]
        for count, label, ours, theirs in cases
    )
    print_table(["Results", "Study", "parbo (ms)", "Optuna GP (ms)", "Faster"], rows)
