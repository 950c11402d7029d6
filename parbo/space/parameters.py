"""The kinds of parameter, and how each maps to the unit interval that the samplers search.

A discrete parameter cuts the interval into one cell per value, and a value sits inside its cell.
"""

from __future__ import annotations

import bisect
import enum
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parbo import checks
from parbo.space.rounding import (
    LARGEST_INT,
    TOLERANCE,
    TRUSTED_DIGITS,
    is_plain_number,
    same_number,
)
from parbo.space.steps import RoundedSteps, Steps
from parbo.space.values import identity, restored, stored

Array = NDArray[np.float64]
When = Mapping[str, Any]  # for each parent, the values at which a parameter is active

MOST_CHOICES = 10_000  # each is described in the journal
MOST_STEPS = 10**10  # from 0 to a Float's furthest bound, so that rounding keeps its values apart


class _Missing(enum.Enum):
    """None may be a listed value, so it cannot mean that there is no default."""

    DEFAULT = "no default"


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


def _spaced_units(steps: Steps, points: int, log: bool) -> list[float]:
    """The coordinates of `points` numbers from the first value to the last, evenly apart."""
    span = Float(steps.value(0), steps.value(steps.size - 1), log=log)
    return [steps.to_unit(value) for value in span.grid(points)]


def _check_default(parameter: Float | Int) -> None:
    if parameter.has_default:
        with checks.at("default"):
            object.__setattr__(parameter, "default", parameter.check(parameter.default))


@dataclass(frozen=True)
class Float:
    """A real number from `low` to `high`, both included.

    With `log`, ratios matter and not differences. With `step`, the values are `low`, `low + step`
    and so on. `default` is the value to take without tuning. `when` gives, for other parameters,
    the values at which this one is active.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    default: float | None = None
    when: When = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "when", _check_when(self.when))
        for end in ("low", "high"):
            object.__setattr__(self, end, checks.number(end, getattr(self, end)))
        _check_range(self.low, self.high, self.log)
        if self.step is not None:
            object.__setattr__(self, "step", checks.positive("step", self.step))
            if self._magnitude / self.step > MOST_STEPS:
                raise ValueError(f"the step {self.step} is too fine for this range; leave it out")
        _check_default(self)

    @property
    def has_default(self) -> bool:
        return self.default is not None

    @property
    def _magnitude(self) -> float:
        return max(abs(self.low), abs(self.high)) or 1.0

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return (math.log(self.low), math.log(self.high)) if self.log else (self.low, self.high)

    @cached_property
    def _steps(self) -> Steps | None:
        if self.step is None:
            return None
        last = round((self.high - self.low) / self.step)
        value = self.low + last * self.step
        if value > self.high and not same_number(value, self.high, self.step):
            last -= 1
        return Steps(self.low, self.step, last + 1, self.log)

    @cached_property
    def size(self) -> float:
        if self._steps:
            return self._steps.size
        return 1 if self.low == self.high else math.inf

    def _clipped(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def _rounded(self, value: float) -> float:
        """A multiple of the step as a person would write it: 0.3, and 0.0 with no sign."""
        decimals = TRUSTED_DIGITS - 1 - math.floor(math.log10(self._magnitude))
        return self._clipped(round(float(value), decimals) + 0.0)

    def check(self, value: object) -> float:
        given = checks.number("the value", value)
        checked = self._clipped(given)
        if checked != given and not same_number(checked, given, self.step or 0.0):
            raise ValueError(f"{given} is outside {self.low} to {self.high}; widen the bounds")
        if self.step is None:
            return checked
        nearest = self.from_unit(self.to_unit(checked))
        if abs(nearest - checked) > self._magnitude * TOLERANCE:
            raise ValueError(
                f"{given} is not {self.low} plus a multiple of the step {self.step}; "
                f"the nearest is {nearest}"
            )
        return nearest

    def key(self, value: Any) -> Any:
        return value if self.step is None else self._rounded(value)

    def to_unit(self, value: float) -> float:
        if self._steps:
            return float(self._steps.to_unit(value))
        start, end = self._ends
        return ((math.log(value) if self.log else value) - start) / (end - start or 1.0)

    def from_unit(self, unit: float) -> float:
        if self._steps:
            return self._rounded(self._steps.nearest(unit))
        if not 0 < unit < 1:
            return self.low if unit <= 0 else self.high
        start, end = self._ends
        value = start + unit * (end - start)
        return self._clipped(math.exp(value) if self.log else value)

    def snap(self, units: Array) -> Any:
        if self._steps:
            return self._steps.snap(units)
        return np.zeros_like(units) if self.size == 1 else units

    def grid(self, points: int) -> Sequence[float]:
        if self._steps and points >= self._steps.size:
            return RoundedSteps(self._steps, self._rounded)
        if self._steps:
            units = _spaced_units(self._steps, points, self.log)
        else:
            units = np.linspace(0, 1, points).tolist() if points > 1 else [0.5]
        return list(dict.fromkeys(map(self.from_unit, units)))

    def describe(self) -> dict[str, Any]:
        table = {"float": [self.low, self.high], "log": self.log}
        return table if self.step is None else table | {"step": self.step}


@dataclass(frozen=True)
class Int:
    """A whole number from `low` to `high`, both included: `low`, `low + step` and so on.

    `log`, `default` and `when` are as for `Float`.
    """

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1
    default: int | None = None
    when: When = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "when", _check_when(self.when))
        for end in ("low", "high"):
            checked = checks.whole(end, getattr(self, end), -LARGEST_INT, LARGEST_INT)
            object.__setattr__(self, end, checked)
        object.__setattr__(self, "step", checks.whole("step", self.step, 1))
        _check_range(self.low, self.high, self.log)
        _check_default(self)

    @property
    def has_default(self) -> bool:
        return self.default is not None

    @property
    def size(self) -> int:
        return (self.high - self.low) // self.step + 1

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self.low, self.step, self.size, self.log)

    def check(self, value: object) -> int:
        checked = checks.whole("the value", value, self.low, self.high)
        if (checked - self.low) % self.step:
            raise ValueError(f"{checked} is not {self.low} plus a multiple of the step {self.step}")
        return checked

    def key(self, value: Any) -> Any:
        return value

    def to_unit(self, value: Any) -> Any:
        return self._steps.to_unit(value)

    def from_unit(self, unit: float) -> int:
        return int(self._steps.nearest(unit))

    def snap(self, units: Array) -> Any:
        return self._steps.snap(units)

    def grid(self, points: float) -> Sequence[int]:
        if points >= self.size:
            return range(self.low, self.high + 1, self.step)
        units = _spaced_units(self._steps, int(points), self.log)
        return list(dict.fromkeys(map(self.from_unit, units)))

    def describe(self) -> dict[str, Any]:
        return {"int": [self.low, self.high], "log": self.log, "step": self.step}


class _Listed:
    """A parameter whose values are listed. They may be any objects."""

    def __init__(
        self, values: Iterable[Any], *, default: Any = _Missing.DEFAULT, when: When | None = None
    ) -> None:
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
        self._numbers = sorted(
            (n, index) for index, n in enumerate(self._stored) if is_plain_number(n)
        )
        self.has_default = default is not _Missing.DEFAULT
        with checks.at("default"):
            self.default = self.check(default) if self.has_default else None

    def __repr__(self) -> str:
        default = f", default={self.default!r}" if self.has_default else ""
        when = f", when={self.when!r}" if self.when else ""
        return f"{type(self).__name__}({list(self.values)!r}{default}{when})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Built anew, because the copies of the values have other addresses.
        settings = {"when": self.when, "default": self.default, "has_default": self.has_default}
        return type(self), (self.values,), settings

    def key(self, value: object) -> int:
        """The value's position in the list."""
        index = self._by_address.get(id(value))
        if index is None:
            form = stored(value)
            index = self._by_identity.get(identity(form))
            if index is None and is_plain_number(form):
                index = self._position_of_number(form)
        if index is None:
            raise ValueError(f"{checks.show(value)} is not one of {checks.show(list(self.values))}")
        return index

    def _position_of_number(self, number: float) -> int | None:
        """Finds 32 for the 32.0 of a data frame, and 0.30000000000000004 for 0.3."""
        place = bisect.bisect(self._numbers, (number, -1))
        around = self._numbers[max(place - 2, 0) : place + 2]
        around.sort(key=lambda listed: abs(listed[0] - number))
        gap = abs(around[1][0] - number) if len(around) > 1 else 0.0
        return around[0][1] if around and same_number(around[0][0], number, gap) else None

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
    """One of the listed values, where neighbours in the list behave alike.

    `default` and `when` are as for `Float`.
    """


class Choice(_Listed):
    """One of the listed values, in no order. `default` and `when` are as for `Float`."""


Parameter = Float | Int | Ordinal | Choice


def changed(parameter: Parameter, **settings: Any) -> Parameter:
    """A copy with another `default` or `when`."""
    if isinstance(parameter, Float | Int):
        return replace(parameter, **settings)
    default = parameter.default if parameter.has_default else _Missing.DEFAULT
    kept: dict[str, Any] = {"default": default, "when": parameter.when}
    return type(parameter)(parameter.values, **kept | settings)
