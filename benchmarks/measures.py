"""Keeps measurements, and turns them into figures, tables and plots."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import parbo

RESULTS = Path(__file__).parent / "results"
IMAGES = Path(__file__).parents[1] / "docs" / "images"
LABELS = {
    "parbo": "parbo",
    "optuna-gp": "Optuna GP",
    "optuna-tpe": "Optuna TPE",
    "random": "Random",
    "cma": "CMA-ES",
}
COLOURS = {"parbo": "#0b6bcb", "optuna-gp": "#d9730d", "optuna-tpe": "#8e5fbf", "random": "#8a8f98"}

_MOST_SPEEDUP = 10.0  # so that one lopsided problem cannot carry the mean


def kept(name: str, measure: Callable[[], Any]) -> Any:
    """The result of `measure`, which runs only if `RESULTS` has none under this name."""
    file = RESULTS / f"{name}.json"
    if not file.exists():
        text = json.dumps(measure())
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return json.loads(file.read_text())


@cache
def _search_digest() -> str:
    sources = sorted(Path(parbo.__file__).parent.glob("search/**/*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:8]


def over_seeds(name: str, label: str, seeds: int, measure: Callable[[int], Any]) -> list[Any]:
    """Measure a contestant once with each seed. A change to parbo's search drops only its own."""
    folder = f"parbo-{_search_digest()}" if name == "parbo" else name
    return [kept(f"{folder}/{label}.{seed}", partial(measure, seed)) for seed in range(seeds)]


def _geometric_mean(values: Any) -> float:
    return float(np.exp(np.log(values).mean()))


def typical(runs: Any) -> np.ndarray:
    """The mean of the middle half of the seeds."""
    quarter = len(runs) // 4
    return np.sort(runs, axis=0)[quarter : len(runs) - quarter].mean(axis=0)


def speedup(ours: Any, theirs: Any) -> float:
    """Their budget over ours to reach the same loss, from curves on one grid of budgets.

    The losses are those of both typical curves at 60% to 100% of the budget, where both get there.
    """
    pair = np.array([typical(ours), typical(theirs)])
    late = pair[:, (np.arange(6, 11) * pair.shape[1]) // 10 - 1].ravel()
    losses = np.maximum(late, pair[:, -1].max())
    needed = (pair[:, :, None] > losses + 1e-9 * np.abs(losses)).sum(axis=1) + 1
    return float(np.clip(_geometric_mean(needed[1] / needed[0]), 1 / _MOST_SPEEDUP, _MOST_SPEEDUP))


def overall(pairs: Iterable[tuple[Any, Any]], budget: int | None = None) -> str:
    """The geometric mean over problems, and its 90% interval from resampling the seeds."""
    pairs = [[np.asarray(runs)[:, :budget] for runs in pair] for pair in pairs]
    rng = np.random.default_rng(0)

    def resampled() -> float:
        return _geometric_mean([speedup(*(rng.choice(r, len(r)) for r in pair)) for pair in pairs])

    low, high = np.quantile([resampled() for _ in range(100)], [0.05, 0.95])
    return f"{_geometric_mean([speedup(*pair) for pair in pairs]):.2f}x ({low:.2f} to {high:.2f})"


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
