"""Figures from the model: importance, an effect curve per parameter, and a map of the top two."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.space.parameters import Choice, Float, Int, Parameter
from parbo.views import text
from parbo.views.figures import style
from parbo.views.figures.results import MOST_GOALS, figure_name
from parbo.views.figures.style import Figure, Section

if TYPE_CHECKING:
    from parbo.views.analysis import Analysis

_FEWEST_RESULTS = 8  # with fewer, a model says little more than its prior
_MOST_FULL_CURVES = 50  # enough for a median
_LEAST_AGREEMENT = 0.5  # a rank correlation; below it, a third of all pairs are in the wrong order
_FEWEST_FOR_MAP = 4  # values; a parameter with fewer says all in its curve
_CURVE_POINTS = 41  # enough to look smooth
# As much as fits in a small figure, and as many figures as fit on a screen.
_MOST_NAMED = 6
_MOST_BARS = 20
_MOST_TICKS = 12
_MOST_CURVES = 12
_HEIGHT = 250  # pixels


def sections(history: History) -> list[Section]:
    """One for each goal."""
    done = [trial for trial in history.trials.values() if trial.state == "done"]
    trials = [
        replace(trial, params=history.space.flat(trial.params))
        for trial in done + _projected(history, done)
        if not history.standing(trial).excluded
    ]
    return [_section(history, goal, trials) for goal in list(history.goals.signs)[:MOST_GOALS]]


def _projected(history: History, done: list[Trial]) -> list[Trial]:
    """Pruned trials, as if each had gone on to gain what a full trial typically did from its step.

    Left out, they would hide the very parameters that get a trial pruned.
    """
    full = []
    for trial in [trial for trial in done if trial.id in history.curves][-_MOST_FULL_CURVES:]:
        if steps := [step for step in history.curves[trial.id] if step[1] is not None]:
            full.append((trial.metrics[history.goal], *np.array(steps).T))
    if not full:
        return []
    best = min((final for final, _, _ in full), key=history.loss)

    @functools.cache
    def gain(step: float) -> float:
        return float(np.median([final - np.interp(step, x, y) for final, x, y in full]))

    projected = []
    for trial in history.trials.values():
        if trial.state == "pruned" and trial.value is not None:
            last_step, _ = history.curves[trial.id][-1]
            # It was judged hopeless, so it is not taken to end better than the best.
            value = max(trial.value + gain(last_step), best, key=history.loss)
            projected.append(replace(trial, metrics={history.goal: value}))
    return projected


def _section(history: History, goal: str, trials: list[Trial]) -> Section:
    title = "Parameters" if len(history.goals) == 1 else f"Parameters: {text.printable(goal)}"
    section = Section(figure_name(history, "parameters", goal), title)
    trials = [trial for trial in trials if goal in trial.metrics]
    if len(trials) < _FEWEST_RESULTS:
        section.text = f"Importance and effects appear after {_FEWEST_RESULTS} results."
        return section
    if len({trial.metrics[goal] for trial in trials}) == 1 or not history.space.searched:
        section.text = "No parameter has made a difference so far."
        return section
    from parbo.views.analysis import Analysis

    analysis = Analysis(history, goal, trials)
    sign = history.goals.signs[goal]
    # The best comes first, since the curves and the map pass through it.
    trials.sort(key=lambda t: (t.state != "done", not history.may_lead(t), sign * t.metrics[goal]))
    draw = _Drawing(history, goal, analysis)
    figures = {"importance": draw.importance()}
    ranked = [name for name in analysis.importance if history.space.searched[name].size > 1]
    active = [name for name in ranked if name in trials[0].params]
    pair = sorted(active, key=lambda name: history.space.searched[name].size < _FEWEST_FOR_MAP)
    if len(pair) >= 2:
        figures["map"] = draw.map(trials[0], pair[0], pair[1])
    for name in ranked[:_MOST_CURVES]:
        if anchor := next((trial for trial in trials if name in trial.params), None):
            figures[f"effect.{name}"] = draw.effect(anchor, name)
    section.figures = {figure_name(history, kind, goal): f for kind, f in figures.items()}
    section.text = (
        "Importance is a parameter's share of the variation across the space. The map and the "
        "curves show what the model expects around the best trial; dots are trials. Whiskers and "
        "bands are 95% intervals."
    )
    section.warning = _doubts(analysis)
    return section


def _doubts(analysis: Analysis) -> str:
    """What the results cannot tell, in words."""
    doubts = []
    if analysis.unsure:
        # Neighbouring pairs join into runs: (a, b) and (b, c) leave a, b and c in any order.
        runs: list[list[str]] = []
        for first, second in analysis.unsure:
            if not runs or runs[-1][-1] != first:
                runs.append([first])
            runs[-1].append(second)
        among = ", nor of ".join(text.printable(_joined(run)) for run in runs)
        doubts.append(f"The results cannot tell the order of importance of {among}.")
    if analysis.agreement < _LEAST_AGREEMENT:
        doubts.append(
            "Take these figures as rough: the model ranks trials that it has not seen poorly (rank "
            f"correlation {analysis.agreement:.2f}). The results may be too few, or mostly noise."
        )
    return " ".join(doubts)


def _joined(names: list[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}"


class _Drawing:
    """Draws the analysis of one goal. An anchor is the trial whose other values are held."""

    def __init__(self, history: History, goal: str, analysis: Analysis) -> None:
        self._kinds, self._goal, self._analysis = history.space.searched, goal, analysis
        self._sign = history.goals.signs[goal]

    def importance(self) -> Figure:
        rows = list(self._analysis.importance.items())[:_MOST_BARS]
        share, low, high = np.array([ends for _, ends in rows]).T
        places = list(range(len(rows)))
        whiskers = {"array": (high - share).tolist(), "arrayminus": (share - low).tolist()}
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": share.tolist(),
            "y": places,
            "width": min(0.6, 0.15 * len(rows)),
            "marker": {"color": style.BLUE},
            "error_x": whiskers | {"color": style.GREY, "thickness": 1.5},
            "hovertemplate": "%{x:.1%}<extra></extra>",
        }
        names = [style.label(name) for name, _ in rows]
        up = style.axis(tickvals=places, ticktext=names, range=[len(rows) - 0.5, -0.5])
        up["showgrid"] = False
        across = style.axis("importance", tickformat=".0%", rangemode="tozero")
        return style.figure([bars], across, up, max(_HEIGHT, 22 * len(rows) + 70))

    def effect(self, anchor: Trial, name: str) -> Figure:
        kind = self._kinds[name]
        values = _grid(kind)
        x = _places(kind, values)
        mean, low, high = self._analysis.along(anchor, {name: list(map(kind.to_unit, values))})
        expected = style.line("expected", x, mean.tolist(), color=style.BLUE, width=2.5)
        expected["hovertemplate"] = "%{x}: expected %{y:.4g}<extra></extra>"
        if isinstance(kind, Choice) or kind.size <= _MOST_TICKS:
            bars = {"array": (high - mean).tolist(), "arrayminus": (mean - low).tolist()}
            mode = "markers" if isinstance(kind, Choice) else "lines+markers"
            traces = [expected | {"mode": mode, "marker": {"size": 8}, "error_y": bars}]
        else:
            band = style.line("95%", x + x[::-1], [*high.tolist(), *low[::-1].tolist()], width=0)
            band |= {"fill": "toself", "fillcolor": style.BAND, "hoverinfo": "skip"}
            traces = [band, expected]

        def dots(trials: list[Trial], **marker: Any) -> style.Trace:
            across = _places(kind, [trial.params[name] for trial in trials])
            up = [trial.metrics[self._goal] for trial in trials]
            return style.dots("trials", trials, across, up, **marker)

        seen = dots(self._seen(name), color=style.GREY, size=5, opacity=0.45)
        traces = [seen, *traces, dots([anchor], **style.BEST)]
        results = [trial.metrics[self._goal] for trial in (anchor, *self._analysis.spread)]
        up = style.value_axis(self._goal, self._sign, results)
        return style.figure(traces, _axis(name, kind), up, _HEIGHT, showlegend=False)

    def map(self, anchor: Trial, first: str, second: str) -> Figure:
        kinds = self._kinds[first], self._kinds[second]
        grids = [_grid(kind) for kind in kinds]
        units = np.meshgrid(*([*map(k.to_unit, g)] for k, g in zip(kinds, grids, strict=True)))
        mean = self._analysis.along(anchor, {first: units[0].ravel(), second: units[1].ravel()})[0]
        is_smooth = all(isinstance(kind, Float | Int) for kind in kinds)
        # Colours go to the better part, where the differences are small and matter.
        worst_shown = self._sign * np.quantile(self._sign * mean, 0.8)
        best_shown = self._sign * np.min(self._sign * mean)
        ends = sorted([best_shown.item(), worst_shown.item()])
        surface = {
            "type": "contour" if is_smooth else "heatmap",
            "x": _places(kinds[0], grids[0]),
            "y": _places(kinds[1], grids[1]),
            "z": mean.reshape(units[0].shape).tolist(),
            "zmin": ends[0],
            "zmax": ends[1],
            "colorscale": [[0, "#2a66c4"], [1, "#e3edfa"]],
            "reversescale": self._sign < 0,
            "colorbar": {"thickness": 10, "outlinewidth": 0, "exponentformat": "e", "nticks": 5},
            "hovertemplate": "%{x}, %{y}: expected %{z:.4g}<extra></extra>",
        } | ({"line": {"width": 0}, "ncontours": 12} if is_smooth else {})

        def dots(trials: list[Trial], **marker: Any) -> style.Trace:
            x = _places(kinds[0], [trial.params[first] for trial in trials])
            y = _places(kinds[1], [trial.params[second] for trial in trials])
            return style.dots("trials", trials, x, y, **marker)

        seen = dots(self._seen(first, second), color="#1c2430", size=4, opacity=0.4)
        axes = _axis(first, kinds[0]), _axis(second, kinds[1])
        traces = [surface, seen, dots([anchor], **style.BEST)]
        return style.figure(traces, *axes, _HEIGHT, showlegend=False)

    def _seen(self, *names: str) -> list[Trial]:
        done = [trial for trial in self._analysis.spread if trial.state == "done"]
        return [trial for trial in done if all(name in trial.params for name in names)]


def _grid(kind: Parameter) -> list[Any]:
    return style.thinned(list(kind.grid(_CURVE_POINTS)), _CURVE_POINTS)


def _places(kind: Parameter, values: list[Any]) -> list[Any]:
    """Numbers stand for themselves, and listed values at their index."""
    return [kind.key(value) for value in values]


def _axis(name: str, kind: Parameter) -> dict[str, Any]:
    if isinstance(kind, Float | Int):
        if kind.size <= _MOST_TICKS // 2:  # or ticks would stand between the values
            return style.axis(name, tickvals=_grid(kind))
        return style.log_axis(name) if kind.log else style.axis(name)
    shown = style.thinned(list(kind.values), _MOST_TICKS)
    names = [style.label(v if isinstance(v, str) else text.brief(v)) for v in shown]
    places = _places(kind, shown)
    return style.axis(name, tickvals=places, ticktext=names, range=[-0.5, kind.size - 0.5])
