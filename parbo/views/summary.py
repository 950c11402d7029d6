"""What there is to say about a study, as data: for `--json`, and for the other views."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from parbo.record.history import History
from parbo.record.results import cause_of
from parbo.record.trial import Trial
from parbo.space.parameters import Choice, Float
from parbo.views.export import trial_data

STATES = ("done", "pruned", "failed", "running", "waiting")

_NEAR_BOUND = 0.01  # of a range
_DETAIL = re.compile(r"(?<!code )(?<!signal )(?<![\w.])-?\d[\w.+-]*")


class Failure(NamedTuple):
    cause: str
    trials: list[Trial]


def state(history: History, writer: str | None) -> str:
    if history.run is None:
        return "open"
    return "stopped" if history.stop_reason else "running" if writer else "killed"


def seconds_left(history: History, now: float | None = None) -> float | None:
    """Until the first of the limits on trials and time, at the pace so far."""
    run, spent = history.run, history.seconds(now)
    estimates = []
    if run is not None and run.time_limit is not None:
        estimates.append(run.time_limit - spent)
    if run is not None and run.trials is not None and history.finished:
        worked = history.finished + history.counts["running"] / 2
        estimates.append(spent / worked * (run.trials - worked))
    return max(min(estimates), 0.0) if estimates else None


def failures(history: History) -> list[Failure]:
    """Failed trials by cause, the commonest first. Causes that differ only in numbers are one."""
    groups: dict[str, Failure] = {}
    for trial in history.trials.values():
        if trial.state == "failed":
            cause = cause_of(trial.error or "")[:300]
            groups.setdefault(_DETAIL.sub("#", cause), Failure(cause, [])).trials.append(trial)
    return sorted(groups.values(), key=lambda group: -len(group.trials))


def on_bounds(history: History) -> dict[str, str]:
    """The parameters in which the best trial is at an end of the range: "lower" or "upper"."""
    best, ends = history.best, {}
    if best is None or not history.space.contains(best.params):
        return {}
    for name, kind in history.space.searched.items():
        if name in best.params and kind.size > 2 and not isinstance(kind, Choice):
            unit = kind.to_unit(best.params[name])
            for end, edge in (("lower", 0.0), ("upper", 1.0)):
                reach = _NEAR_BOUND if isinstance(kind, Float) else 0.0
                if abs(unit - kind.to_unit(kind.from_unit(edge))) <= reach:
                    ends[name] = end
    return ends


def status_data(history: History, writer: str | None, now: float) -> dict[str, Any]:
    is_running = state(history, writer) == "running"
    return {
        "state": state(history, writer),
        "stop_reason": history.stop_reason,
        "goals": history.definition.goals,
        "constraints": history.definition.constraints,
        "trials": {name: history.counts[name] for name in STATES},
        "imported": history.imported,
        "budget": history.run and history.run.trials,
        "seconds": history.seconds(now if is_running else None),
        "seconds_left": seconds_left(history, now) if is_running else None,
        "since_best": history.since_best,
        "best": history.best and trial_data(history.best),
        "front": list(map(trial_data, history.front)),
        "on_bounds": on_bounds(history),
        "failures": [
            {"cause": cause, "trials": [trial.id for trial in trials]}
            for cause, trials in failures(history)
        ],
    }
