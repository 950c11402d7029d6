"""A trial, as users see it."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, Literal, NoReturn

from msgspec import Struct

from parbo.record.cause import Cause

State = Literal["waiting", "running", "done", "pruned", "failed"]
FINISHED = ("done", "pruned", "failed")

MOST_TRIALS = 1_000_000


class FrozenDict(dict[str, Any]):
    """A dict to every reader, such as `json.dumps`, that cannot alter the study behind it."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("a trial is immutable; change a copy, made with dict(...)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Trial(Struct, frozen=True):
    """One evaluation of the objective. Times are Unix seconds.

    `value` is that of the first goal; for a pruned trial, the last that it reported.
    """

    id: int
    params: dict[str, Any]
    state: State
    value: float | None
    metrics: dict[str, Any]
    error: str | None
    started: float | None
    ended: float | None
    node: str | None
    imported: bool = False  # by a warm start, and so outside the budget
    cause: Cause | None = None  # of its error
    location: str | None = None  # its folder as text, since a Path for each slows a replay

    @property
    def folder(self) -> Path | None:
        """Where the trial wrote. None in a study without a path, and for an imported result."""
        return None if self.location is None else Path(self.location)

    def __hash__(self) -> int:
        return hash((self.id, self.state))


def trial_seed(study_seed: int, trial_id: int) -> int:
    """Distinct within a study, and below 2**31, which every library accepts."""
    start = int.from_bytes(hashlib.sha256(str(study_seed).encode()).digest()[:4])
    return (start + trial_id * 2654435761) % 2**31  # an odd multiplier repeats no residue
