"""Turns Ctrl-C, SIGTERM and `parbo stop` into a flag that the driver reads between steps."""

from __future__ import annotations

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

STOP_FILE = "stop"

_REASONS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated", signal.SIGHUP: "hangup"}
EXIT_CODES = {reason: 128 + number for number, reason in _REASONS.items()}

# Sooner than this, a second Ctrl-C is the same one, passed on by a launcher.
_INSIST_SECONDS = 2.0
_WATCH_SECONDS = 0.2


class _Abandoned(KeyboardInterrupt):
    """Ends one trial, as Ctrl-C would."""


class Interrupts:
    """Holds the `reason` to stop. It can also break into an objective that runs in this process."""

    def __init__(self, folder: Path) -> None:
        self.reason: str | None = None
        self._stop_file = folder / STOP_FILE
        self._on_main_thread = threading.current_thread() is threading.main_thread()
        self._previous: dict[int, Any] = {}
        self._breaking_in = False
        self._is_own_signal = False
        self._meanwhile: Callable[[], None] | None = None
        self._error: Exception | None = None  # that `_meanwhile` raised
        self._turn = threading.RLock()  # of `_meanwhile`, or of a block that is held back
        self._process = os.getpid()
        self._insist_at = math.inf
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._stop_file.unlink(missing_ok=True)  # meant for an earlier run
        if self._on_main_thread:
            self._previous = {number: signal.getsignal(number) for number in _REASONS}
            if self._previous[signal.SIGHUP] == signal.SIG_IGN:  # under nohup
                del self._previous[signal.SIGHUP]
        self.install()
        self._watcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._watcher.join()
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._stop_file.unlink(missing_ok=True)

    def install(self) -> None:
        """Set the handlers; again after `ray.init`, which replaces the one for SIGTERM."""
        for number in self._previous:
            signal.signal(number, self._handle)

    @contextmanager
    def breaking_in(self, meanwhile: Callable[[], None]) -> Iterator[None]:
        """Abandon the block when an interrupt comes: for code that never looks at the flag.

        While it runs, another thread calls `meanwhile` a few times a second.
        """
        try:
            self._meanwhile, self._breaking_in = meanwhile, True
            yield
            self._breaking_in = False
        except _Abandoned:
            pass
        except KeyboardInterrupt:
            self.reason = self.reason or "interrupted"
        finally:
            self._breaking_in = False
            with self._turn:
                self._meanwhile = None
        if self._error is not None:
            raise self._error

    def abandon(self) -> None:
        """From `meanwhile`: end the block, but not the run."""
        if self._breaking_in and self._on_main_thread:
            self._is_own_signal = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """Inside `breaking_in`, let this block finish first, and keep `meanwhile` out of it."""
        with self._turn:
            if threading.current_thread() is not threading.main_thread():  # no signal comes here
                yield
            else:
                was, self._breaking_in = self._breaking_in, False
                try:
                    yield
                finally:
                    self._breaking_in = was
        if self.reason is not None:
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: object) -> None:
        if os.getpid() != self._process:  # a child that an objective forked
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if number == signal.SIGINT and self._is_own_signal:
            self._is_own_signal = False
            if self._breaking_in:
                raise _Abandoned
            return
        self.reason = self.reason or _REASONS[signal.Signals(number)]
        self._insist_at = min(self._insist_at, time.monotonic() + _INSIST_SECONDS)
        if self._breaking_in or (number == signal.SIGINT and time.monotonic() > self._insist_at):
            raise KeyboardInterrupt

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            if self.reason is None and self._is_told_to_stop():
                self.reason = "stopped"
                self.abandon()
            with self._turn:
                try:
                    if self._meanwhile is not None:
                        self._meanwhile()
                except Exception as error:
                    self._error, self._meanwhile = error, None
                    self.abandon()

    def _is_told_to_stop(self) -> bool:
        try:  # by a listing, because NFS remembers "no such file" for up to a minute
            return STOP_FILE in os.listdir(self._stop_file.parent)
        except OSError:  # the journal's next write will report it
            return False
