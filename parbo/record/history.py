"""The trials so far, replayed from events: all that a view needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from parbo.record.goals import Front, Goals
from parbo.record.trial import (
    FINISHED,
    Definition,
    Drop,
    Event,
    FrozenDict,
    Record,
    Report,
    RunStart,
    RunStop,
    Trial,
)
from parbo.space.space import Space


class History:
    def __init__(
        self, definition: Definition, events: Sequence[Event] = (), space: Space | None = None
    ) -> None:
        """Replay `events`. With a `space`, params hold its very objects, not their descriptions."""
        self.space = space or Space.from_description(definition.space)
        self.trials: dict[int, Trial] = {}
        self.waiting: dict[int, Trial] = {}
        self.counts: Counter[str] = Counter()
        self.next_id = 0
        self.imported = 0
        self.curves: dict[int, list[tuple[float, float | None]]] = {}  # reported steps, by trial
        self.since_best = 0  # trials that finished after the best one, or the front's latest
        self.run: RunStart | None = None  # the latest
        self.run_starts: list[tuple[float, float]] = []  # each with the seconds run before it
        self.stop_reason: str | None = None
        self._last_event_at = 0.0
        self._earlier_runs_seconds = 0.0
        self._done: list[int] = []  # ids, in the order of their results
        self._define(definition)
        for event in events:
            self.apply(event)

    @property
    def by_id(self) -> list[Trial]:
        return [self.trials[trial_id] for trial_id in sorted(self.trials)]

    @property
    def finished(self) -> int:
        """The trials that count against the budget."""
        return self.results + self.counts["failed"]

    @property
    def results(self) -> int:
        """The trials of this study's own objective that ended well."""
        return self.counts["done"] + self.counts["pruned"] - self.imported

    @property
    def front(self) -> list[Trial]:
        """The feasible trials that no other beats on every goal, best first on the first."""
        return sorted(self._front.trials, key=lambda trial: self.goals.losses(trial.metrics))

    @property
    def best(self) -> Trial | None:
        """The best feasible trial, if there is one goal."""
        return self._front.trials[0] if len(self.goals) == 1 and self._front.trials else None

    def may_lead(self, trial: Trial) -> bool:
        """Whether a trial ran to its end and meets the constraints."""
        return trial.state == "done" and self.goals.is_feasible(trial.metrics)

    def loss(self, value: float) -> float:
        """A value of the first goal, turned so that lower is better."""
        return -value if self.direction == "max" else value

    def seconds(self, now: float | None = None) -> float:
        """How long drivers have run the study, until `now` or else until the last event."""
        if self.run is None:
            return 0.0
        end = self._last_event_at if now is None else now
        return self._earlier_runs_seconds + max(end - self.run.at, 0.0)

    def apply(self, event: Event) -> None:
        match event:
            case Record():
                self._record(event)
            case Report():
                self._report(event)
            case Drop():
                self._forget(event.id)
                self.trials.pop(event.id, None)
                self.curves.pop(event.id, None)
            case Definition():
                self._define(event)
            case RunStart():
                self._earlier_runs_seconds = self.seconds()
                self.run_starts.append((event.at, self._earlier_runs_seconds))
                self.run, self.stop_reason, self._last_event_at = event, None, event.at
            case RunStop():
                self.stop_reason, self._last_event_at = event.reason, event.at

    def _define(self, definition: Definition) -> None:
        self.definition = definition
        self.goal, self.direction = next(iter(definition.goals.items()))
        # Every name, for the order; each record brings the searched values.
        self._template: dict[str, Any] = {
            name: table.get("fixed") for name, table in definition.space.items()
        }
        self._optional = [name for name, table in definition.space.items() if "when" in table]
        self.goals = Goals(definition)
        self._front = Front(self.goals)  # anew, since the constraints may differ
        for trial in filter(None, map(self.trials.get, self._done)):
            value = trial.metrics.get(self.goal, trial.value)  # another goal may be first now
            self.trials[trial.id] = replace(trial, value=value)
            self._front.admit(self.trials[trial.id])

    def _report(self, report: Report) -> None:
        curve = self.curves.setdefault(report.id, [])
        for step, value in report.steps:
            while curve and curve[-1][0] >= step:  # a trial that runs again may start lower
                curve.pop()
            curve.append((step, value))
        if self.stop_reason is None:
            self._last_event_at = report.at

    def _forget(self, trial_id: int) -> None:
        if trial_id in self.trials:
            self.counts[self.trials[trial_id].state] -= 1
            self.waiting.pop(trial_id, None)

    def _record(self, record: Record) -> None:
        earlier = self.trials.get(record.id)
        if earlier is not None and earlier.state == "done":
            return  # a result is final, whatever a writer that had lost its claim added
        forms = self._template | record.params
        for name in self._optional:
            if name not in record.params:
                del forms[name]
        trial = Trial(
            id=record.id,
            params=FrozenDict(self.space.restore(forms)),
            state=record.state,
            value=record.metrics.get(self.goal),
            metrics=FrozenDict(record.metrics),
            error=record.error,
            started=record.started,
            ended=record.ended,
            node=record.node,
            imported=record.imported,
        )
        self._forget(trial.id)
        self.trials[trial.id] = trial
        self.counts[trial.state] += 1
        self.next_id = max(self.next_id, trial.id + 1)
        # Trials are queued and imported before a run starts, maybe days after the last was killed.
        if self.stop_reason is None and trial.state != "waiting" and not trial.imported:
            self._last_event_at = record.at
        if trial.state == "waiting":
            self.waiting[trial.id] = trial
        self.imported += trial.imported
        if trial.state == "done":
            self._done.append(trial.id)
        if trial.state == "done" and self._front.admit(trial):
            self.since_best = 0
        elif trial.state in FINISHED and self._front.trials and not trial.imported:
            self.since_best += 1
