"""The runs of a study: their limits, the time that they took, and how the last one ended."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from parbo.record.events import KILLED, RunStart, RunStop, SetLimits

JOB_VARIABLE = "PARBO_JOB"  # in a submitted job: its key, which is the same through its restarts


class Runs:
    """Follows the events that begin, change and end a run."""

    def __init__(self) -> None:
        self.latest: RunStart | None = None  # with its limits as they now stand
        self.starts: list[tuple[float, float]] = []  # each with the seconds run before it
        self.is_open = False  # whether the latest has begun and has no end: it is live, or killed
        self.stop_reason: str | None = None
        self.changed_limits: dict[str, Any] = {}  # by `parbo set`, in the latest run's job
        self.last_seen_at = 0.0

    def seconds(self, now: float | None = None) -> float:
        """How long drivers have run the study, until `now` or else until their last event."""
        if not self.starts:
            return 0.0
        began, before = self.starts[-1]
        return before + max((self.last_seen_at if now is None else now) - began, 0.0)

    def seen(self, at: float) -> None:
        """Note an event that a driver wrote, if one is running."""
        if self.is_open:
            self.last_seen_at = at

    def continues(self, job: str | None, job_start: str | None) -> bool:
        """Whether this is the latest run's job, started again by its scheduler."""
        latest = self.latest
        return bool(job and latest and latest.job == job and latest.job_start != job_start)

    def as_changed(self, start: RunStart) -> RunStart:
        """A run's limits, with those that `parbo set` gave an earlier run of its job."""
        continues = self.continues(start.job, start.job_start)
        return replace(start, **self.changed_limits) if continues else start

    def apply(self, event: RunStart | SetLimits | RunStop) -> None:
        match event:
            case RunStart():
                if not self.continues(event.job, event.job_start):
                    self.changed_limits = {}
                self.starts.append((event.at, self.seconds()))
                self.latest = self.as_changed(event)
                self.is_open, self.stop_reason, self.last_seen_at = True, None, event.at
            case SetLimits():
                self.changed_limits |= event.limits
                self.latest = self.latest and replace(self.latest, **event.limits)
            case RunStop():
                self.is_open, self.last_seen_at = False, event.at
                self.stop_reason = None if event.reason == KILLED else event.reason
