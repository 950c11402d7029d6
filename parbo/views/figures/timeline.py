"""What the workers were doing: a lane for each, by node, and the share of the time spent busy."""

from __future__ import annotations

import bisect
import heapq
import itertools
from collections import defaultdict
from typing import NamedTuple

from parbo.checks import counted
from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.views import summary, text
from parbo.views.figures import style
from parbo.views.figures.style import Figure, Section, Trace

_MOST_BARS = 5_000  # a browser draws that many in about a second
_MOST_NODE_LABELS = 20
_UNITS = (("seconds", 1), ("minutes", 60), ("hours", 3600))
_NEXT_UNIT_FROM = (5 * 60, 3 * 3600)  # seconds


class Span(NamedTuple):
    """A trial on the study's own clock, which stands still between runs."""

    start: float
    end: float
    run: int
    trial: Trial


def spans(history: History, now: float | None) -> list[Span]:
    """The trials that have run on a node, in the order of their starts."""
    found, total = [], history.seconds(now)
    starts = [at for at, _ in history.runs.starts]
    for trial in [*history.trials.values(), *history.retried.values()]:
        if starts and trial.node and trial.started is not None and trial.state != "waiting":
            run = max(bisect.bisect(starts, trial.started) - 1, 0)
            offset = history.runs.starts[run][1] - starts[run]
            start = trial.started + offset
            end = total if trial.ended is None else trial.ended + offset
            found.append(Span(start, max(start, end), run, trial))
    return sorted(found, key=lambda span: span.start)


def lanes(spans: list[Span]) -> list[int]:
    """For spans in the order of their starts: the lowest lane that is free for each."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    taken = []
    for span in spans:
        while busy and busy[0][0] <= span.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        taken.append(heapq.heappop(free) if free else len(busy))
        heapq.heappush(busy, (span.end, taken[-1]))
    return taken


def busy_share(history: History, spans: list[Span], now: float | None) -> float:
    """A run is taken to have had as many workers as it ever used at once."""
    edges = [*(before for _, before in history.runs.starts), history.seconds(now)]
    offered = sum(
        (max(lanes(list(members))) + 1) * (edges[run + 1] - edges[run])
        for run, members in itertools.groupby(spans, lambda span: span.run)
    )
    return min(sum(span.end - span.start for span in spans) / offered, 1.0) if offered else 0.0


def section(history: History, now: float | None) -> Section:
    """`now` is None unless the study is running."""
    if not (found := spans(history, now)):
        return Section("workers", "Workers", "No trial has started yet." if history.run else "")
    median = sorted(span.end - span.start for span in found)[len(found) // 2]
    words = (
        f"Busy {busy_share(history, found, now):.0%} of the time, with up to "
        f"{counted(max(lanes(found)) + 1, 'trial')} at once on "
        f"{counted(len({span.trial.node for span in found}), 'node')}. A typical trial takes "
        f"{text.span(median)}."
    )
    if len(found) > _MOST_BARS:
        words += f" The figure shows the latest {_MOST_BARS:,} trials."
    figure = _figure(history, found[-_MOST_BARS:], now)
    return Section("workers", "Workers", words, figures={"timeline": figure})


def _figure(history: History, spans: list[Span], now: float | None) -> Figure:
    total = history.seconds(now)
    unit, seconds = _UNITS[bisect.bisect(_NEXT_UNIT_FROM, total)]
    by_node: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_node[str(span.trial.node)].append(span)
    placed: dict[str, list[tuple[Span, float]]] = {state: [] for state in style.STATE_COLOURS}
    ticks, top, aside = [], 0.0, history.nodes_aside
    for node, members in sorted(by_node.items()):
        taken = lanes(members)
        for span, lane in zip(members, taken, strict=True):
            state = summary.trial_state(history, span.trial, is_live=now is not None)
            placed[state].append((span, top + lane))
        name = style.label(node) + (" (set aside)" if node in aside else "")
        ticks.append((top + max(taken) / 2, name))
        top += max(taken) + 1.5
    pixel = (total - spans[0].start) / 1000  # or so, in seconds

    def bars(state: str) -> Trace:
        # Long bars leave a gap to their neighbours, and the shortest still show.
        lengths = [span.end - span.start for span, _ in placed[state]]
        drawn = [max(length - 2 * pixel, min(length, 6 * pixel), pixel / 4) for length in lengths]
        return {
            "type": "bar",
            "orientation": "h",
            "name": state,
            "base": [span.start / seconds for span, _ in placed[state]],
            "x": [length / seconds for length in drawn],
            "y": [place for _, place in placed[state]],
            "width": 0.7,
            "marker": {"color": style.STATE_COLOURS[state], "line": {"width": 0}},
            "customdata": [span.trial.id for span, _ in placed[state]],
            "hovertemplate": "trial %{customdata}",
        }

    places, names = zip(*style.thinned(ticks, _MOST_NODE_LABELS), strict=True)
    up = style.axis(tickvals=places, ticktext=names, range=[top - 0.75, -0.75], showgrid=False)
    height = int(min(max(22 * top, 60), 520)) + 90
    # With the unit, the page can keep a zoom when seconds give way to minutes.
    layout = {"showlegend": True, "barmode": "overlay", "meta": {"units": {"xaxis": seconds}}}
    return style.figure(list(map(bars, placed)), style.axis(unit), up, height, **layout)
