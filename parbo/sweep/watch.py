"""Watches the files that trials read but that have no copy, and records a change as a version."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from parbo.record.results import clean_text
from parbo.run.worker import variables
from parbo.run.worker.evaluation import Objective
from parbo.usercode import hook, ledger, snapshot
from parbo.usercode.digest import digest
from parbo.usercode.ledger import Deferred, Ledger
from parbo.usercode.source import source_digest

if TYPE_CHECKING:
    from parbo.run.driver import Driver

_LOOK_SECONDS = 2.0  # between looks while no trial ends; each is one `stat` for each file
_BINARY_WITHIN = 8000  # bytes; git looks as far for a zero


class Watch:
    """A companion of the driver.

    A file is a part of the version only while it differs from when a trial first read it. So the
    version stays the same when a trial is merely the first to read a file.
    """

    def __init__(self, notes: Ledger) -> None:
        self._ledger = notes
        self._stamps: dict[str, object] = {}  # of each file, when it was last digested
        self._looked_at, self._finished = time.monotonic(), -1
        self.parts: dict[str, str] = {}
        self._is_running = False
        self._look()
        self._is_running = True

    def __call__(self, run: Driver) -> None:
        # After each trial too, so that the next one starts under the version that it will read.
        is_recent = time.monotonic() - self._looked_at < _LOOK_SECONDS
        if is_recent and run.history.finished == self._finished:
            return
        self._looked_at, self._finished = time.monotonic(), run.history.finished
        before, version = dict(self.parts), run.history.definition.version
        self._look()
        changed = sorted({name for name, _ in before.items() ^ self.parts.items()})
        if changed and version is not None:  # else objective_version speaks for the objective
            others = {name: part for name, part in version.parts.items() if name not in before}
            run.new_version(replace(version, parts=others | self.parts), changed)

    def _look(self) -> None:
        for name in self._ledger.names("read"):
            with suppress(OSError):  # a file that has gone is an outage, and no new version
                self._look_at(name)

    def _look_at(self, name: str) -> None:
        notes, path = self._ledger, os.path.join(self._ledger.home, name)
        is_copied = notes.has(notes.run, name)
        status = None if is_copied else os.stat(path)
        stamp = status and (status.st_ctime_ns, status.st_size, status.st_ino)
        if name in self._stamps and self._stamps[name] == stamp:
            return
        state = notes.note(notes.run, name) if is_copied else ledger.state_of(path)
        self._stamps[name] = stamp
        if notes.has("written", name):  # asked last, since a trial says so before it writes
            return
        digest_of = source_digest if name.endswith(".py") else digest
        if digest_of(state) == digest_of(notes.note("read", name)):
            self.parts.pop(clean_text(name), None)
        elif self._is_running and clean_text(name) not in self.parts and _may_be_saved(path):
            notes.note_written(path)
        else:
            self.parts[clean_text(name)] = digest_of(state)


def _may_be_saved(path: str) -> bool:
    """Whether it is binary data. No hook hears compiled code save a checkpoint or a database."""
    with open(path, "rb") as file:
        return b"\0" in file.read(_BINARY_WITHIN) and not os.access(path, os.X_OK)


@dataclass(frozen=True)
class Watched:
    """A sweep's Python objective, which notes the files that it and its children use."""

    objective: Objective
    notes: Ledger

    def __call__(self, params: dict[str, Any]) -> object:
        if (notes := self.notes.start_trial()) is None:
            return self.objective(params)
        with (
            snapshot.private_folder(notes.folder) as private,
            variables.changed(snapshot.for_children(hook.served, private, notes)),
            noting(notes),
        ):
            return self.objective(params)


@contextmanager
def noting(notes: Ledger | Deferred) -> Iterator[None]:
    """Note the files that this process uses meanwhile."""
    ledger.listen(notes, hook)
    try:
        yield
    finally:
        ledger.listen(None, hook)
