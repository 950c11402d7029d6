"""What all figures share. The colours work on light and dark pages alike."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from parbo.record.trial import Trial
from parbo.views.text import printable

Figure = dict[str, Any]
Trace = dict[str, Any]
T = TypeVar("T")

BLUE, ORANGE, GREY, RED, GREEN = "#3b7dd8", "#f08c00", "#9aa3b0", "#e03e4e", "#2fa66a"
BAND = "rgba(59,125,216,0.18)"
STATE_COLOURS = {
    "pruned": GREY,
    "unfinished": "#a58ad6",
    "failed": RED,
    "done": BLUE,
    "running": GREEN,
}
FRONT = {"color": ORANGE, "size": 9, "opacity": 1}
BEST = FRONT | {"symbol": "star", "size": 14, "line": {"color": "white", "width": 1}}
HOVER = "trial %{customdata}<br>%{x}, %{y:.6g}<extra></extra>"

_GRID = "rgba(128,138,155,0.18)"
_MOST_LABEL = 32  # characters, which fit under the narrowest figure
_FEWEST_DECADES = 2  # that a log axis shows before it leaves a value off the scale
_CROWD = 300  # dots; from here on they are drawn smaller


@dataclass
class Section:
    """The answer to one question: a sentence or two, and figures by name."""

    name: str
    title: str
    text: str = ""
    warning: str = ""
    figures: dict[str, Figure] = field(default_factory=dict)


def label(text: str) -> str:
    """Users' text, which Plotly would otherwise read as markup, a template or TeX."""
    text = printable(text)
    if len(text) > _MOST_LABEL:
        text = f"{text[: _MOST_LABEL // 2 - 1]}…{text[-_MOST_LABEL // 2 :]}"
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    plain = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "exponentformat": "e"}
    plain |= {"minorloglabels": "complete", "ticklabelstandoff": 4}
    return plain | {"title": {"text": label(title), "standoff": 8}} | settings


def log_axis(title: str) -> dict[str, Any]:
    """Asked for few ticks, Plotly never labels every digit of a decade, which would overprint."""
    return axis(title, type="log", nticks=3)


def value_axis(goal: str, sign: int, values: Sequence[float]) -> dict[str, Any]:
    """A scale on which a few terrible values do not flatten the good ones."""
    if not len(values):
        return axis(goal)
    losses = np.sort(sign * np.array(values, dtype=float))
    is_log = sign > 0 and losses[-1] / 10 > losses[0] > 0
    places = np.log10(losses) if is_log else losses
    best, typical, worst = places[[0, int(0.85 * (len(losses) - 1)), -1]].tolist()
    # The axis ends at twice the distance of a typical value, if the worst is far beyond that.
    reach = max(2 * (typical - best), _FEWEST_DECADES if is_log else 0)
    limit = best + reach if worst - best > 4 * reach > 0 else worst
    scale = log_axis(goal) if is_log else axis(goal)
    if beyond := int((places > limit).sum()):
        scale["title"]["text"] += f" ({beyond:,} off scale)"
    if beyond or is_log:
        margin = (limit - best) / 12
        scale["range"] = sorted([sign * (best - margin), sign * (limit + margin)])
    return scale


def figure(
    traces: list[Trace], x: dict[str, Any], y: dict[str, Any], height: int = 320, **layout: Any
) -> Figure:
    """Traces without points are left out. Each keeps its identity when others come and go."""
    traces = [trace | {"uid": f"trace{at}"} for at, trace in enumerate(traces) if len(trace["x"])]
    base = {
        "xaxis": x,
        "yaxis": y,
        "height": height,
        "margin": {"l": 10, "r": 12, "t": 28, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#737d8c"},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": GREY, "activecolor": BLUE},
        "hovermode": "closest",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "uirevision": "kept",  # so that a live update leaves alone what the reader has hidden
    }
    return {"data": traces, "layout": base | layout}


def dots(
    name: str, trials: Sequence[Trial], x: Sequence[Any], y: Sequence[Any], **marker: Any
) -> Trace:
    """A dot per trial. The page opens the trial whose id is in `customdata`."""
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": x,
        "y": y,
        "customdata": [trial.id for trial in trials],
        "marker": {"size": 7 if len(trials) < _CROWD else 4, "opacity": 0.7} | marker,
        "hovertemplate": HOVER,
    }


def line(name: str, x: Sequence[Any], y: Sequence[Any], **style: Any) -> Trace:
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": style}


def thinned(items: list[T], most: int) -> list[T]:
    """At most `most`, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[round(index * (len(items) - 1) / (most - 1))] for index in range(most)]
