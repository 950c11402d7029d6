"""What the page shows of one trial: its values, its error, its curve and the end of each log."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from parbo.record.history import History
from parbo.record.results import clean_text
from parbo.record.trial import Trial
from parbo.views import summary, text
from parbo.views.dashboard.page import encode
from parbo.views.export import plain
from parbo.views.failures import failures
from parbo.views.figures.results import trial_curve

MOST_WRITTEN_BYTES = 5_000_000  # of views in a written page, so that it can still go by mail

_LOG_BYTES = 32_000  # some hundreds of lines
_FEWEST_LOG_BYTES = 2_000  # a screenful, which a log gets however many share the room
_LONGEST_VALUE = 1_000  # characters


def trial_view(
    history: History, trial: Trial, is_live: bool, log_bytes: int = _LOG_BYTES
) -> dict[str, Any]:
    """Its logs share `log_bytes`. With 0 they are left out."""
    params = history.space.flat(trial.params)
    searched = {name: value for name, value in params.items() if name in history.space.searched}
    lists = {
        "Parameters": _rows(searched),
        "Metrics": _rows(trial.metrics),
        "Fixed values": _rows({n: value for n, value in params.items() if n not in searched}),
        "Run": _rows(_facts(history, trial, is_live)),
    }
    folder = history.attempt(trial.id).folder
    logs = _logs(folder, log_bytes) if folder and log_bytes else []
    return {
        "state": " ".join(summary.labels(history, trial, is_live)),
        "notes": _notes(history, trial, lacks_logs=not log_bytes),
        "lists": {title: rows for title, rows in lists.items() if rows},
        "error": trial.error or None,
        "figure": trial_curve(history, trial),
        "logs": logs,
    }


def views_to_write(history: History, is_live: bool) -> dict[int, dict[str, Any]]:
    """As many views as fit. The best and the failed trials come first, and only they have logs."""
    # One trial of each cause in turn, so that a rare bug is not crowded out by a common one.
    turns = itertools.zip_longest(*(found.trials for found in failures(history)))
    failed = [trial_id for turn in turns for trial_id in turn if trial_id is not None]
    leaders = [trial.id for trial in history.front]
    with_logs = dict.fromkeys([*leaders[:1], *failed, *leaders])
    share = MOST_WRITTEN_BYTES // 2 // max(len(with_logs), 1)  # half is for errors and curves
    views, size = {}, 0
    for trial_id in with_logs | dict.fromkeys(reversed(history.trials)):
        log_bytes = min(share, _LOG_BYTES) if trial_id in with_logs else 0
        view = trial_view(history, history.trials[trial_id], is_live, log_bytes)
        size += len(encode({trial_id: view}))
        if size > MOST_WRITTEN_BYTES:
            break
        views[trial_id] = view
    return views


def _rows(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Numbers keep all their digits here, to be copied."""
    rows = []
    for name, value in values.items():
        words = str(plain(value))
        cut = "…" if len(words) > _LONGEST_VALUE else ""
        rows.append((name, text.printable(words[:_LONGEST_VALUE]) + cut))
    return rows


def _facts(history: History, trial: Trial, is_live: bool) -> dict[str, str]:
    facts = {"node": trial.node}
    if trial.started is not None:
        facts["started"] = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(trial.started))
        if trial.ended is not None:
            facts["took"] = text.span(trial.ended - trial.started)
        elif is_live:
            facts["so far"] = text.duration(max(time.time() - trial.started, 0))
    if trial.folder is not None and os.path.isdir(trial.folder):
        facts["folder"] = str(trial.folder)
    if trial.id in history.sources:
        facts["imported from"] = history.sources[trial.id]
    return {name: fact for name, fact in facts.items() if fact}


def _notes(history: History, trial: Trial, lacks_logs: bool) -> list[str]:
    standing, curve = history.standing(trial), history.curves.get(trial.id)
    notes = []
    if trial.state == "pruned" and curve:
        notes.append(f"It was pruned at step {curve[-1][0]:.10g}.")
    if standing.outdated:
        notes.append("It is from an earlier version of the objective.")
    if standing.excluded:
        notes.append("It is outside today's ranges or rule, and so is never the best.")
    if standing.infeasible:
        notes.append(f"It breaks a constraint: {text.constraints_text(history)}.")
    if trial.id in history.retried:
        notes.append(
            "Its result stands while it runs again. The curve and the log are the new ones."
        )
    retries = [note for note in summary.notes(history, "retry") if note.subject == str(trial.id)]
    notes += [text.note_text(note) for note in retries if note.at >= (trial.ended or 0)]
    if lacks_logs and trial.node:
        notes.append("A written page holds logs only for failed and leading trials.")
    return notes


def _logs(folder: Path, most_bytes: int) -> list[dict[str, str]]:
    """One for each node. A link could lead out of the study, so none is followed."""
    if os.path.islink(folder):
        return []
    paths = [p for p in folder.glob("output*.log") if os.path.isfile(p) and not os.path.islink(p)]
    paths.sort(key=lambda path: (len(path.name), path.name))  # so that node 2 is before node 10
    return [_log(path, max(most_bytes // len(paths), _FEWEST_LOG_BYTES)) for path in paths]


def _log(path: Path, most_bytes: int) -> dict[str, str]:
    name = clean_text(path.name)
    try:
        with path.open("rb") as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - most_bytes, 0))
            output = file.read(most_bytes).decode(errors="replace")
    except OSError as error:
        return {"name": name, "title": f"{name} cannot be read: {error.strerror}", "text": ""}
    # As a terminal would leave it: without colour codes, and with a progress bar's last state.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in click.unstyle(output).split("\n")]
    title = f"The end of {name}" if start else name if output else f"{name} is empty"
    return {"name": name, "title": title, "text": "\n".join(lines)}
