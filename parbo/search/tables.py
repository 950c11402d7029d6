"""A table of points and their values, which is what a model learns from."""

from __future__ import annotations

import numpy as np

from parbo.space.parameters import Array


class Table:
    """Rows of a point and some values. Appending a row takes constant time on average."""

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

    @property
    def all_values(self) -> Array:
        """A view, so writing to it changes the table."""
        return self._buffer[: self._count, self._columns :]

    def values(self, index: int) -> Array:
        """One of the values of every row."""
        return self.all_values[:, index]
