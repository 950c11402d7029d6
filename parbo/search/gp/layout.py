"""What the model knows of a space: which columns of a point are ordered, and which are choices."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from parbo.space.parameters import Choice
from parbo.space.space import Space

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]

_MOST_SLOTS = 512  # a longer list of choices shares slots: the model holds fewer points than that


class Turn(NamedTuple):
    """A linear change of coordinates, which leaves `origin` where it is."""

    origin: Array
    matrix: Array
    inverse: Array

    def apply(self, points: Array) -> Array:
        return self.origin + (points - self.origin) @ self.matrix

    def undo(self, turned: Array) -> Array:
        return self.origin + (turned - self.origin) @ self.inverse


class Layout:
    """The columns of a space's points, and the box that is searched.

    The box is the unit cube, or a part of it. Its corners may be given in turned coordinates.
    """

    def __init__(
        self, sizes: Sequence[float], is_choice: Sequence[bool], snap: Callable[[Array], Array]
    ) -> None:
        """`sizes` counts each column's values, and is infinite for a continuous one."""
        self._snap = snap
        self._sizes = sizes
        self.low, self.width = np.zeros(len(sizes)), np.ones(len(sizes))  # the box to search
        self._turn: Turn | None = None
        self.columns = len(sizes)
        self.is_choice = np.array(is_choice, dtype=bool)
        self.cell = 1 / np.array(sizes, dtype=float)
        self.ordered = np.flatnonzero(~self.is_choice)
        self._choices = np.flatnonzero(self.is_choice)
        slots = np.minimum(np.array(sizes)[self._choices], _MOST_SLOTS).astype(np.intp)
        self._first_slot = np.cumsum(slots) - slots
        self.slot_columns = np.repeat(self._choices, slots)

    @classmethod
    def of(cls, space: Space) -> Layout:
        kinds = space.searched.values()
        choices = [isinstance(kind, Choice) for kind in kinds]
        return cls([kind.size for kind in kinds], choices, space.snap)

    def with_spare_choices(self) -> Layout:
        """With one more value of each choice, to stand for all that the space does not list."""
        sizes = np.array(self._sizes, dtype=float) + self.is_choice
        return Layout(sizes.tolist(), self.is_choice.tolist(), self._snap)

    def within(self, low: Array, high: Array, turn: Turn | None = None) -> Layout:
        """The same space, with a smaller box to search."""
        inner = copy.copy(self)
        inner.low, inner.width, inner._turn = low, high - low, turn
        return inner

    def turned(self, points: Array) -> Array:
        """The points in the coordinates of the box."""
        return points if self._turn is None else self._turn.apply(points)

    def turned_back(self, turned: Array) -> Array:
        return turned if self._turn is None else self._turn.undo(turned)

    def contains(self, points: Array) -> Mask:
        offsets = self.turned(points) - self.low
        return np.asarray(((offsets >= 0) & (offsets <= self.width)).all(axis=1))

    def snap(self, turned: Array) -> Array:
        """The nearest points of the space in the box, from points in the box's coordinates."""
        return self._snap(self.turned_back(np.clip(turned, self.low, self.low + self.width)))

    def zoom(self, points: Array) -> Array:
        """With the box stretched to the unit cube."""
        return np.clip((self.turned(points) - self.low) / self.width, 0.0, 1.0)

    def one_hot(self, points: Array) -> Array:
        """A slot per value of each choice, scaled so that two values are at distance 1."""
        slots = np.zeros((len(points), len(self.slot_columns)))
        if len(self._choices):
            codes = (points[:, self._choices] / self.cell[self._choices]).astype(int) % _MOST_SLOTS
            slots[np.arange(len(points))[:, None], self._first_slot + codes] = 0.5**0.5
        return slots

    @property
    def input_columns(self) -> NDArray[np.intp]:
        """The column that each of `inputs` comes from."""
        return np.concatenate([self.ordered, self.slot_columns])

    def inputs(self, points: Array) -> Array:
        """The ordered columns, then the one-hot choices: where distances make sense."""
        return np.hstack([points[:, self.ordered], self.one_hot(points)])


def squared_distances(a: Array, b: Array) -> Array:
    """Between all rows of `a` and all of `b`, as ‖a‖² − 2·a·b + ‖b‖²: one matrix product."""
    squares: Array = a @ (-2 * b.T)
    squares += np.einsum("ij,ij->i", a, a)[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    return np.maximum(squares, 0.0, out=squares)
