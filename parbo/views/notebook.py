"""A study in a notebook: its figures, and itself as a table."""

from __future__ import annotations

import html
import time
from pathlib import Path
from typing import Any, Protocol

from parbo.record.history import History
from parbo.views import summary, text

_MOST_ROWS = 10


class Viewable(Protocol):
    """What the figures need of a study."""

    @property
    def history(self) -> History: ...

    @property
    def path(self) -> Path | None: ...


def figures(study: Viewable) -> dict[str, Any]:
    """The dashboard's figures by name, as Plotly figures. One that has no data yet is absent."""
    from plotly.graph_objects import Figure

    from parbo.record.claim import Claim
    from parbo.views.figures import effects, sections

    writer = Claim(study.path).writer() if study.path else None
    is_live = summary.state(study.history, writer) == "running"
    now = time.time() if is_live else None
    return {
        name: Figure(figure).update_layout(template="none")
        for section in sections(study.history, now, effects.sections(study.history))
        for name, figure in section.figures.items()
    }


def table_html(history: History) -> str:
    """The leading trials, then the other results from the best down, then the latest others."""
    leaders = {trial.id for trial in history.front}
    trials = sorted(
        history.trials.values(),
        key=lambda t: (
            t.id not in leaders,
            not history.may_lead(t),
            history.loss(t.metrics[history.goal]) if t.state == "done" else float("inf"),
            -t.id,
        ),
    )
    metrics, params = history.goals.required, history.space.searched
    rows = [_row("th", ["trial", "state", *metrics, *params])]
    for trial in trials[:_MOST_ROWS]:
        cells = [str(trial.id), ", ".join(summary.labels(history, trial, history.runs.is_open))]
        for values, names in ((trial.metrics, metrics), (history.space.flat(trial.params), params)):
            cells += [text.brief(values[name], 6) if name in values else "" for name in names]
        rows.append(_row("td", cells))
    caption = f"Study: {text.counts_text(history)}; {text.lead_text(history)}"
    if default := text.default_text(history):
        caption += f". The default, {default}"
    if len(trials) > _MOST_ROWS:
        caption += f". The first {_MOST_ROWS} of {len(trials):,} trials"
    ignored = "tex2jax_ignore mathjax_ignore"  # or two dollar signs would make a formula
    body = f"<p>{html.escape(caption)}</p><table>{''.join(rows)}</table>"
    return f'<div class="{ignored}">{body}</div>'


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(text.printable(c))}</{tag}>' for c in cells)}</tr>"
