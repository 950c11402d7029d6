"""What the workers were doing: a lane for each, by node, and the share of the time spent busy."""

from __future__ import annotations

import bisect
import heapq
import itertools
from collections import defaultdict
from typing import Any, NamedTuple

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.views import text
from parbo.views.figures import style
from parbo.views.figures.style import Section

_MOST_NODE_LABELS = 20
_UNITS = (("seconds", 1), ("minutes", 60), ("hours", 3600))


class Span(NamedTuple):
    """A trial on the study's own clock, which stands still between runs."""

    start: float
    end: float
    run: int
    trial: Trial


def spans(history: History, now: float | None) -> list[Span]:
    found, total = [], history.seconds(now)
    starts = [at for at, _ in history.run_starts]
    for trial in history.trials.values():
        if starts and trial.node and trial.started is not None:
            run = max(bisect.bisect(starts, trial.started) - 1, 0)
            offset = history.run_starts[run][1] - starts[run]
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
    edges = [*(before for _, before in history.run_starts), history.seconds(now)]
    offered = sum(
        (max(lanes(list(members))) + 1) * (edges[run + 1] - edges[run])
        for run, members in itertools.groupby(spans, lambda span: span.run)
    )
    return min(sum(span.end - span.start for span in spans) / offered, 1.0) if offered else 0.0


def section(history: History, now: float | None) -> Section:
    if not (found := spans(history, now)):
        return Section("workers", "Workers", "No trial has started yet." if history.run else "")
    unit, seconds = _UNITS[bisect.bisect((300, 3 * 3600), history.seconds(now))]
    by_node: dict[str, list[Span]] = defaultdict(list)
    for span in found:
        by_node[str(span.trial.node)].append(span)
    points: dict[str, list[tuple[Any, ...]]] = {state: [] for state in style.STATE_COLOURS}
    ticks, top = [], 0.0
    gap = history.seconds(now) / 600  # a pixel or two, to keep neighbours apart
    for node, members in sorted(by_node.items()):
        taken = lanes(members)
        for (start, end, _, trial), lane in zip(members, taken, strict=True):
            ends = start, end - gap * (end - start > 4 * gap)
            points[trial.state] += [(round(t / seconds, 5), top + lane, trial.id) for t in ends]
            points[trial.state].append((None, None, None))
        ticks.append((top + max(taken) / 2, style.label(node)))
        top += max(taken) + 1.5
    height = min(max(22 * top, 60), 520)
    traces = []
    for state, colour in style.STATE_COLOURS.items():
        x, y, ids = ([point[index] for point in points[state]] for index in range(3))
        trace = style.line(state, x, y, color=colour, width=min(max(0.7 * height / top, 0.5), 16))
        trace["line"]["simplify"] = False
        traces.append(trace | {"customdata": ids, "hovertemplate": "trial %{customdata}"})
    places, names = zip(*style.thinned(ticks, _MOST_NODE_LABELS), strict=True)
    up = style.axis(tickvals=places, ticktext=names, range=[top - 0.75, -0.75], showgrid=False)
    figure = style.figure(
        traces, style.axis(unit, rangemode="tozero"), up, int(height) + 90, showlegend=True
    )
    median = sorted(span.end - span.start for span in found)[len(found) // 2]
    words = (
        f"Busy {busy_share(history, found, now):.0%} of the time, with up to "
        f"{text.counted(max(lanes(found)) + 1, 'trial')} at once on "
        f"{text.counted(len(by_node), 'node')}. A typical trial takes "
        f"{f'{median:.2g} s' if median < 60 else text.duration(median)}."
    )
    return Section("workers", "Workers", words, figures={"timeline": figure})
