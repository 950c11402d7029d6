"""The dashboard: one self-contained page. Python says what it shows, and `page.js` lays it out."""

from __future__ import annotations

import base64
import hashlib
import time
from importlib import resources
from typing import Any

import msgspec

from parbo.record.history import History
from parbo.record.results import cause_of
from parbo.record.trial import Trial
from parbo.views import summary, text
from parbo.views.figures import sections
from parbo.views.figures.style import thinned

_MOST_CAUSES = 20
_MOST_METRICS = 30
_MOST_ON_FRONT = 8
_LARGEST_EXACT = 2**53  # in JavaScript


def page_data(name: str, history: History, writer: str | None) -> bytes:
    """All that the page shows, as JSON."""
    state = summary.state(history, writer)
    now = time.time() if state == "running" else None
    directions = {"min": "minimize", "max": "maximize"}
    goals = [f"{directions[way]} {goal}" for goal, way in history.definition.goals.items()]
    needs = text.constraints_text(history)
    budget = history.run and history.run.trials
    data = {
        "name": name,
        "state": state,
        "status": text.state_text(history, writer),
        "aim": ", ".join(goals) + f", with {needs}" * bool(needs),
        "share": history.finished / budget if budget and now else None,
        "facts": [
            text.counts_text(history, state != "killed") + f" (budget {budget})" * bool(budget),
            text.time_text(history, now) if history.run else "",
        ],
        "lead": _lead(history),
        "sections": [vars(part) for part in sections(history, now) if part.text],
        "failures": _failures(history),
        "table": _table(history),
    }
    return msgspec.json.encode(data)


def _lead(history: History) -> dict[str, Any]:
    best, front = history.best, history.front
    rows: list[tuple[str, object]]
    if best is not None:
        others = [name for name in history.goals.required if name != history.goal]
        rows = [(name, text.brief(best.metrics[name], 6)) for name in others]
        rows += [(name, _cell(value, 6)) for name, value in best.params.items()]
        title, value = f"Best {history.goal}", text.brief(best.value, 6)
    elif front:
        shown = thinned(front, _MOST_ON_FRONT)
        rows = [(f"trial {t.id}", text.pairs(t.metrics, history.goals.signs)) for t in shown]
        title, value = "On the front", text.counted(len(front), "trial")
    else:
        title, value, rows = "Best", text.lead_text(history), []
    warning = text.bounds_text(history)
    trial = best and best.id
    return {"title": title, "value": value, "trial": trial, "rows": rows, "warning": warning}


def _failures(history: History) -> dict[str, Any]:
    groups = summary.failures(history)
    words = f"{history.counts['failed']:,} of {text.counted(history.finished, 'trial')} failed."
    if len(groups) > _MOST_CAUSES:
        words += f" These are the commonest {_MOST_CAUSES} of {len(groups):,} causes."
    return {
        "text": words,
        "groups": [
            {"cause": cause, "trials": [t.id for t in trials], "error": trials[0].error}
            for cause, trials in groups[:_MOST_CAUSES]
        ],
    }


def _table(history: History) -> dict[str, Any]:
    trials = history.by_id
    goals, params = history.goals.required, history.space.searched
    extras = dict.fromkeys(n for trial in trials for n in trial.metrics if n not in goals)
    others = list(extras)[:_MOST_METRICS]
    leaders = {trial.id for trial in history.front}

    def row(trial: Trial) -> list[Any]:
        state: str = trial.state
        if state == "done" and not history.may_lead(trial):
            state = "infeasible"
        elif trial.id in leaders:
            state = "best" if history.best else "front"
        cells: list[Any] = [trial.id, "imported" if state == "done" and trial.imported else state]
        for values, names in (
            (trial.metrics, goals),
            (trial.params, params),
            (trial.metrics, others),
        ):
            cells += [_cell(values[name]) if name in values else None for name in names]
        seconds = trial.ended and trial.started and round(trial.ended - trial.started, 3)
        return [*cells, seconds, trial.node, trial.error and cause_of(trial.error)[:300]]

    columns = ["trial", "state", *goals, *params, *others, "seconds", "node", "error"]
    return {"columns": columns, "rows": list(map(row, trials))}


def _cell(value: object, digits: int | None = None) -> object:
    """Numbers stay numbers, to be sorted, unless `digits` asks for text."""
    if isinstance(value, str):
        return text.printable(value[:200])
    is_number = type(value) is float or (type(value) is int and abs(value) < _LARGEST_EXACT)
    return value if is_number and digits is None else text.brief(value, digits or 6)


def page(data: bytes, live: bool) -> bytes:
    """Its policy lets the page run its own two scripts, and reach nothing but its own server."""
    from jinja2 import Template

    files = resources.files(__name__)
    plotly = resources.files("plotly") / "package_data" / "plotly.min.js"
    scripts = [file.read_text("utf-8") for file in (plotly, files / "page.js")]
    hashes = [base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts]
    html: str = Template((files / "page.html").read_text("utf-8")).render(
        live=live,
        hashes=hashes,
        scripts=scripts,
        style=(files / "page.css").read_text("utf-8"),
        data=data.decode().replace("<", r"\u003c"),  # so that no text can end its element
    )
    return html.encode()
