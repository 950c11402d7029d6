"""Steps to reach a loss when hopeless trials end early, beside Optuna's Hyperband."""

from __future__ import annotations

import numpy as np

from benchmarks.contestants import contestant
from benchmarks.evaluations import BUDGETS
from benchmarks.measures import over_seeds, overall, print_table, speedup
from benchmarks.problems import Problem
from benchmarks.simulation import race
from benchmarks.trained import trained

_SEEDS = 20
_NO_RESULT = 1e9  # the best loss until a trial has run to its end


def best_by_steps(problem: Problem, name: str, prunes: bool, seed: int) -> list[float]:
    """The best full result once all trials together have spent the steps of 1, 2, ... 100."""
    options = {"max_step": problem.steps} if prunes else {}
    player = contestant(name, problem.space, seed, **options)
    best = np.full(max(BUDGETS), _NO_RESULT)
    for trial in race(player, problem, seed, steps=problem.steps):
        index = (trial.steps_spent - 1) // problem.steps
        if index >= len(best):
            break
        best[index:] = min(best[index], trial.result)
    return best.tolist()


def step_curves(problem: Problem, name: str, prunes: bool) -> np.ndarray:
    label = f"{problem.name}-steps-{prunes}"
    return np.array(
        over_seeds(name, label, _SEEDS, lambda seed: best_by_steps(problem, name, prunes, seed))
    )


def early_stopping() -> None:
    """Speed-ups in steps from `max_step`."""
    problems = trained()
    ours = [step_curves(problem, "parbo", prunes=True) for problem in problems]
    columns = []
    for name, prunes in (("parbo", False), ("optuna-tpe", True)):
        pairs = list(zip(ours, (step_curves(p, name, prunes) for p in problems), strict=True))
        for n in BUDGETS:
            cells = [f"{speedup(first[:, :n], second[:, :n]):.2f}x" for first, second in pairs]
            columns.append([*cells, overall(pairs, n)])
    header = ["parbo without it, at 30", "At 100", "Optuna TPE with Hyperband, at 30", "At 100"]
    names = [*(problem.name for problem in problems), "**All**"]
    print_table(["Task", *header], zip(names, *columns, strict=True))
