"""The one way in which a study changes: an event is written, applied, and shown to the search."""

from __future__ import annotations

import math
from collections.abc import Callable

from parbo.record import events
from parbo.record.events import Event, Record, Report
from parbo.record.history import History
from parbo.record.journal import Journal
from parbo.record.trial import FINISHED
from parbo.search.state import SearchState
from parbo.space.space import Params


class Recorder:
    """Keeps a journal, its history and the search's state in step."""

    def __init__(
        self,
        history: History,
        journal: Journal | None = None,
        valid: Callable[[Params], object] | None = None,
        allow_repeats: bool = False,
    ) -> None:
        self.history, self.journal, self.valid = history, journal, valid
        self._allow_repeats = allow_repeats
        self._search: SearchState | None = None
        self._found_killed = history.runs.is_open  # a live run would still hold the claim

    @property
    def search(self) -> SearchState:
        """Built on first use, since reading a study does not need it."""
        if self._search is None:
            self._search = SearchState(self.history, self.valid, self._allow_repeats)
        return self._search

    def record(self, event: Event) -> None:
        history = self.history
        if self._found_killed:  # end that run where it died, or the time since would count
            self._found_killed = False
            self.record(events.RunStop(history.runs.last_seen_at, events.KILLED))
        if self.journal is not None:
            self.journal.append(event)
        if self._search is not None and self._rewrites_the_past(event):
            self._search = None  # its tables can only grow, so it is built again
        history.apply(event)
        if self._search is None or not isinstance(event, Record | Report):
            return
        # The search goes by a retried trial's old result, until there is a new one.
        if event.id not in history.retried and not history.is_outside_space(event.id):
            self._search.observe(history.trials[event.id])

    def _rewrites_the_past(self, event: Event) -> bool:
        history = self.history
        match event:
            case Record() if event.id in history.retried:
                return event.state in FINISHED
            case Record():
                return event.id in history.trials and history.trials[event.id].state in FINISHED
            case Report():
                curve = history.attempt_curve(event.id)
                last = curve[-1] if curve else (-math.inf, None)
                return any(new[0] <= last[0] and new != last for new in event.steps)
        kinds = events.Drop | events.Retry | events.Definition | events.RuleBreakers
        return isinstance(event, kinds)
