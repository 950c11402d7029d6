"""The kinds of parameter, and how each maps to the unit interval that the samplers search.

A discrete parameter cuts the interval into one cell per value, and a value sits inside its cell.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parbo import checks
from parbo.space.values import identity, restored, stored

Array = NDArray[np.float64]
When = Mapping[str, Any]  # for each parent, the values at which a parameter is active

MOST_CHOICES = 10_000
LARGEST_INT = 10**14  # beyond it, neighbouring integers share a float64 coordinate


def _check_range(low: float, high: float, log: bool) -> None:
    if low > high:
        raise ValueError(f"low {low} is above high {high}; swap them")
    if checks.flag("log", log) and low <= 0:
        raise ValueError(f"a log scale needs low > 0, got {low}; raise low or drop log=True")
    if high - low == math.inf:
        raise ValueError(f"the range from {low} to {high} overflows a float; narrow it")


def _check_when(when: object) -> dict[str, list[Any]]:
    if not isinstance(when, Mapping | None):
        raise TypeError(
            f"when must give values by parameter, got {checks.show(when)}; "
            "write when={'optimizer': ['sgd']}"
        )
    checked = {}
    for parent, values in (when or {}).items():
        is_many = isinstance(values, list | tuple | Set | range)
        checked[parent] = list(itertools.islice(values, MOST_CHOICES + 1)) if is_many else [values]
        if not 0 < len(checked[parent]) <= MOST_CHOICES:
            raise ValueError(f"when: list from 1 to {MOST_CHOICES:,} values of {parent!r}")
    return checked


@dataclass(frozen=True)
class Float:
    """A real number from `low` to `high`, both included."""

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    when: When = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "when", _check_when(self.when))
        for end in ("low", "high"):
            object.__setattr__(self, end, checks.number(end, getattr(self, end)))
        _check_range(self.low, self.high, self.log)

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return (math.log(self.low), math.log(self.high)) if self.log else (self.low, self.high)

    @property
    def size(self) -> float:
        return 1 if self.low == self.high else math.inf

    def check(self, value: object) -> float:
        checked = checks.number("the value", value)
        if not self.low <= checked <= self.high:
            raise ValueError(f"{checked} is outside {self.low} to {self.high}; widen the bounds")
        return checked

    def key(self, value: Any) -> Any:
        return value

    def to_unit(self, value: float) -> float:
        start, end = self._ends
        return ((math.log(value) if self.log else value) - start) / (end - start or 1.0)

    def from_unit(self, unit: float) -> float:
        if not 0 < unit < 1:
            return self.low if unit <= 0 else self.high
        start, end = self._ends
        value = start + unit * (end - start)
        return min(max(math.exp(value) if self.log else value, self.low), self.high)

    def grid(self, points: int) -> Sequence[float]:
        units = np.linspace(0, 1, points).tolist() if points > 1 else [0.5]
        return list(dict.fromkeys(map(self.from_unit, units)))

    def describe(self) -> dict[str, Any]:
        return {"float": [self.low, self.high], "log": self.log}


@dataclass(frozen=True)
class Int:
    """A whole number from `low` to `high`, both included: `low`, `low + step` and so on."""

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1
    when: When = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "when", _check_when(self.when))
        for end in ("low", "high"):
            checked = checks.whole(end, getattr(self, end), -LARGEST_INT, LARGEST_INT)
            object.__setattr__(self, end, checked)
        object.__setattr__(self, "step", checks.whole("step", self.step, 1))
        _check_range(self.low, self.high, self.log)

    @property
    def size(self) -> int:
        return (self.high - self.low) // self.step + 1

    @cached_property
    def _span(self) -> tuple[float, float]:
        """Start and width of the scale. The end values own half a step beyond the bounds."""
        start, end = self.low - self.step / 2, self.low + (self.size - 0.5) * self.step
        if self.log:
            start, end = math.log(max(start, self.low / 2)), math.log(end)
        return start, end - start

    def check(self, value: object) -> int:
        checked = checks.whole("the value", value, self.low, self.high)
        if (checked - self.low) % self.step:
            raise ValueError(f"{checked} is not {self.low} plus a multiple of the step {self.step}")
        return checked

    def key(self, value: Any) -> Any:
        return value

    def to_unit(self, value: Any) -> Any:
        start, width = self._span
        return ((np.log(value) if self.log else value) - start) / width

    def _nearest(self, unit: Any) -> Any:
        start, width = self._span
        value = start + unit * width
        steps = np.rint(((np.exp(value) if self.log else value) - self.low) / self.step)
        return self.low + np.minimum(np.maximum(steps, 0), self.size - 1) * self.step

    def from_unit(self, unit: float) -> int:
        return int(self._nearest(unit))

    def snap(self, units: Array) -> Any:
        return self.to_unit(self._nearest(units))

    def grid(self, points: float) -> Sequence[int]:
        values = range(self.low, self.high + 1, self.step)
        if points >= self.size:
            return values
        spaced = Float(self.low, values[-1], log=self.log).grid(int(points))
        return list(dict.fromkeys(self.from_unit(self.to_unit(value)) for value in spaced))

    def describe(self) -> dict[str, Any]:
        return {"int": [self.low, self.high], "log": self.log, "step": self.step}


class _Listed:
    """A parameter whose values are listed. They may be any objects."""

    def __init__(self, values: Iterable[Any], *, when: When | None = None) -> None:
        self.when = _check_when(when)
        if isinstance(values, Set):
            raise TypeError("a set has no fixed order, so runs would not repeat; give a list")
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"the values must be a list, got {checks.show(values)}; write [a, b]")
        listed = values.tolist() if isinstance(values, np.ndarray) else values
        self.values = tuple(itertools.islice(listed, MOST_CHOICES + 1))
        self.size = len(self.values)
        if not self.values:
            raise ValueError("the list of values is empty; give at least one")
        if self.size > MOST_CHOICES:
            raise ValueError(f"the limit is {MOST_CHOICES:,} values; use an Int as an index")
        # By address first: describing an object is slow, and its state may change during a run.
        self._by_address = {id(value): index for index, value in enumerate(self.values)}
        self._stored = [stored(value) for value in self.values]
        self._by_identity: dict[Any, int] = {}
        for index, value in enumerate(self._stored):
            if self._by_identity.setdefault(identity(value), index) != index:
                raise ValueError(f"{checks.show(self.values[index])} is listed twice; remove one")

    def __repr__(self) -> str:
        when = f", when={self.when!r}" if self.when else ""
        return f"{type(self).__name__}({list(self.values)!r}{when})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values,), {"when": self.when}

    def key(self, value: object) -> int:
        index = self._by_address.get(id(value))
        if index is None:
            form = stored(value)
            index = self._by_identity.get(identity(form))
            if index is None and type(form) in (int, float):  # 32.0 for 32, as data frames give
                index = self._by_identity.get((float if type(form) is int else int, form))
        if index is None:
            raise ValueError(f"{checks.show(value)} is not one of {checks.show(list(self.values))}")
        return index

    def check(self, value: object) -> Any:
        return self.values[self.key(value)]

    def store(self, value: object) -> Any:
        return self._stored[self.key(value)]

    def restore(self, form: Any) -> Any:
        index = self._by_identity.get(identity(form))
        return restored(form) if index is None else self.values[index]

    def to_unit(self, value: object) -> float:
        return (self.key(value) + 0.5) / self.size

    def from_unit(self, unit: float) -> Any:
        return self.values[min(int(unit * self.size), self.size - 1)]

    def snap(self, units: Array) -> Any:
        return (np.minimum(np.floor(units * self.size), self.size - 1) + 0.5) / self.size

    def grid(self, points: float) -> Sequence[Any]:
        return self.values

    def describe(self) -> dict[str, Any]:
        return {type(self).__name__.lower(): self._stored}


class Ordinal(_Listed):
    """One of the listed values, where neighbours in the list behave alike."""


class Choice(_Listed):
    """One of the listed values, in no order."""


Parameter = Float | Int | Ordinal | Choice
