"""The hypervolume of the front after 50 evaluations, beside Optuna's samplers."""

from __future__ import annotations

from functools import partial

import numpy as np
from optuna._hypervolume import compute_hypervolume

from benchmarks.measures import LABELS, over_seeds, print_table, spread
from benchmarks.problems import Params, Problem, Run
from benchmarks.simulation import play
from parbo import Float


def _zdt1(x: np.ndarray) -> list[float]:
    g = 1 + 9 * x[1:].mean()
    return [x[0], g * (1 - np.sqrt(x[0] / g))]


def _dtlz2(x: np.ndarray) -> list[float]:
    a, b = x[:2] * np.pi / 2
    radius = 1 + np.sum((x[2:] - 0.6) ** 2)  # moved from 0.5, where parbo's first trial lies
    return [radius * np.cos(a) * np.cos(b), radius * np.cos(a) * np.sin(b), radius * np.sin(a)]


def _branin_currin(x: np.ndarray) -> list[float]:
    a, b = 15 * x[0] - 5, 15 * x[1]
    branin = (b - 5.1 / (2 * np.pi) ** 2 * a * a + 5 / np.pi * a - 6) ** 2
    ratio = np.polyval([2300, 1900, 2092, 60], x[0]) / np.polyval([100, 500, 4, 20], x[0])
    currin = -np.expm1(-0.5 / max(x[1], 1e-12)) * ratio
    return [branin + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10, currin]


def _standard(function, columns: int) -> Problem:
    def evaluate(params: Params) -> Run:
        losses = function(np.array(list(params.values())))
        return Run(dict(zip("abc", losses, strict=False)))

    space = {f"x{index}": Float(0, 1) for index in range(columns)}
    return Problem(function.__name__.strip("_"), space, evaluate)


def cases() -> list[tuple[Problem, list[float]]]:
    """Each with its reference point."""
    return [
        (_standard(_branin_currin, 2), [18, 6]),
        (_standard(_zdt1, 6), [1.1, 1.1]),
        (_standard(_dtlz2, 6), [1.1, 1.1, 1.1]),
    ]


def hypervolume(problem: Problem, reference: list[float], sampler: str, seed: int) -> float:
    names = "abc"[: len(reference)]
    trials = play(problem, sampler, seed, 50, goals=dict.fromkeys(names, "min"))
    losses = np.array([[trial.result[name] for name in names] for trial in trials])
    inside = losses[(losses < reference).all(axis=1)]
    return float(compute_hypervolume(inside, np.array(reference, float))) if len(inside) else 0.0


def several_goals() -> None:
    """Hypervolume with two and three goals."""
    seeds = {"parbo": 4, "optuna-gp": 2, "optuna-tpe": 4, "random": 16}

    def cell(problem: Problem, reference: list[float], sampler: str) -> str:
        measure = partial(hypervolume, problem, reference, sampler)
        return spread(over_seeds(sampler, problem.name, seeds[sampler], measure), ".4g")

    rows = ([case[0].name, *(cell(*case, sampler) for sampler in seeds)] for case in cases())
    print_table(["Problem", *map(LABELS.get, seeds)], rows)
