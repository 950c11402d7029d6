"""Trials as JSON, as CSV and as a data frame."""

from __future__ import annotations

import csv
import io
import json
from typing import Any

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.space.values import stored

_OWN_FIELDS = ("id", "state", "value", "error", "started", "ended", "node", "imported")
_FIELDS = (*_OWN_FIELDS, "outdated", "excluded", "folder")
_FORMULA_STARTS = ("=", "+", "-", "@")


def plain(value: Any) -> Any:
    """A parameter's value as JSON can hold it. Any other object becomes its description."""
    if value is None or type(value) in (int, bool, str):
        return value
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    form = stored(value)
    return form["python"] if isinstance(form, dict) else form


def _fields(history: History, trial: Trial) -> dict[str, Any]:
    standing = history.standing(trial)
    own = {name: getattr(trial, name) for name in _OWN_FIELDS}
    return own | {
        "outdated": standing.outdated,
        "excluded": standing.excluded,
        "folder": trial.location,
    }


def trial_data(history: History, trial: Trial) -> dict[str, Any]:
    """A trial as JSON can hold it. Its params are nested, as the objective gets them."""
    return _fields(history, trial) | {"params": plain(trial.params), "metrics": trial.metrics}


def table(history: History) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a row per trial. A row lacks its inactive parameters and absent metrics."""
    rows = [
        _fields(history, trial)
        | {"direction": history.direction}  # or a study that reads the file could invert `value`
        | {f"params.{name}": value for name, value in history.space.flat(trial.params).items()}
        | {f"metrics.{name}": value for name, value in trial.metrics.items()}
        for trial in history.by_id
    ]
    known = [*_FIELDS, "direction", *(f"params.{name}" for name in history.space.entries)]
    known += [f"metrics.{name}" for name in history.goals.required]
    return list(dict.fromkeys([*known, *(name for row in rows for name in row)])), rows


def to_dataframe(history: History) -> Any:
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise ModuleNotFoundError("to_dataframe needs pandas; run pip install pandas") from None
    columns, rows = table(history)
    return pd.DataFrame(rows, columns=columns)


def to_json(history: History) -> str:
    """A list with a trial on each line."""
    lines = (
        json.dumps(trial_data(history, trial) | {"steps": history.curves.get(trial.id, [])})
        for trial in history.by_id
    )
    return "[\n" + ",\n".join(lines) + "\n]\n"


def to_csv(history: History) -> str:
    """The table, with one line for each error. A warm start can read it."""
    columns, rows = table(history)
    writer = csv.writer(file := io.StringIO())
    writer.writerow(columns)
    for row in rows:
        cause = history.trials[row["id"]].cause
        row["error"] = cause and cause.summary
        given = {name: cell for name, cell in row.items() if cell is not None or _is_param(name)}
        writer.writerow([_cell(given[name]) if name in given else "" for name in columns])
    return file.getvalue()


def _is_param(column: str) -> bool:
    """There None is a value, and an empty cell means inactive."""
    return column.startswith("params.")


def _cell(value: object) -> object:
    if isinstance(value, str):  # an apostrophe keeps a spreadsheet from running it as a formula
        is_formula = value.lstrip("'").lstrip().startswith(_FORMULA_STARTS)
        starts_with_control = bool(value) and value[0] < " "
        return f"'{value}" if is_formula or starts_with_control else value
    return value if isinstance(value, int | float) else repr(value)
