"""A study in a notebook: its figures, and itself as a table."""

from __future__ import annotations

import html
import time
from typing import TYPE_CHECKING, Any

from parbo.record.history import History
from parbo.views import text

if TYPE_CHECKING:
    from parbo.study.study import Study

_MOST_ROWS = 10


def figures(study: Study) -> dict[str, Any]:
    """The dashboard's figures by name, as Plotly figures. One that has no data yet is absent."""
    from plotly.graph_objects import Figure

    from parbo.record.claim import Claim
    from parbo.views.figures import sections

    is_running = study.path and not study.stop_reason and Claim(study.path).writer()
    return {
        name: Figure(figure).update_layout(template="none")
        for section in sections(study.history, time.time() if is_running else None)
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
        is_infeasible = trial.state == "done" and not history.may_lead(trial)
        cells = [str(trial.id), "infeasible" if is_infeasible else trial.state]
        for values, names in ((trial.metrics, metrics), (trial.params, params)):
            cells += [text.brief(values[name], 6) if name in values else "" for name in names]
        rows.append(_row("td", cells))
    caption = f"Study: {text.counts_text(history)}; {text.lead_text(history)}"
    caption += f". The first {_MOST_ROWS} of {len(trials):,} trials" * (len(trials) > _MOST_ROWS)
    ignored = "tex2jax_ignore mathjax_ignore"  # or two dollar signs would make a formula
    return f'<p>{caption}</p><table class="{ignored}">{"".join(rows)}</table>'


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(text.printable(c))}</{tag}>' for c in cells)}</tr>"
