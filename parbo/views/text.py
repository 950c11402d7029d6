"""A study in words."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from parbo import checks
from parbo.record.history import History
from parbo.record.results import cause_of
from parbo.record.trial import Trial
from parbo.views import summary
from parbo.views.summary import status_data as status_data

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

Row = tuple[str, str]  # a label, which is empty below the first of its kind, and a text

_LABEL_WIDTH = 8
_MOST_CAUSES = 3
_MOST_LISTED = 10


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def brief(value: object, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else checks.show(value)


def pairs(values: Mapping[str, Any], names: Iterable[str], digits: int = 4) -> str:
    return printable(", ".join(f"{n}={brief(values[n], digits)}" for n in names if n in values))


def params_text(history: History, trial: Trial) -> str:
    return pairs(trial.params, history.space.searched)


def result_text(history: History, trial: Trial) -> str:
    """The value; or, where there are several, the goals and the constrained metrics."""
    if len(history.goals.required) == 1 or trial.state == "pruned":
        return brief(trial.value, 6)
    breaks = "" if history.may_lead(trial) else " (infeasible)"
    return pairs(trial.metrics, history.goals.required, 6) + breaks


def outcome_text(history: History, trial: Trial) -> str:
    if trial.state == "failed":
        return f"trial {trial.id} failed: {printable(cause_of(trial.error or '')[:300])}"
    if trial.state == "pruned":
        steps = history.curves.get(trial.id, [])[-1:]
        return f"trial {trial.id} pruned" + "".join(f" at step {step:g}" for step, _ in steps)
    return f"trial {trial.id}: {result_text(history, trial)}"


def counts_text(history: History, running: bool = True) -> str:
    counts = history.counts
    words = [f"{counts['done']} done" + f" ({history.imported} imported)" * bool(history.imported)]
    if counts["running"]:
        words.append(f"{counts['running']} {'running' if running else 'unfinished'}")
    words += [
        f"{counts[state]} {state}" for state in ("waiting", "pruned", "failed") if counts[state]
    ]
    return ", ".join(words)


def lead_text(history: History) -> str:
    """The best value, the size of the front, or why there is neither."""
    if history.best is not None:
        return f"best {brief(history.best.value, 6)}"
    if front := history.front:
        return f"{counted(len(front), 'trial')} on the front"
    return "no feasible trial yet" if history.counts["done"] else "no result yet"


def constraints_text(history: History) -> str:
    return ", ".join(
        f"{name} {sign} {bound:g}"
        for name, bounds in history.definition.constraints.items()
        for sign, bound in zip((">=", "<="), bounds, strict=True)
        if bound is not None
    )


def state_text(history: History, writer: str | None) -> str:
    return {
        "open": "open for ask and tell",
        "stopped": f"stopped: {STOP_REASONS.get(history.stop_reason or '', history.stop_reason)}",
        "running": f"running in {writer}",
        "killed": "not running: its driver was killed; run it again to resume",
    }[summary.state(history, writer)]


def time_text(history: History, now: float | None) -> str:
    """`now` is None unless the study is running."""
    left = None if now is None else summary.seconds_left(history, now)
    estimate = "" if left is None else f", about {duration(left)} left"
    return duration(history.seconds(now)) + estimate


def bounds_text(history: History) -> str:
    ends = [f"{name} is at its {end} bound" for name, end in summary.on_bounds(history).items()]
    return f"{', '.join(ends)}; a wider range may hold better" if ends else ""


def status_text(history: History, writer: str | None, now: float) -> str:
    state = summary.state(history, writer)
    budget = f" (budget {history.run.trials})" if history.run and history.run.trials else ""
    rows = [("State", state_text(history, writer))]
    rows.append(("Trials", counts_text(history, state != "killed") + budget))
    if history.run is not None:
        rows.append(("Time", time_text(history, now if state == "running" else None)))
    if state in ("open", "stopped"):
        asked = [trial for trial in history.trials.values() if trial.state == "running"]
        rows += _listed("Asked", [f"trial {t.id}: {params_text(history, t)}" for t in asked])
    causes = [f"{len(trials)} x {cause}" for cause, trials in summary.failures(history)]
    rows += _listed("Failed", causes, _MOST_CAUSES)
    rows += [("Needs", constraints_text(history)), *_leaders(history)]
    return table(*rows, ("Note", bounds_text(history)))


def _leaders(history: History) -> list[Row]:
    if (best := history.best) is not None:
        extreme = "highest" if history.direction == "max" else "lowest"
        ago = f", {counted(history.since_best, 'trial')} ago" * bool(history.since_best)
        return [
            ("Best", f"{best.value:.10g} ({extreme} {history.goal}, trial {best.id}{ago})"),
            *(("", f"{name} = {checks.show(value)}") for name, value in best.params.items()),
            ("With", pairs(best.metrics, [n for n in best.metrics if n != history.goal], 6)),
        ]
    lines = [f"{outcome_text(history, t)} at {params_text(history, t)}" for t in history.front]
    return _listed("Front", lines) or [("Best", lead_text(history))]


def _listed(label: str, lines: list[str], most: int = _MOST_LISTED) -> list[Row]:
    if len(lines) > most + 1:
        lines = [*lines[:most], f"and {len(lines) - most} more; see --json or parbo export"]
    return [("" if index else label, line) for index, line in enumerate(lines)]


def table(*rows: Row) -> str:
    """Rows that have a text. A terminal gets them wrapped, so that the labels stand clear."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    return "\n".join(
        textwrap.fill(
            printable(text),
            max(width, 3 * _LABEL_WIDTH),
            initial_indent=label.ljust(_LABEL_WIDTH),
            subsequent_indent=" " * (_LABEL_WIDTH + 2),
            break_on_hyphens=False,
        )
        for label, text in rows
        if text
    )
