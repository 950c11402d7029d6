"""The page's table of trials, which also feeds its parallel coordinates."""

from __future__ import annotations

import math
from typing import Any

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.space.parameters import Choice, Ordinal, Parameter
from parbo.views import summary, text

_MOST_METRICS = 30  # columns beside the goals; a trial's own view has more
_LONGEST_CELL = 200  # characters
_LARGEST_EXACT = 2**53  # of JavaScript's whole numbers


def table(history: History, is_live: bool) -> dict[str, Any]:
    """Each column's name, role and scale, and a row of cells per trial. None is an empty cell."""
    trials = history.by_id
    goals, params = history.goals.required, history.space.searched
    extras = dict.fromkeys(name for trial in trials for name in trial.metrics if name not in goals)
    others = list(extras)[:_MOST_METRICS]
    columns: list[dict[str, Any]] = [
        {"name": "trial", "role": "id"},
        {"name": "state", "role": "state"},
        *({"name": n, "role": "goal", "sign": history.goals.signs.get(n)} for n in goals),
        *({"name": name, "role": "param", **_scale(kind)} for name, kind in params.items()),
        *({"name": name, "role": "metric"} for name in others),
        *({"name": name, "role": "fact"} for name in ("seconds", "node", "error")),
    ]

    def row(trial: Trial) -> list[Any]:
        cells: list[Any] = [trial.id, " ".join(summary.labels(history, trial, is_live))]
        flat = history.space.flat(trial.params)
        for values, names in ((trial.metrics, goals), (flat, params), (trial.metrics, others)):
            cells += [cell(values[name]) if name in values else None for name in names]
        seconds = trial.ended and trial.started and round(trial.ended - trial.started, 3)
        return [*cells, seconds, trial.node, trial.cause and trial.cause.summary]

    rows = list(map(row, trials))
    for index, column in enumerate(columns):
        column["has_numbers"] = any(isinstance(cells[index], int | float) for cells in rows)
        column["is_empty"] = bool(rows) and all(cells[index] is None for cells in rows)
    return {"columns": columns, "rows": rows}


def _scale(kind: Parameter) -> dict[str, Any]:
    if isinstance(kind, Choice | Ordinal):
        return {"values": list(map(cell, kind.values)), "is_ordinal": isinstance(kind, Ordinal)}
    return {"is_log": kind.log}


def cell(value: object) -> object:
    """A number stays one, to be sorted and compared. Anything else becomes a short text."""
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) is int and abs(value) < _LARGEST_EXACT:
        return value
    return text.printable(value[:_LONGEST_CELL]) if isinstance(value, str) else text.brief(value, 6)
