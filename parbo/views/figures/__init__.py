"""A study's figures, as Plotly's plain data, for the dashboard and for notebooks."""

from __future__ import annotations

from parbo.record.history import History
from parbo.views.figures import results, timeline
from parbo.views.figures.style import Section


def sections(history: History, now: float | None, parameters: list[Section]) -> list[Section]:
    """`now` is None unless the study is running. `parameters` is from `effects.sections`."""
    return [
        results.progress(history),
        *parameters,
        timeline.section(history, now),
        results.curves(history, is_live=now is not None),
        results.front(history),
    ]
