"""What makes a result good: the goals and the constraints."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from parbo import checks
from parbo.record.events import Bounds, Definition, Direction

MOST_METRICS = 20  # goals, and constraints: each has a GP


class Goals:
    """A definition's goals, each with its sign, and its constraints, each with its bounds."""

    def __init__(self, definition: Definition) -> None:
        self.signs = {name: -1 if way == "max" else 1 for name, way in definition.goals.items()}
        self.bounds = {
            name: (-math.inf if low is None else low, math.inf if high is None else high)
            for name, (low, high) in definition.constraints.items()
        }
        self.required = tuple(self.signs | self.bounds)  # the metrics that every result has

    def __len__(self) -> int:
        return len(self.signs)

    def losses(self, metrics: Mapping[str, Any]) -> list[float]:
        """The goals' values, turned so that lower is better."""
        return [sign * metrics[name] for name, sign in self.signs.items()]

    def is_feasible(self, metrics: Mapping[str, Any]) -> bool:
        return all(low <= metrics[name] <= high for name, (low, high) in self.bounds.items())

    def violation(self, metrics: Mapping[str, Any]) -> float:
        """By how much the metrics miss their bounds, in all. Zero if they are feasible."""
        return sum(
            max(low - metrics[name], metrics[name] - high, 0.0)
            for name, (low, high) in self.bounds.items()
        )


def check_goals(goals: object) -> dict[str, Direction]:
    named: dict[str, Any] = dict(goals) if isinstance(goals, Mapping) else {"value": goals}
    with checks.at("goals"):
        if isinstance(goals, list | tuple) or not named:
            raise ValueError(
                f"expected a direction for each metric, got {checks.show(goals)}; "
                "write {'loss': 'min'}"
            )
        _check_names(named)
        checks.all_of("direction", named.values(), ["min", "max"])
    return named


def check_constraints(constraints: object) -> dict[str, Bounds]:
    with checks.at("constraints"):
        if not isinstance(constraints, Mapping | None):
            raise TypeError(
                f"expected bounds by metric, got {checks.show(constraints)}; write "
                "{'memory_gb': (None, 8)}, or use valid= for a rule on the params"
            )
        _check_names(constraints or {})
    checked = {}
    for name, bounds in (constraints or {}).items():
        with checks.at(f"constraint {name!r}"):
            checked[name] = _check_bounds(bounds)
    return checked


def _check_names(metrics: Mapping[Any, Any]) -> None:
    if len(metrics) > MOST_METRICS:
        raise ValueError(f"the limit is {MOST_METRICS}, got {len(metrics)}; combine some")
    for name in metrics:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a metric's name must be text, got {checks.show(name)}")


def _check_bounds(bounds: Any) -> Bounds:
    if isinstance(bounds, Mapping):  # TOML has no None
        checks.all_of("key", bounds, ["min", "max"])
        bounds = bounds.get("min"), bounds.get("max")
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise ValueError(
            f"expected two bounds, got {checks.show(bounds)}; write (None, 8), or {{max = 8}}"
        )
    low, high = (
        None if end is None or end == open_end else checks.number("a bound", end)
        for end, open_end in zip(bounds, (-math.inf, math.inf), strict=True)
    )
    if low is None and high is None:
        raise ValueError("it has no bound; give one, or remove it")
    if low is not None and high is not None and low > high:
        raise ValueError(f"low {low} is above high {high}; swap them")
    return low, high
