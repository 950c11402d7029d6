"""Reads a study's folder for the page, and again only when something has changed."""

from __future__ import annotations

import threading
import time
from pathlib import Path

from parbo.record.claim import Claim
from parbo.record.history import History
from parbo.record.journal import find, read_history
from parbo.views import summary
from parbo.views.dashboard.overview import overview
from parbo.views.dashboard.page import encode
from parbo.views.dashboard.trial import trial_view, views_to_write
from parbo.views.figures import effects
from parbo.views.figures.style import Section

_CLOCK_SECONDS = 10  # how often a running study's times move on, while nothing else changes


class Reader:
    """A study as the JSON that the page takes. Several threads may use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._version: object = None
        self._fitted_to: object = None
        self.data()  # so that a folder without a study is refused at once

    def data(self) -> bytes:
        """The overview as it now is."""
        with self._lock:
            writer, journal = Claim(self._folder).writer(), find(self._folder).stat()
            tick = writer and time.time() // _CLOCK_SECONDS
            version = writer, journal.st_size, journal.st_mtime, tick
            if version != self._version:
                self._read(writer)
                self._version = version
            return self._data

    def _read(self, writer: str | None) -> None:
        began = time.monotonic()
        history = read_history(self._folder)
        self._overview = overview(self._folder.name, history, writer, self._parameters(history))
        self._data = encode(self._overview | {"seconds_to_read": time.monotonic() - began})
        self._latest = history, summary.state(history, writer) == "running"

    def _parameters(self, history: History) -> list[Section]:
        """Most news is only a reported step, for which the model need not be fitted again."""
        results = [trial for trial in history.trials.values() if trial.value is not None]
        inputs = history.definition, results, [history.is_excluded(trial.id) for trial in results]
        if inputs != self._fitted_to:
            self._sections = effects.sections(history)
            self._fitted_to = inputs
        return self._sections

    def trial(self, trial_id: int) -> bytes | None:
        """A trial of the latest overview, with its logs as they now are. It waits for no read."""
        history, is_live = self._latest
        if trial_id not in history.trials:
            return None
        return encode(trial_view(history, history.trials[trial_id], is_live))

    def data_with_trials(self) -> bytes:
        """For a page that has no server to ask."""
        views = views_to_write(*self._latest)
        return encode(self._overview | {"written_at": time.time(), "views": views})
