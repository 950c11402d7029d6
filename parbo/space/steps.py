"""Evenly spaced values, which an `Int` and a stepped `Float` share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


class Steps:
    """The values `low + index * step`, each with a cell of the unit interval.

    The methods also take arrays.
    """

    def __init__(self, low: float, step: float, size: int, log: bool) -> None:
        self._low, self._step, self.size, self._log = low, step, size, log
        # The end values own half a step beyond the bounds, so that they get their full share.
        start, end = low - step / 2, low + (size - 0.5) * step
        if log:
            start, end = math.log(max(start, low / 2)), math.log(end)
        self._start, self._width = start, end - start

    def to_unit(self, value: Any) -> Any:
        return ((np.log(value) if self._log else value) - self._start) / self._width

    def value(self, index: Any) -> Any:
        return self._low + index * self._step

    def nearest(self, unit: Any) -> Any:
        position = self._start + unit * self._width
        index = np.rint(((np.exp(position) if self._log else position) - self._low) / self._step)
        return self.value(np.minimum(np.maximum(index, 0), self.size - 1))

    def snap(self, units: Any) -> Any:
        return self.to_unit(self.nearest(units))


class RoundedSteps(Sequence[float]):
    """Like `range`, it computes each value when asked, since there may be billions."""

    def __init__(self, steps: Steps, rounded: Callable[[float], float]) -> None:
        self._steps, self._rounded = steps, rounded

    def __len__(self) -> int:
        return self._steps.size

    def __getitem__(self, index: Any) -> Any:
        return self._rounded(self._steps.value(range(len(self))[index]))
