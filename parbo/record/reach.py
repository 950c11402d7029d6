"""How far trials have come, over all attempts at them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Reach:
    """Each trial's furthest step, and its highest and lowest value.

    The values count too, since a command's steps may be numbered from 1 again when it goes on
    from a checkpoint. A trial that begins anew, and repeats its steps, has got nowhere.
    """

    marks: dict[tuple[int, str], float] = field(default_factory=dict)

    def extend(self, trial_id: int, steps: Iterable[tuple[float, float | None]]) -> bool:
        """Take a trial's steps, and say whether they go beyond its earlier ones."""
        is_beyond = False
        for step, value in steps:
            marks = {"step": step} | ({} if value is None else {"high": value, "low": -value})
            for name, mark in marks.items():
                if mark > self.marks.get((trial_id, name), -math.inf):
                    self.marks[trial_id, name], is_beyond = mark, True
        return is_beyond
