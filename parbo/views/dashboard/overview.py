"""What the page shows of a study as a whole."""

from __future__ import annotations

import time
from typing import Any

from parbo.checks import counted
from parbo.record.history import History
from parbo.views import summary, text
from parbo.views.dashboard.table import cell, table
from parbo.views.failures import Failures, failures
from parbo.views.figures import sections
from parbo.views.figures.style import Section, thinned

# Each list stays short enough to read. The table has every trial.
_MOST_CAUSES = 20
_MOST_MESSAGES = 5
_MOST_ON_FRONT = 8
_MOST_EVENTS = 200


def overview(
    name: str, history: History, writer: str | None, parameters: list[Section]
) -> dict[str, Any]:
    """`parameters` is from `effects.sections`, which is slow enough to be worth keeping."""
    state = summary.state(history, writer)
    is_live = state == "running"
    now = time.time() if is_live else None
    budget = history.run and history.run.trials
    return {
        "name": name,
        "state": state,
        "status": text.state_text(history, writer),
        "aim": _aim(history),
        "share": history.finished / budget if budget and is_live else None,
        "facts": [
            text.trials_text(history, writer),
            text.time_text(history, now) if history.run else "",
        ],
        "lead": _lead(history),
        "sections": [vars(part) for part in sections(history, now, parameters) if part.text],
        "events": _events(history, is_live),
        "failures": _failures(history),
        "table": table(history, is_live),
    }


def _aim(history: History) -> str:
    goals = ", ".join(f"{way}imize {goal}" for goal, way in history.definition.goals.items())
    needs = text.constraints_text(history)
    return f"{goals}, with {needs}" if needs else goals


def _lead(history: History) -> dict[str, Any]:
    """The card of the best trial or the front. A row that leads to a trial ends in its id."""
    best, front = history.best, history.front
    rows: list[tuple[object, ...]] = []
    if best is not None:
        others = {name: best.metrics[name] for name in history.goals.required[1:]}
        for name, value in [*others.items(), *history.space.flat(best.params).items()]:
            rows.append((name, text.brief(value, 6) if type(value) is float else cell(value)))
        title, headline = f"Best {history.goal}", text.brief(best.value, 6)
    elif front:
        shown = thinned(front, _MOST_ON_FRONT)
        rows = [(f"trial {t.id}", text.pairs(t.metrics, history.goals.signs), t.id) for t in shown]
        title, headline = "On the front", counted(len(front), "trial")
    else:
        title, headline = "Best", text.lead_text(history)
    default = text.default_text(history)
    warnings = [*text.set_apart_texts(history), text.bounds_text(history)]
    if best is not None and history.standing(best).outdated:
        warnings.insert(0, "the best is from an earlier version")
    return {
        "title": title,
        "value": headline,
        "trial": best and best.id,
        "rows": rows,
        "notes": [f"The default, {default}."] if default else [],
        "hints": text.trust_pairs(history),
        "warnings": [f"{words[0].upper()}{words[1:]}." for words in warnings if words],
    }


def _events(history: History, is_live: bool) -> dict[str, Any]:
    """What has happened to nodes, jobs and the objective's version, the latest first."""
    jobs = text.jobs_text(history) if is_live else ""
    words = f"Worker jobs: {jobs}." if jobs else ""
    if len(history.notes) > _MOST_EVENTS:
        words += f" These are the latest {_MOST_EVENTS} of {len(history.notes):,} events."
    aside = ", ".join(history.nodes_aside)
    latest = list(enumerate(history.notes))[-_MOST_EVENTS:]
    return {
        "text": words,
        "warning": f"Set aside, and given no more trials: {aside}" if aside else "",
        "rows": [
            (number, note.at, note.topic, text.note_text(note)) for number, note in reversed(latest)
        ],
    }


def _failures(history: History) -> dict[str, Any]:
    groups = failures(history)
    words = f"{history.counts['failed']:,} of {counted(history.finished, 'trial')} failed."
    if len(groups) > _MOST_CAUSES:
        words += f" These are the commonest {_MOST_CAUSES} of {len(groups):,} causes."
    return {"text": words, "groups": [_group(history, found) for found in groups[:_MOST_CAUSES]]}


def _group(history: History, found: Failures) -> dict[str, Any]:
    messages: list[tuple[object, ...]] = [
        (f"trial {ids[0]}" + (f" and {len(ids) - 1:,} more" if ids[1:] else ""), message, ids[0])
        for message, ids in list(found.messages.items())[:_MOST_MESSAGES]
    ]
    if len(found.messages) > _MOST_MESSAGES:
        messages.append(("…", counted(len(found.messages) - _MOST_MESSAGES, "other message")))
    return {
        "key": repr(found.group),
        "cause": found.heading,
        "place": found.place and f"at {found.place}",
        "trials": found.trials,
        "messages": messages if len(messages) > 1 else [],
        "error": history.trials[found.trials[0]].error,
    }
