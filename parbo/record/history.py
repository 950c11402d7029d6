"""The trials so far, replayed from events: all that a view needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import KeysView, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from parbo.record import events as journaled
from parbo.record.cause import cause_of_text
from parbo.record.events import Definition, Earlier, Event, Note, Record, Report, RunStart
from parbo.record.folders import Folders
from parbo.record.front import Front
from parbo.record.goals import Goals
from parbo.record.recorded_params import RecordedParams
from parbo.record.runs import Runs
from parbo.record.trial import FINISHED, FrozenDict, Trial
from parbo.space.space import Space

Curve = list[tuple[float, float | None]]  # reported steps; None is a value that was not finite


class Standing(NamedTuple):
    """What every view says about a trial beside its state."""

    best: bool
    on_front: bool
    infeasible: bool  # its result breaks a constraint
    imported: bool
    outdated: bool  # from an earlier version of the objective
    excluded: bool  # by today's space or rule
    default: bool


class History:
    """The state of a study. It changes only through `apply`, live as in a replay.

    With a `space`, params hold its very objects, and not their descriptions.
    """

    def __init__(
        self,
        definition: Definition,
        events: Sequence[Event] = (),
        space: Space | None = None,
        folder: Path | None = None,
    ) -> None:
        self.space = space or Space.from_description(definition.space)
        self.trials: dict[int, Trial] = {}
        self.curves: dict[int, Curve] = {}
        self.counts: Counter[str] = Counter()
        self.next_id = 0
        # A result stands in `trials` while it is retried. The new attempt is kept beside it.
        self.retried: dict[int, Trial] = {}
        self.retried_curves: dict[int, Curve] = {}
        self.waiting: dict[int, Trial] = {}  # this and `running` include the new attempts
        self.running: dict[int, Trial] = {}
        self.requested: set[int] = set()  # by `parbo retry`, until they finish again
        self.asked_by_hand: set[int] = set()  # running, but under no driver
        self.sources: dict[int, str] = {}  # for each imported trial, its warm start's name
        self.runs = Runs()
        self.folders = Folders(folder)
        self.trust: dict[str, float] = {}
        self.notes: list[Note] = []
        self.rule_breakers: set[int] = set()
        self.commands: set[str] = set()  # the ids of those that have been carried out
        self._params = RecordedParams(self.space, definition)
        self._earlier: dict[str, Earlier] = {}
        self._finished: dict[int, None] = {}  # in the order in which they ended
        self._generations: dict[int, int] = {}  # that of the objective when each trial began
        self._retried_generations: dict[int, int] = {}
        self._outside_space: set[int] = set()
        self._default_id: int | None = None
        self._ranked: Front | None = None
        self.definition = definition
        self._define(definition)
        for event in events:
            self.apply(event)

    @property
    def by_id(self) -> list[Trial]:
        return [self.trials[trial_id] for trial_id in sorted(self.trials)]

    @property
    def imported(self) -> int:
        return len(self.sources)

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
        leaders = self._front.trials.values()
        return sorted(leaders, key=lambda trial: self.goals.losses(trial.metrics))

    @property
    def front_ids(self) -> KeysView[int]:
        """The same, without the cost of sorting."""
        return self._front.trials.keys()

    @property
    def best(self) -> Trial | None:
        """The best feasible trial, if there is one goal."""
        return next(iter(self._front.trials.values()), None) if len(self.goals) == 1 else None

    @property
    def since_best(self) -> int:
        """Trials since the lead changed; before there is one, since feasibility came closer."""
        return self._front.since_gain

    @property
    def default_trial(self) -> Trial | None:
        return None if self._default_id is None else self.trials.get(self._default_id)

    @property
    def earlier(self) -> dict[str, Earlier]:
        """The earlier studies that guide the search, by source."""
        in_use = self.definition.learn_from
        return {source: self._earlier[source] for source in in_use if source in self._earlier}

    @property
    def run(self) -> RunStart | None:
        """The latest run, with its limits as they now stand."""
        return self.runs.latest

    @property
    def stop_reason(self) -> str | None:
        return self.runs.stop_reason

    @property
    def nodes_aside(self) -> dict[str, str]:
        """The hosts that the latest run has set aside, each with the reason."""
        began = self.run.at if self.run else 0.0
        return {n.subject: n.text for n in self.notes if n.topic == "node" and n.at >= began}

    def seconds(self, now: float | None = None) -> float:
        return self.runs.seconds(now)

    def loss(self, value: float) -> float:
        """A value of the first goal, turned so that lower is better."""
        return -value if self.direction == "max" else value

    def may_lead(self, trial: Trial) -> bool:
        """Whether a trial ran to its end, and answers the question as it now stands."""
        if trial.state != "done" or self.is_excluded(trial.id):
            return False
        return self.goals.is_feasible(trial.metrics)

    def is_outside_space(self, trial_id: int) -> bool:
        return trial_id in self._outside_space

    def is_excluded(self, trial_id: int) -> bool:
        """Whether a trial lies outside the space as it now is, or `valid` refuses it."""
        return trial_id in self._outside_space or trial_id in self.rule_breakers

    def is_outdated(self, trial_id: int) -> bool:
        """Whether a trial began under an earlier version of the objective."""
        now = self.definition.generation
        return self._generations.get(trial_id, now) != now

    def standing(self, trial: Trial) -> Standing:
        on_front = trial.id in self._front.trials
        return Standing(
            best=on_front and len(self.goals) == 1,
            on_front=on_front,
            infeasible=trial.state == "done" and not self.goals.is_feasible(trial.metrics),
            imported=trial.imported,
            outdated=trial.state in FINISHED and self.is_outdated(trial.id),
            excluded=self.is_excluded(trial.id),
            default=trial.id == self._default_id,
        )

    def attempt(self, trial_id: int) -> Trial:
        """A trial; or its new attempt, if it is being retried."""
        return self.retried.get(trial_id) or self.trials[trial_id]

    def attempt_curve(self, trial_id: int) -> Curve:
        return (self.retried_curves if trial_id in self.retried else self.curves).get(trial_id, [])

    def attempt_is_outdated(self, trial_id: int) -> bool:
        if trial_id not in self.retried:
            return self.is_outdated(trial_id)
        now = self.definition.generation
        return self._retried_generations.get(trial_id, now) != now

    def apply(self, event: Event) -> None:
        match event:
            case Record():
                self._record(event)
            case Report():
                self._report(event)
            case journaled.Retry():
                for trial_id in filter(self.trials.__contains__, event.ids):
                    self._start_afresh(self.trials[trial_id])
                    if event.command:
                        self.requested.add(trial_id)
            case journaled.Drop():
                self._drop(event.id)
            case Definition():
                self._define(event)
            case journaled.RuleBreakers():
                self.rule_breakers, self._ranked = set(event.ids), None
            case Earlier():
                self._earlier[event.source] = event
            case journaled.Trust():
                self.trust = event.hints
            case Note():
                self.notes.append(event)
            case _:
                self.runs.apply(event)
        if command := getattr(event, "command", None):
            self.commands.add(command)

    def _define(self, definition: Definition) -> None:
        self._params.follow(definition)
        # As text, because Python finds 1, 1.0 and True equal.
        if repr(definition.space) != repr(self.definition.space):
            fits = self._params.fit_the_space
            self._outside_space = {t.id for t in self.trials.values() if not fits(t.params)}
        self.definition, self.goals = definition, Goals(definition)
        self.goal, self.direction = next(iter(definition.goals.items()))
        for trial in map(self.trials.__getitem__, self._finished):  # another goal may be first now
            if (value := trial.metrics.get(self.goal, trial.value)) != trial.value:
                self.trials[trial.id] = replace(trial, value=value)
        self._ranked = None

    @property
    def _front(self) -> Front:
        """Made on first use, and again after a finished trial or the question has changed."""
        if self._ranked is None:
            front = Front(self.goals)
            for trial_id in self._finished:
                front.follow(self.trials[trial_id], self.is_excluded(trial_id))
            self._ranked = front
        return self._ranked

    def _report(self, report: Report) -> None:
        curves = self.retried_curves if report.id in self.retried else self.curves
        curve = curves.setdefault(report.id, [])
        for step, value in report.steps:
            while curve and curve[-1][0] >= step:  # a trial that runs again may start lower
                curve.pop()
            curve.append((step, value))
        self.runs.seen(report.at)

    def _record(self, record: Record) -> None:
        trial, old = self._trial_of(record), self.trials.get(record.id)
        # Queued and imported trials are no sign of a live run: format 1 wrote them before one.
        if trial.state != "waiting" and not trial.imported:
            self.runs.seen(record.at)
        if trial.imported and (old is None or old.imported):
            self.sources[trial.id] = record.source
        if old is not None and record.corrects:
            self._put(replace(trial, params=old.params, location=old.location))
            return
        if trial.id in self.asked_by_hand and trial.state != "waiting":
            # It ran with what was asked, whatever has been fixed since.
            trial = replace(trial, params=self.attempt(trial.id).params)
        if trial.id in self.retried:
            self._follow_retry(trial)
        elif old is None or old.state != "done":  # a result outlasts a stale writer's records
            if trial.state != "waiting" and not trial.imported:
                self._generations.setdefault(trial.id, self.definition.generation)
            if record.breaks_rule:
                self.rule_breakers.add(trial.id)
            if self._default_id is None and self._params.are_the_default(record.params):
                self._default_id = trial.id
            self._put(trial)

    def _trial_of(self, record: Record) -> Trial:
        cause = record.cause
        if cause is None and record.error is not None:  # format 1 has only the text
            cause = cause_of_text(record.error)
        return Trial(
            id=record.id,
            params=self._params.of(record),
            state=record.state,
            value=record.metrics.get(self.goal),
            metrics=FrozenDict(record.metrics),
            error=record.error,
            started=record.started,
            ended=record.ended,
            node=record.node,
            imported=record.imported,
            cause=cause,
            location=None if record.imported else self.folders.current(record.id),
        )

    def _put(self, trial: Trial) -> None:
        old = self.trials.get(trial.id)
        self.trials[trial.id] = trial
        self.counts[trial.state] += 1
        if old is not None:
            self.counts[old.state] -= 1
        self.next_id = max(self.next_id, trial.id + 1)
        if trial.id not in self.retried:
            self._queue(trial)
        if trial.id in self._outside_space and self._params.fit_the_space(trial.params):
            self._outside_space.remove(trial.id)  # it runs again, at the value that is now fixed
        if trial.state in FINISHED:
            self._finished[trial.id] = None
        else:
            self._finished.pop(trial.id, None)
        if old is not None and old.state in FINISHED:
            self._ranked = None
        elif trial.state in FINISHED and self._ranked is not None:
            self._ranked.follow(trial, self.is_excluded(trial.id))

    def _queue(self, trial: Trial) -> None:
        """Keep the sets of unfinished trials up to date."""
        if trial.state in FINISHED:
            self.requested.discard(trial.id)
        if trial.state != "running":
            self.asked_by_hand.discard(trial.id)
        elif not self.runs.is_open and trial.id not in self.running:
            self.asked_by_hand.add(trial.id)
        self.waiting.pop(trial.id, None)
        self.running.pop(trial.id, None)
        if trial.state == "waiting":
            self.waiting[trial.id] = trial
        elif trial.state == "running":
            self.running[trial.id] = trial

    def _start_afresh(self, trial: Trial) -> None:
        self.folders.fresh_starts[trial.id] += 1
        current = self.folders.current(trial.id)
        blank = dict.fromkeys(("value", "error", "cause", "started", "ended", "node"))
        attempt = replace(trial, state="waiting", metrics=FrozenDict(), location=current, **blank)
        if trial.state not in ("done", "pruned"):
            self.curves.pop(trial.id, None)
            self._generations.pop(trial.id, None)
            self._put(attempt)
            return
        if trial.location == current:
            self.trials[trial.id] = replace(trial, location=self.folders.last_aside(trial.id))
            self._ranked = None
        self.retried_curves.pop(trial.id, None)
        self._retried_generations.pop(trial.id, None)
        self.retried[trial.id] = attempt
        self._queue(attempt)

    def _follow_retry(self, attempt: Trial) -> None:
        self._queue(attempt)
        generation = self._retried_generations.setdefault(attempt.id, self.definition.generation)
        if attempt.state not in FINISHED:
            self.retried[attempt.id] = attempt
            return
        del self.retried[attempt.id]
        curve = self.retried_curves.pop(attempt.id, [])
        if attempt.state in ("done", self.trials[attempt.id].state):  # else the old one stands
            self.curves[attempt.id] = curve
            self._generations[attempt.id] = generation
            self._put(attempt)

    def _drop(self, trial_id: int) -> None:
        for pending in (self.waiting, self.running, self.retried_curves):
            pending.pop(trial_id, None)
        self.asked_by_hand.discard(trial_id)
        self.requested.discard(trial_id)
        if self.retried.pop(trial_id, None) or trial_id not in self.trials:
            return  # just the new attempt goes
        self.counts[self.trials.pop(trial_id).state] -= 1
        self.curves.pop(trial_id, None)
        self.sources.pop(trial_id, None)
        if trial_id in self._finished:
            del self._finished[trial_id]
            self._ranked = None
