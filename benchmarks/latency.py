"""The time of one tell and one ask, refits included, beside Optuna's GP in the same run."""

from __future__ import annotations

import time
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import optuna

from benchmarks.contestants import Contestant, Optuna, Parbo
from benchmarks.hints import as_files
from benchmarks.measures import print_table
from benchmarks.problems import Params
from parbo import Choice, Float, Int, Study

_CONTINUOUS = {f"x{index}": Float(0, 1) for index in range(8)}
_MIXED = _CONTINUOUS | {f"n{index}": Int(1, 64, log=True) for index in range(8)}
_MIXED |= {f"c{index}": Choice([0.0, 0.5, 1.0]) for index in range(4)}
SPACES = {
    "continuous": _CONTINUOUS,
    "mixed": _MIXED,
    "defaults": {name: Float(0, 1, default=0.4) for name in _CONTINUOUS},
}
_MAX_STEP = 10


class Case(NamedTuple):
    """A study to time. Optuna's has the same space and goals, and none of the rest."""

    results: int
    label: str
    space: str = "continuous"
    goals: str = "a"
    running: int = 8
    earlier: tuple[int, int] = (0, 0)  # studies, and trials in each
    options: tuple[tuple[str, Any], ...] = ()


CASES = [
    Case(50, "8 continuous parameters"),
    Case(200, "The same"),
    Case(1000, "The same"),
    Case(10_000, "The same"),
    Case(1000, "256 running", running=256),
    Case(200, "20 mixed parameters", space="mixed"),
    Case(200, "A default", space="defaults"),
    Case(200, "4 earlier studies of 100", earlier=(4, 100)),
    Case(200, "20 earlier studies of 1,000", earlier=(20, 1000)),
    Case(200, "`max_step`, with 10 reports a trial", options=(("max_step", _MAX_STEP),)),
    Case(200, "A constraint", options=(("constraints", {"b": (None, 3)}),)),
    Case(200, "2 goals", goals="ab"),
    Case(10_000, "2 goals", goals="ab"),
    Case(200, "3 goals", goals="abc"),
]


def measure(params: Params, shift: float = 0.0) -> dict[str, float]:
    """Three rippled bowls with different centres."""
    x = np.array([value / 64 if isinstance(value, int) else value for value in params.values()])
    ripple = 0.3 * np.sin(9 * x).sum()
    return {
        name: float(np.linspace(1, 8, len(x)) @ (x - centre - shift) ** 2 + ripple)
        for name, centre in (("a", 0.3), ("b", 0.7), ("c", 0.5))
    }


def _random_params(space: str, count: int, seed: int = 0) -> list[Params]:
    study = Study(SPACES[space], sampler="random", seed=seed)
    return [dict(trial.params) for trial in study.ask_batch(count)]


def _milliseconds(player: Contestant, running: int, count: int, steps: int = 1) -> float:
    trials = [player.ask() for _ in range(running)]
    started = time.process_time()
    for _ in range(count):
        handle, params = trials.pop(0)
        result = measure(params)
        if all(player.goes_on(handle, step, result["a"] + 1 / step) for step in range(1, steps)):
            player.tell(handle, result)
        trials.append(player.ask())
    return (time.process_time() - started) / count * 1e3


def parbo_time(case: Case) -> float:
    """Over enough proposals to hold their fair share of refits."""
    options = {"goals": dict.fromkeys(case.goals, "min"), **dict(case.options)}
    studies, size = case.earlier
    earlier = [
        [(p, measure(p, seed / 200)["a"]) for p in _random_params(case.space, size, seed + 1)]
        for seed in range(studies)
    ]
    with as_files(earlier, goal="a") as files:
        player = Parbo(SPACES[case.space], 0, learn_from=files or None, **options)
    for params in _random_params(case.space, case.results):
        player.study.add(params, measure(params))
    count = 50 if case.results <= 200 else 200
    return _milliseconds(player, case.running, count, options.get("max_step", 1))


@cache
def optuna_time(results: int, space: str, goals: str) -> float:
    """It refits for every proposal, so a few will do where it is slow."""
    player = Optuna("optuna-gp", SPACES[space], 0, goals=goals)
    for params in _random_params(space, results):
        values = [measure(params)[name] for name in goals]
        trial = optuna.create_trial(params=params, distributions=player.space, values=values)
        player.study.add_trial(trial)
    is_quick = space == "continuous" and results <= 200 and len(goals) == 1
    return _milliseconds(player, 8, 50 if is_quick else 6)


def latency() -> None:
    """Processor time per proposal."""
    rows = []
    for case in CASES:
        ours, cells = parbo_time(case), ["", ""]
        if case.results <= 1000 and case.running == 8:
            theirs = optuna_time(
                case.results, case.space.replace("defaults", "continuous"), case.goals
            )
            cells = [f"{theirs:,.0f}", f"{theirs / ours:.0f}x"]
        rows.append([f"{case.results:,}", case.label, f"{ours:.1f}", *cells])
    print_table(["Results", "Study", "parbo (ms)", "Optuna GP (ms)", "Faster"], rows)
