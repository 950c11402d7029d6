"""Trials, and the events that a journal holds."""

from __future__ import annotations

import hashlib
from typing import Any, Literal, NoReturn

from msgspec import Struct

FORMAT = 1

State = Literal["waiting", "running", "done", "pruned", "failed"]
Direction = Literal["min", "max"]
Bounds = tuple[float | None, float | None]
FINISHED = ("done", "pruned", "failed")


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

    def __hash__(self) -> int:
        return hash((self.id, self.state))


def trial_seed(study_seed: int, trial_id: int) -> int:
    """Distinct within a study, and below 2**31, which every library accepts."""
    start = int.from_bytes(hashlib.sha256(str(study_seed).encode()).digest()[:4])
    return (start + trial_id * 2654435761) % 2**31  # an odd multiplier repeats no residue


class _Event(Struct, frozen=True, omit_defaults=True, tag_field="event"):
    pass


class Definition(_Event, frozen=True, tag="study"):
    """What is being optimized. A resume that changes it writes a new one."""

    format: int
    space: dict[str, dict[str, Any]]
    goals: dict[str, Direction]
    seed: int
    objective: str | None = None  # a fingerprint of its code
    constraints: dict[str, Bounds] = {}
    max_step: float | None = None
    has_rule: bool = False  # whether it was ever given `valid`, which a journal cannot hold


class Record(_Event, frozen=True, tag="trial"):
    """The whole of a trial as it now is, so that no record depends on an earlier one."""

    id: int
    state: State
    params: dict[str, Any]
    at: float
    metrics: dict[str, Any] = {}
    error: str | None = None
    started: float | None = None
    ended: float | None = None
    node: str | None = None
    imported: bool = False


class Report(_Event, frozen=True, tag="report"):
    """Steps of a running trial with their values. None stands for one that is not finite."""

    id: int
    steps: list[tuple[float, float | None]]
    at: float


class Drop(_Event, frozen=True, tag="drop"):
    """A trial without a result that a changed space can no longer run."""

    id: int


class RunStart(_Event, frozen=True, tag="start"):
    at: float
    trials: int | None = None
    time_limit: float | None = None


class RunStop(_Event, frozen=True, tag="stop"):
    at: float
    reason: str


Event = Definition | Record | Report | Drop | RunStart | RunStop
