"""How curves become figures, and figures become tables and plots."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

IMAGES = Path(__file__).parents[1] / "docs" / "images"
LABELS = {
    "bayes": "parbo",
    "optuna-gp": "Optuna GP",
    "optuna-tpe": "Optuna TPE",
    "random": "random",
}
COLOURS = {"bayes": "#0b6bcb", "optuna-gp": "#d9730d", "optuna-tpe": "#8e5fbf", "random": "#8a8f98"}

_MOST_SPEEDUP = 4.0


def typical(runs: Any) -> np.ndarray:
    """The mean of the middle half of the seeds."""
    return stats.trim_mean(np.asarray(runs), 0.25, axis=0)


def speedup(ours: Any, theirs: Any) -> float:
    """Their budget over ours to reach the same loss, from curves on one grid of budgets.

    The losses are those of both typical curves at 60% to 100% of the budget, where both get there.
    """
    pair = np.array([typical(ours), typical(theirs)])
    late = pair[:, (np.arange(6, 11) * pair.shape[1]) // 10 - 1].ravel()
    losses = np.maximum(late, pair[:, -1].max())
    needed = (pair[:, :, None] > losses + 1e-9 * np.abs(losses)).sum(axis=1) + 1
    return float(np.clip(stats.gmean(needed[1] / needed[0]), 1 / _MOST_SPEEDUP, _MOST_SPEEDUP))


def overall(pairs: Sequence[tuple[Any, Any]]) -> str:
    """The geometric mean over problems, and its 90% interval from resampling the seeds."""
    rng = np.random.default_rng(0)

    def resampled() -> float:
        return stats.gmean([speedup(*(rng.choice(r, len(r)) for r in pair)) for pair in pairs])

    low, high = np.quantile([resampled() for _ in range(200)], [0.05, 0.95])
    return f"{stats.gmean([speedup(*pair) for pair in pairs]):.2f}x ({low:.2f} to {high:.2f})"


def spread(values: Any, form: str = ".3g") -> str:
    """The mean and its standard error."""
    return f"{np.mean(values):{form}} ± {stats.sem(values):.2g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def figure(rows: int, columns: int, size: tuple[float, float]) -> tuple[Any, Any]:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
    page = Figure(figsize=size, dpi=90, layout="constrained")
    return page, page.subplots(rows, columns, squeeze=False).ravel()
