"""Epochs to reach a loss on LCBench, with hopeless trials ended early."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.measures import print_table, speedup, typical
from benchmarks.problems import LCBENCH_EPOCHS, LCBENCH_TASKS, yahpo
from benchmarks.simulation import curves, finished, over_seeds, simulate
from parbo import Study, Trial

_BUDGET = 100 * LCBENCH_EPOCHS


def pruned_curve(task: int, seed: int, **options: Any) -> list[float]:
    """The best full result after the epochs of 1, 2, ... 100 full trials."""
    spent, studies = [0.0], []

    def count(trial: Trial) -> None:
        spent.append(spent[-1] + studies[0].curve(trial)[-1][0])

    def is_spent(study: Study) -> bool:
        studies[:] = [study]
        return spent[-1] >= _BUDGET

    problem = replace(yahpo("lcbench", task, curve=True), trials=None)
    run = {"callback": count}
    study = simulate(problem, seed, until=is_spent, run=run, max_step=LCBENCH_EPOCHS, **options)
    best = np.minimum.accumulate([t.value if t.state == "done" else 1.0 for t in finished(study)])
    marks = np.arange(1, 101) * LCBENCH_EPOCHS
    return best[np.searchsorted(spent[1:], marks, side="right") - 1].tolist()


def _epochs_to(loss: float, runs: Any) -> str:
    reached = np.flatnonzero(typical(runs) <= loss)
    return f"{(reached[0] + 1) * LCBENCH_EPOCHS:,}" if len(reached) else f"over {_BUDGET:,}"


def early_stopping() -> None:
    """Epochs to reach what Optuna's GP has after 100 full trials, with and without pruning."""
    rows = []
    for task in LCBENCH_TASKS:
        problem = yahpo("lcbench", task)
        optuna, full = curves(problem, 8, "optuna-gp"), curves(problem, 32)
        pruned = over_seeds(f"pruned-{task}", 32, lambda seed, task=task: pruned_curve(task, seed))
        epochs = [_epochs_to(typical(optuna)[-1], runs) for runs in (full, pruned)]
        rows.append([problem.name, *epochs, f"{speedup(pruned, full):.2f}x"])
    print_table(["Task", "Without pruning", "With", "Speed-up from pruning"], rows)
