"""The events that a journal holds. Times are Unix seconds."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from parbo.record.cause import Cause
from parbo.record.trial import State

FORMAT = 2

Direction = Literal["min", "max"]
Bounds = tuple[float | None, float | None]


class Version(Struct, frozen=True, omit_defaults=True):
    """Digests of an objective's functions, files and variables, and of the run's own options."""

    parts: dict[str, str] = {}
    options: dict[str, str] = {}


class _Event(Struct, frozen=True, omit_defaults=True, tag_field="event"):
    pass


class Definition(_Event, frozen=True, tag="study"):
    """The question that a study asks. A resume that changes it writes a new one."""

    format: int
    space: dict[str, dict[str, Any]]
    goals: dict[str, Direction]
    seed: int
    objective: str | None = None  # the user's `objective_version`; in format 1, also a digest
    constraints: dict[str, Bounds] = {}
    max_step: float | None = None
    has_rule: bool = False  # whether it has a `valid`
    version: Version | None = None
    generation: int = 0  # counts the changes to the objective and to the fixed values
    learn_from: list[str] = []  # the sources of the earlier studies that are in use
    search: dict[str, Any] = {}  # the search's options, for `parbo ask`; None stands for code
    assumed: dict[str, Any] = {}  # each added parameter's value in the trials before it
    renamed: dict[str, dict[str, Any]] = {}  # by parameter: an object's format 1 text to its form
    has_old_digest: bool = False  # whether `objective` is still the digest of format 1
    has_old_forms: bool = False  # whether `space` may still hold such texts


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
    source: str = ""  # the name of the warm start that imported it
    cause: Cause | None = None
    corrects: bool = False  # whether it replaces a result on purpose
    breaks_rule: bool = False
    command: str | None = None  # the id of the command that it carries out


class Report(_Event, frozen=True, tag="report"):
    """Steps of a running trial with their values. None stands for one that is not finite."""

    id: int
    steps: list[tuple[float, float | None]]
    at: float


class Retry(_Event, frozen=True, tag="retry"):
    """Trials that are to run from the start, in empty folders."""

    ids: list[int]
    command: str | None = None


class Drop(_Event, frozen=True, tag="drop"):
    """Removes a trial that the space can no longer run, or that its warm start has lost.

    Of a trial that is being retried, it removes just the new attempt.
    """

    id: int
    command: str | None = None


class RuleBreakers(_Event, frozen=True, tag="rule"):
    """All the trials so far that `valid` now refuses. The rule itself is code, and not stored."""

    ids: list[int]


class Earlier(_Event, frozen=True, tag="earlier"):
    """A study of a related objective, kept here so that a resume does not need its source.

    Each row of `params` is flat, in stored form, and holds just the names that were matched. Its
    values may lie outside this study's ranges. `losses` has a column for each of this study's
    goals that was matched, turned so that lower is better.
    """

    source: str
    params: list[dict[str, Any]]
    losses: dict[str, list[float | None]]
    states: list[State]


class Trust(_Event, frozen=True, tag="trust"):
    """How far the search now trusts each hint, from 0 to 1."""

    hints: dict[str, float]


class Note(_Event, frozen=True, tag="note"):
    """Something that happened around the trials, for people to read."""

    at: float
    topic: Literal["node", "job", "version", "retry"]
    subject: str  # a host, a job's id or a trial's id
    state: str  # in a word
    text: str


class RunStart(_Event, frozen=True, tag="start"):
    """A driver begins, with these limits."""

    at: float
    trials: int | None = None
    time_limit: float | None = None
    workers: int | None = None
    job: str | None = None  # the same through a job's requeues
    job_start: str | None = None  # differs at each of them


class SetLimits(_Event, frozen=True, tag="set"):
    """New values for some of a run's limits. They hold through the requeues of its job."""

    limits: dict[str, Any]
    command: str | None = None


class RunStop(_Event, frozen=True, tag="stop"):
    """A run has ended. With the reason `KILLED`, a later writer has found it without an end."""

    at: float
    reason: str


KILLED = "killed"

Event = (
    Definition
    | Record
    | Report
    | Retry
    | Drop
    | RuleBreakers
    | Earlier
    | Trust
    | Note
    | RunStart
    | SetLimits
    | RunStop
)
