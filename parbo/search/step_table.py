"""The data sets that models learn from. Rows are only ever appended."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence

import numpy as np

from parbo.space.parameters import Array

# Shares of `max_step` at which a trial's value is given to the model, and the trial is judged.
RUNGS = (0.075, 0.24, 0.5)
_LEAST_SHARE = 0.02


class Table:
    """Points with some values each. It grows by a row in constant time."""

    def __init__(self, columns: int, values: int) -> None:
        self._buffer = np.empty((16, columns + values))
        self._columns = columns
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, point: Array, *values: float) -> None:
        if self._count == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, np.empty_like(self._buffer)])
        self._buffer[self._count, : self._columns] = point
        self._buffer[self._count, self._columns :] = values
        self._count += 1

    @property
    def points(self) -> Array:
        return self._buffer[: self._count, : self._columns]

    def values(self, index: int) -> Array:
        return self._buffer[: self._count, self._columns :][:, index]


class StepTable(Table):
    """Losses along learning curves, and whether each is a feasible final one.

    A point has one more column: how far the trial had come, on a log scale that ends at 1.
    """

    def __init__(self, columns: int, max_step: float) -> None:
        super().__init__(columns + 1, 2)
        # Trials whose latest report passed a rung, each with the loss to which its pace leads.
        self.at_rung: dict[int, float] = {}
        self._max_step = max_step
        self._passed: dict[int, int] = {}

    def follow(
        self, trial_id: int, point: Array, curve: Sequence[tuple[float, float | None]], sign: int
    ) -> None:
        """Take the first step at or after each rung that the trial has newly passed."""
        self.at_rung.pop(trial_id, None)
        while (passed := self._passed.get(trial_id, 0)) < len(RUNGS):
            index = bisect.bisect_left(curve, RUNGS[passed] * self._max_step, key=lambda s: s[0])
            if index == len(curve):
                return
            step, value = curve[index]
            share = step / self._max_step
            self._passed[trial_id] = max(bisect.bisect(RUNGS, share), passed + 1)
            if value is not None and share < 1:
                progress = 1 - math.log(share) / math.log(_LEAST_SHARE)
                self.append(np.append(point, progress), sign * value, False)
                pace = _pace(curve[max(2 * (index + 1) // 3 - 1, 0)], step, value)
                self.at_rung[trial_id] = sign * (value - pace * math.log(share))

    def has(self, trial_id: int) -> bool:
        return trial_id in self._passed

    def finish(self, point: Array, loss: float, is_feasible: bool) -> None:
        self.append(np.append(point, 1.0), loss, is_feasible)


def _pace(earlier: tuple[float, float | None], step: float, value: float) -> float:
    """The change of the value per unit of log step."""
    before, was = earlier
    return (value - was) / math.log(step / before) if was is not None and 0 < before < step else 0.0
