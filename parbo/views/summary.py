"""What there is to say about a study, as data: for `--json`, and for the other views."""

from __future__ import annotations

from typing import Any

from parbo.record.events import Note
from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.views.bounds import on_bounds
from parbo.views.export import trial_data
from parbo.views.failures import failures

STATES = ("done", "pruned", "failed", "running", "waiting")


def state(history: History, writer: str | None) -> str:
    """`writer` is the live process that holds the study's claim, if there is one."""
    if history.run is None:
        return "open"
    if history.stop_reason:
        return "stopped"
    return "running" if writer and history.runs.is_open else "killed"


def trial_state(history: History, trial: Trial, is_live: bool) -> str:
    """Its state; but with no live driver, a trial that one had begun is not running."""
    if trial.state == "running" and not is_live and trial.id not in history.asked_by_hand:
        return "unfinished"
    return trial.state


def labels(history: History, trial: Trial, is_live: bool) -> list[str]:
    """A trial's state and standing in words, the most telling one first."""
    standing = history.standing(trial)
    applies = {
        "best": standing.best,
        "front": standing.on_front and not standing.best,
        "excluded": standing.excluded,
        "infeasible": standing.infeasible,
        "imported": standing.imported,
    }
    words = [word for word in applies if applies[word]]
    if trial.state != "done" or not words:
        words.insert(0, trial_state(history, trial, is_live))
    marks = {
        "default": standing.default,
        "outdated": standing.outdated,
        "retrying": trial.id in history.retried,
    }
    return words + [mark for mark in marks if marks[mark]]


def set_apart(history: History) -> dict[str, list[int]]:
    """The ids of the results that are `outdated`, and of those that are `excluded`."""
    ids: dict[str, list[int]] = {"outdated": [], "excluded": []}
    for trial in history.trials.values():
        if trial.state in ("done", "pruned"):
            standing = history.standing(trial)
            if standing.outdated:
                ids["outdated"].append(trial.id)
            if standing.excluded:
                ids["excluded"].append(trial.id)
    return ids


def seconds_left(history: History, now: float | None = None) -> float | None:
    """Until the first of the limits on trials and time, at the pace so far."""
    run, spent = history.run, history.seconds(now)
    estimates = []
    if run is not None and run.time_limit is not None:
        estimates.append(run.time_limit - spent)
    if run is not None and run.trials is not None and history.finished:
        worked = history.finished + history.counts["running"] / 2  # half done, on average
        estimates.append(spent / worked * (run.trials - worked))
    return max(min(estimates), 0.0) if estimates else None


def running(history: History, now: float) -> list[dict[str, Any]]:
    """A live driver's trials, each with its node, its age and its latest step."""
    found = []
    for trial in sorted(history.running.values(), key=lambda trial: trial.id):
        if trial.id not in history.asked_by_hand:
            curve = history.attempt_curve(trial.id)
            step, value = curve[-1] if curve else (None, None)
            age = None if trial.started is None else max(now - trial.started, 0.0)
            found.append(
                {"id": trial.id, "node": trial.node, "seconds": age, "step": step, "value": value}
            )
    return found


def worker_jobs(history: History) -> dict[str, str]:
    """The latest state of each job that has served the latest run."""
    began = history.run.at if history.run else 0.0
    return {note.subject: note.state for note in notes(history, "job") if note.at >= began}


def notes(history: History, topic: str) -> list[Note]:
    return [note for note in history.notes if note.topic == topic]


def gain_on_default(history: History) -> float | None:
    """By how much the best is better than the default, once both have a result."""
    best, default = history.best, history.default_trial
    if best is None or default is None or default.state != "done":
        return None
    return history.loss(default.metrics[history.goal] - best.metrics[history.goal])


def status_data(history: History, writer: str | None, now: float) -> dict[str, Any]:
    """What `parbo status --json` prints."""
    is_live = state(history, writer) == "running"
    return {
        "state": state(history, writer),
        "stop_reason": history.stop_reason,
        "goals": history.definition.goals,
        "constraints": history.definition.constraints,
        "trials": {name: history.counts[name] for name in STATES},
        "imported": history.imported,
        "budget": history.run and history.run.trials,
        "seconds": history.seconds(now if is_live else None),
        "seconds_left": seconds_left(history, now) if is_live else None,
        "running": running(history, now) if is_live else [],
        "since_best": history.since_best,
        "best": history.best and trial_data(history, history.best),
        "front": [trial_data(history, trial) for trial in history.front],
        "default": history.default_trial and trial_data(history, history.default_trial),
        "gain_on_default": gain_on_default(history),
        "trust": history.trust,
        **set_apart(history),
        "version_changes": [note.text for note in notes(history, "version")],
        "nodes_aside": history.nodes_aside,
        "worker_jobs": worker_jobs(history) if is_live else {},
        "on_bounds": on_bounds(history),
        "failures": [
            {"cause": found.heading, "place": found.place, "trials": found.trials}
            for found in failures(history)
        ],
    }
