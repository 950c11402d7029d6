"""A study in words: the phrases that every view uses, and the text of `parbo status`."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from parbo import checks
from parbo.checks import counted
from parbo.record.events import Note
from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.views import summary
from parbo.views.bounds import on_bounds
from parbo.views.failures import Failures, failures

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
    "outage": "points that used to work fail on every node",
    "error": "the driver met an error",
}

Row = tuple[str, str]  # a label, which is empty below the first of its kind, and a text

_LABEL_WIDTH = 8
# So that the status fits on a screen.
_MOST_CAUSES = 5
_MOST_CHANGES = 3
_MOST_LISTED = 10
_MOST_RUNNING = 16


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def span(seconds: float) -> str:
    """A duration that may be far below a second."""
    return f"{seconds:.2g} s" if seconds < 60 else duration(seconds)


def brief(value: object, digits: int = 4) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else checks.show(value)


def pairs(values: Mapping[str, Any], names: Iterable[str], digits: int = 4) -> str:
    return printable(", ".join(f"{n}={brief(values[n], digits)}" for n in names if n in values))


def params_text(history: History, trial: Trial) -> str:
    return pairs(history.space.flat(trial.params), history.space.searched)


def result_text(history: History, trial: Trial) -> str:
    """The value; or, where there are several, the goals and the constrained metrics."""
    if len(history.goals.required) == 1 or trial.state == "pruned":
        return brief(trial.value, 6)
    breaks = " (infeasible)" if history.standing(trial).infeasible else ""
    return pairs(trial.metrics, history.goals.required, 6) + breaks


def outcome_text(history: History, trial: Trial) -> str:
    if trial.state == "failed" and trial.cause is not None:
        return f"trial {trial.id} failed: {printable(trial.cause.summary)}"
    if trial.state == "pruned":
        steps = history.curves.get(trial.id, [])[-1:]
        return f"trial {trial.id} pruned" + "".join(f" at step {step:.10g}" for step, _ in steps)
    return f"trial {trial.id}: {result_text(history, trial)}"


def counts_text(history: History, is_killed: bool = False) -> str:
    counts = history.counts
    words = [f"{counts['done']} done"]
    if history.imported:
        words[0] += f" ({history.imported} imported)"
    others = {
        "unfinished" if is_killed else "running": len(history.running),
        "waiting": len(history.waiting),
        "pruned": counts["pruned"],
        "failed": counts["failed"],
    }
    return ", ".join(words + [f"{count} {state}" for state, count in others.items() if count])


def trials_text(history: History, writer: str | None) -> str:
    """The counts, and the budget."""
    counts = counts_text(history, summary.state(history, writer) == "killed")
    budget = history.run and history.run.trials
    return f"{counts} (budget {budget})" if budget else counts


def lead_text(history: History) -> str:
    """The best value, the size of the front, or why there is neither."""
    if history.best is not None:
        return f"best {brief(history.best.value, 6)}{_if_outdated(history, history.best)}"
    if front := history.front:
        return f"{counted(len(front), 'trial')} on the front"
    return "no feasible trial yet" if history.counts["done"] else "no result yet"


def _if_outdated(history: History, trial: Trial) -> str:
    return " (from an earlier version)" if history.standing(trial).outdated else ""


def default_text(history: History) -> str:
    """What the default gave, and what the best has gained on it."""
    default, gain = history.default_trial, summary.gain_on_default(history)
    if default is None:
        return ""
    if default.state in ("waiting", "running"):
        return f"trial {default.id} has no result yet"
    outcome = outcome_text(history, default) + _if_outdated(history, default)
    if gain is None:
        return outcome
    if gain == 0:
        return f"{outcome}; no trial has gained on it"
    share = f" ({100 * abs(gain / default.value):.3g}%)" if default.value else ""
    return f"{outcome}; the best {'gains' if gain > 0 else 'loses'} {abs(gain):.4g}{share}"


def set_apart_texts(history: History) -> list[str]:
    """A sentence for the outdated results, and one for the excluded, if there are any."""
    reasons = {
        "outdated": "from an earlier version of the objective",
        "excluded": "outside today's ranges or rule, and so never the best",
    }
    return [
        f"{counted(len(ids), 'result')} {'is' if len(ids) == 1 else 'are'} {word}: {reasons[word]}"
        for word, ids in summary.set_apart(history).items()
        if ids
    ]


def trust_pairs(history: History) -> list[tuple[str, str]]:
    return [(printable(hint), f"{trust:.0%}") for hint, trust in history.trust.items()]


def note_text(note: Note) -> str:
    """The notes on jobs and versions name their subjects themselves."""
    subject = {"node": f"{note.subject} is set aside: ", "retry": f"trial {note.subject}: "}
    return subject.get(note.topic, "") + note.text


def jobs_text(history: History) -> str:
    states = Counter(summary.worker_jobs(history).values())
    return ", ".join(f"{count} {state}" for state, count in states.items())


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
    ends = " and ".join(f"the {end} bound of {name}" for name, end in on_bounds(history).items())
    return f"the results point to a gain beyond {ends}; try a wider range" if ends else ""


def status_text(history: History, writer: str | None, now: float) -> str:
    """What `parbo status` prints."""
    is_live = summary.state(history, writer) == "running"
    rows = [("State", state_text(history, writer)), ("Trials", trials_text(history, writer))]
    if history.run is not None:
        rows.append(("Time", time_text(history, now if is_live else None)))
    if is_live:
        rows.append(("Jobs", jobs_text(history)))
        lines = [_running_text(**trial) for trial in summary.running(history, now)]
        rows += _listed("Running", lines, _MOST_RUNNING)
    asked = map(history.attempt, sorted(history.asked_by_hand))
    aside = [f"{host} is set aside: {why}" for host, why in history.nodes_aside.items()]
    changes = [note.text for note in reversed(summary.notes(history, "version"))]
    trust = [f"{hint} is trusted {share}" for hint, share in trust_pairs(history)]
    return table(
        *rows,
        *_listed("Asked", [f"trial {t.id}: {params_text(history, t)}" for t in asked]),
        *_listed("Failed", list(map(_failure_text, failures(history))), _MOST_CAUSES),
        *_listed("Nodes", aside),
        *_listed("Version", changes, _MOST_CHANGES),
        ("Needs", constraints_text(history)),
        *_leaders(history),
        ("Default", default_text(history)),
        *_listed("Hints", trust),
        *_listed("Note", list(filter(None, [*set_apart_texts(history), bounds_text(history)]))),
    )


def _running_text(
    id: int, node: str | None, seconds: float | None, step: float | None, value: float | None
) -> str:
    if seconds is None:
        return f"trial {id} is starting"
    words = f"trial {id} on {node} for {duration(seconds)}"
    if step is None:
        return words
    return f"{words}, step {step:.10g}: {'not finite' if value is None else brief(value, 6)}"


def _failure_text(found: Failures) -> str:
    place = f", at {found.place}" if found.place else ""
    message, ids = next(iter(found.messages.items()))
    example = f"trial {ids[0]}" if message == found.heading else f"trial {ids[0]}: {message}"
    return f"{len(found.trials)} x {found.heading}{place} (see {example})"


def _leaders(history: History) -> list[Row]:
    if (best := history.best) is not None:
        extreme = "highest" if history.direction == "max" else "lowest"
        ago = f", {counted(history.since_best, 'trial')} ago" if history.since_best else ""
        value = f"{best.value:.10g} ({extreme} {history.goal}, trial {best.id}{ago})"
        params = history.space.flat(best.params)
        return [
            ("Best", value + _if_outdated(history, best)),
            *(("", f"{name} = {checks.show(value)}") for name, value in params.items()),
            ("With", pairs(best.metrics, [n for n in best.metrics if n != history.goal], 6)),
        ]
    lines = [
        f"{outcome_text(history, t)} at {params_text(history, t)}{_if_outdated(history, t)}"
        for t in history.front
    ]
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
