"""A study in words, for the terminal and for scripts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from parbo import checks
from parbo.history import History
from parbo.results import cause_of
from parbo.trial import Trial
from parbo.values import stored

STOP_REASONS = {
    "trials": "the budget of trials is spent",
    "time_limit": "the time limit is reached",
    "target": "the target is reached",
    "patience": "the best has stopped improving",
    "exhausted": "every point has been tried",
    "interrupted": "by Ctrl-C",
    "terminated": "by SIGTERM",
    "hangup": "its terminal was closed",
    "stopped": "by parbo stop",
    "failed": "every trial failed",
    "error": "the driver met an error",
}


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def params_text(history: History, params: Mapping[str, Any]) -> str:
    def brief(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else checks.show(value)

    names = [name for name in history.space.searched if name in params]
    return printable(", ".join(f"{name}={brief(params[name])}" for name in names))


def counts_text(history: History, running: bool = True) -> str:
    counts = history.counts
    words = [f"{counts['done']} done"]
    if counts["running"]:
        words.append(f"{counts['running']} {'running' if running else 'unfinished'}")
    words += [
        f"{counts[state]} {state}" for state in ("waiting", "pruned", "failed") if counts[state]
    ]
    return ", ".join(words)


def failure_text(trial: Trial) -> str:
    return printable(cause_of(trial.error or "")[:300])


def seconds_left(history: History, now: float | None = None) -> float | None:
    """Until the first of the limits on trials and time, at the pace so far."""
    run, spent = history.run, history.seconds(now)
    estimates = []
    if run is not None and run.time_limit is not None:
        estimates.append(run.time_limit - spent)
    if run is not None and run.trials is not None and history.finished:
        estimates.append(spent / history.finished * (run.trials - history.finished))
    return max(min(estimates), 0.0) if estimates else None


def _state(history: History, writer: str | None) -> str:
    if history.run is None:
        return "open"
    return "stopped" if history.stop_reason else "running" if writer else "killed"


def status_text(history: History, writer: str | None, now: float) -> str:
    state, reason = _state(history, writer), history.stop_reason
    words = {
        "open": "open for ask and tell",
        "stopped": f"stopped: {STOP_REASONS.get(reason or '', reason)}",
        "running": f"running in {writer}",
        "killed": "not running: its driver was killed; run it again to resume",
    }
    budget = f" (budget {history.run.trials})" if history.run and history.run.trials else ""
    rows = [("State", words[state]), ("Trials", counts_text(history, state != "killed") + budget)]
    if history.run is not None:
        until = now if state == "running" else None
        left = seconds_left(history, now) if state == "running" else None
        estimate = "" if left is None else f", about {duration(left)} left"
        rows.append(("Time", duration(history.seconds(until)) + estimate))
    causes = Counter(failure_text(t) for t in history.trials.values() if t.state == "failed")
    rows += [("Failed", f"{count} x {cause}") for cause, count in causes.most_common(3)]
    if (best := history.best) is not None:
        extreme = "highest" if history.direction == "max" else "lowest"
        rows.append(("Best", f"{best.value:.10g} ({extreme} {history.goal}, trial {best.id})"))
        rows += [("", f"{name} = {checks.show(value)}") for name, value in best.params.items()]
    return "\n".join(f"{label:8}{printable(text)}" for label, text in rows)


def status_data(history: History, writer: str | None, now: float) -> dict[str, Any]:
    best = history.best
    return {
        "state": _state(history, writer),
        "stop_reason": history.stop_reason,
        "goals": history.definition.goals,
        "trials": {
            s: history.counts[s] for s in ("done", "pruned", "failed", "running", "waiting")
        },
        "seconds": history.seconds(now if _state(history, writer) == "running" else None),
        "best": best
        and {
            "id": best.id,
            "value": best.value,
            "params": {name: stored(value) for name, value in best.params.items()},
            "metrics": best.metrics,
        },
    }
