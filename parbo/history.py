"""The trials so far, replayed from events: all that a view needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from parbo.space import Space
from parbo.trial import (
    FINISHED,
    Definition,
    Drop,
    Event,
    FrozenDict,
    Record,
    RunStart,
    RunStop,
    Trial,
)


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
        self.best: Trial | None = None
        self.since_best = 0  # trials that finished after the best one
        self.run: RunStart | None = None  # the latest
        self.stop_reason: str | None = None
        self._last_event_at = 0.0
        self._earlier_runs_seconds = 0.0
        self._define(definition)
        for event in events:
            self.apply(event)

    @property
    def finished(self) -> int:
        return sum(self.counts[state] for state in FINISHED)

    def loss(self, value: float) -> float:
        """A value of the goal, turned so that lower is better."""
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
            case Drop():
                self._forget(event.id)
                self.trials.pop(event.id, None)
            case Definition():
                self._define(event)
            case RunStart():
                self._earlier_runs_seconds = self.seconds()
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

    def _forget(self, trial_id: int) -> None:
        if trial_id in self.trials:
            self.counts[self.trials[trial_id].state] -= 1
            self.waiting.pop(trial_id, None)

    def _record(self, record: Record) -> None:
        earlier = self.trials.get(record.id)
        if earlier is not None and earlier.state == "done":
            return  # a result is final, whatever a writer that had lost its claim added
        trial = Trial(
            id=record.id,
            params=FrozenDict(self.space.restore(self._template | record.params)),
            state=record.state,
            value=record.metrics.get(self.goal),
            metrics=FrozenDict(record.metrics),
            error=record.error,
            started=record.started,
            ended=record.ended,
            node=record.node,
        )
        self._forget(trial.id)
        self.trials[trial.id] = trial
        self.counts[trial.state] += 1
        self.next_id = max(self.next_id, trial.id + 1)
        if self.stop_reason is None:
            self._last_event_at = record.at
        if trial.state == "waiting":
            self.waiting[trial.id] = trial
        elif trial.value is not None and self._improves(trial.value):
            self.best, self.since_best = trial, 0
        elif trial.state in FINISHED and self.best is not None:
            self.since_best += 1

    def _improves(self, value: float) -> bool:
        best = None if self.best is None else self.best.value
        return best is None or self.loss(value) < self.loss(best)
