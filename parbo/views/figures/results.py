"""Figures of the results themselves: progress, learning curves and the front."""

from __future__ import annotations

import itertools
from typing import Any

from parbo.checks import counted
from parbo.record.history import Curve, History
from parbo.record.trial import Trial
from parbo.views import summary, text
from parbo.views.figures import style
from parbo.views.figures.style import Figure, Section, Trace

# Beyond these a page is slow to draw, and shows nothing more.
MOST_GOALS = 4
_MOST_DOTS = 2_000
_MOST_CURVES = 100
_MOST_STEPS = 100
_MOST_STEPS_OF_ONE = 500


def figure_name(history: History, kind: str, goal: str) -> str:
    return kind if len(history.goals) == 1 else f"{goal}.{kind}"


_MARKERS: dict[str, dict[str, Any]] = {
    "pruned": {"color": style.GREY},
    "excluded": {"color": style.GREY, "symbol": "x-thin-open"},
    "infeasible": {"color": style.RED, "symbol": "circle-open"},
    "outdated": {"color": style.BLUE, "symbol": "square-open"},
    "imported": {"color": style.BLUE, "symbol": "diamond-open"},
    "done": {"color": style.BLUE},
}


def _by_standing(history: History) -> dict[str, list[Trial]]:
    """The trials that have a value, each under the first marker that applies to it."""
    groups: dict[str, list[Trial]] = {name: [] for name in _MARKERS}
    for trial in history.trials.values():
        if trial.state == "pruned" and trial.value is not None:
            groups["pruned"].append(trial)
        elif trial.state == "done":
            standing = history.standing(trial)._asdict()
            groups[next(filter(standing.get, _MARKERS), "done")].append(trial)
    return groups


def _dots(name: str, trials: list[Trial], x: str | None, y: str, **marker: Any) -> Trace:
    """Of two metrics; `x` None stands for the trial's id."""
    trials = [trial for trial in trials if y in trial.metrics and x in (None, *trial.metrics)]
    across = [trial.id if x is None else trial.metrics[x] for trial in trials]
    return style.dots(name, trials, across, [trial.metrics[y] for trial in trials], **marker)


def _all_dots(groups: dict[str, list[Trial]], x: str | None, y: str) -> list[Trace]:
    return [
        _dots(
            name if len(trials) <= _MOST_DOTS else f"{name} ({_MOST_DOTS:,} of {len(trials):,})",
            style.thinned(trials, _MOST_DOTS),
            x,
            y,
            **_MARKERS[name],
        )
        for name, trials in groups.items()
    ]


def _goal_axis(history: History, groups: dict[str, list[Trial]], goal: str) -> dict[str, Any]:
    values = [t.metrics[goal] for t in itertools.chain(*groups.values()) if goal in t.metrics]
    return style.value_axis(goal, history.goals.signs[goal], values)


def progress(history: History) -> Section:
    """For each goal: every result in the order of the trials, and the best so far."""
    groups, figures = _by_standing(history), {}
    contenders = list(filter(history.may_lead, history.by_id))
    goals = list(history.goals.signs.items())[:MOST_GOALS] if any(groups.values()) else []
    for goal, sign in goals:
        leaders: list[Trial] = []
        for trial in contenders:
            if not leaders or sign * trial.metrics[goal] < sign * leaders[-1].metrics[goal]:
                leaders.append(trial)
        steps = [(t.id, t.metrics[goal]) for t in style.thinned(leaders, _MOST_DOTS)]
        steps += [(history.next_id - 1, value) for _, value in steps[-1:]]
        x, y = [at for at, _ in steps], [value for _, value in steps]
        traces = [
            _level_of_default(history, goal),
            *_all_dots(groups, None, goal),
            style.line("best so far", x, y, color=style.ORANGE, shape="hv") | {"hoverinfo": "skip"},
            _dots("best", leaders[-1:], None, goal, **style.BEST) | {"showlegend": False},
        ]
        across = style.axis("trial", tickformat=",d", dtick=1 if history.next_id < 8 else None)
        figure = style.figure(traces, across, _goal_axis(history, groups, goal), 340)
        figures[figure_name(history, "progress", goal)] = figure
    return Section("progress", "Progress", _trend(history, contenders), figures=figures)


def _level_of_default(history: History, goal: str) -> Trace:
    default, x, y = history.default_trial, [], []
    if default is not None and default.state == "done":
        x, y = [0, history.next_id - 1], [default.metrics[goal]] * 2
    return style.line("default", x, y, color=style.GREY, dash="dot") | {"hoverinfo": "skip"}


def _trend(history: History, contenders: list[Trial]) -> str:
    if not history.front_ids:
        return f"There is {text.lead_text(history)}."
    what = "The best" if history.best else "The front"
    ago = f"{counted(history.since_best, 'trial')} ago"
    trend = f"{what} last improved {ago if history.since_best else 'with the latest result'}."
    recent = max(history.finished // 4, 5)
    earlier = [t.metrics[history.goal] for t in contenders if t.id < history.next_id - recent]
    if history.best is None or not earlier or history.finished < 2 * recent:
        return trend
    gain = abs(min(earlier, key=history.loss) - history.best.metrics[history.goal])
    return f"{trend} The last {recent:,} trials gained {f'{gain:.3g}' if gain else 'nothing'}."


def curves(history: History, is_live: bool) -> Section:
    """The steps that trials have reported, coloured by how each trial ended."""
    trials = [history.trials[i] for i, curve in history.curves.items() if curve]
    if not trials:
        return Section("curves", "Learning curves")
    by_state: dict[str, list[Trial]] = {state: [] for state in style.STATE_COLOURS}
    for trial in trials:
        if trial.state != "waiting":
            by_state[summary.trial_state(history, trial, is_live)].append(trial)
    groups = {state: style.thinned(members, _MOST_CURVES) for state, members in by_state.items()}
    drawn = sum(map(len, groups.values()))
    groups["best"] = [trial for trial in trials if trial is history.best]
    traces: list[Trace] = []
    for name, members in groups.items():
        points: list[tuple[Any, Any, Any]] = []
        for trial in members:
            steps = style.thinned(history.curves[trial.id], _MOST_STEPS)
            points += [*((step, value, trial.id) for step, value in steps), (None, None, None)]
        x, y, ids = ([point[index] for point in points] for index in range(3))
        colour = style.STATE_COLOURS.get(name, style.ORANGE)
        trace = style.line(name, x, y, color=colour, width=3 if name == "best" else 1.2)
        trace |= {"customdata": ids, "hovertemplate": style.HOVER}
        if len(x) < _MOST_DOTS:  # a curve of one step shows only as a dot
            trace |= {"mode": "lines+markers", "marker": {"size": 2.5}}
        traces.append(trace | {"opacity": 1 if name in ("best", "running") else 0.55})
    pruned = history.counts["pruned"]
    words = f"{counted(len(trials), 'trial')} reported steps"
    words += f", and {pruned:,} ended early." if pruned else "."
    if drawn < len(trials):
        words += f" The figure shows {drawn} curves."
    figures = {"curves": _figure_of_steps(history, traces, 320)}
    return Section("curves", "Learning curves", words, figures=figures)


def trial_curve(history: History, trial: Trial) -> Figure | None:
    """The steps of a trial's latest attempt, beside those of the best."""

    def trace(name: str, curve: Curve, colour: str) -> Trace:
        steps = style.thinned(curve, _MOST_STEPS_OF_ONE)
        x, y = [step for step, _ in steps], [value for _, value in steps]
        return style.line(name, x, y, color=colour) | {
            "mode": "lines+markers",
            "marker": {"size": 4},
        }

    if not (curve := history.attempt_curve(trial.id)):
        return None
    traces = [trace(f"trial {trial.id}", curve, style.BLUE)]
    if (best := history.best) is not None and best.id != trial.id:
        traces.insert(0, trace("best", history.curves.get(best.id, []), style.ORANGE))
    if history.attempt(trial.id).state == "pruned":
        cross = {"marker": {"symbol": "x", "size": 11}, "mode": "markers"}
        traces.append(trace("pruned", curve[-1:], style.RED) | cross)
    return _figure_of_steps(history, traces, 240)


def _figure_of_steps(history: History, traces: list[Trace], height: int) -> Figure:
    values = [value for trace in traces for value in trace["y"] if value is not None]
    up = style.value_axis(history.goal, history.goals.signs[history.goal], values)
    return style.figure(traces, style.axis("step"), up, height)


def front(history: History) -> Section:
    """The results for each pair of goals, with the front marked."""
    groups, figures = _by_standing(history), dict[str, Figure]()
    goals = list(history.goals.signs)[:MOST_GOALS] if history.counts["done"] else []
    for x, y in itertools.combinations(goals, 2):
        leaders = _dots("front", style.thinned(history.front, _MOST_DOTS), x, y, **style.FRONT)
        if len(goals) == 2:  # the edge of what the front beats
            leaders |= {"mode": "lines+markers", "line": {"color": style.ORANGE, "shape": "hv"}}
        # No value is left off the scale here, since the worst on one goal may lead on the other.
        axes = [
            style.log_axis(goal)
            if "type" in _goal_axis(history, groups, goal)
            else style.axis(goal)
            for goal in (x, y)
        ]
        name = "front" if len(goals) == 2 else f"front.{x}.{y}"
        figures[name] = style.figure([*_all_dots(groups, x, y), leaders], axes[0], axes[1], 380)
    words = f"{counted(len(history.front), 'trial')} that no other beats on every goal."
    return Section("front", "Pareto front", words if figures else "", figures=figures)
