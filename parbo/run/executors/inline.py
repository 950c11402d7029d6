"""Runs each trial in the driver's own process, where a debugger can reach it."""

from __future__ import annotations

import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from parbo.record.results import Step
from parbo.run.executors.protocol import Attempt, Judge, Message, Started
from parbo.run.interrupts import Interrupts
from parbo.run.worker import logs
from parbo.run.worker.evaluation import LOG_NAME, Objective, Outcome, evaluate
from parbo.run.worker.trial import CurrentTrial


class InlineExecutor:
    """One trial at a time. While it runs, `meanwhile` is called from another thread."""

    def __init__(
        self,
        objective: Objective,
        required: Sequence[str],
        trials_folder: Path,
        interrupts: Interrupts,
    ) -> None:
        self._objective = objective
        self._required = required
        self._trials_folder = trials_folder
        self._interrupts = interrupts
        self._submitted: Attempt | None = None
        self._announced = False
        self._is_aside = False
        self.meanwhile: Callable[[], None] = lambda: None

    def now(self) -> float:
        return time.time()

    def capacity(self, wanted: int) -> int:
        return 0 if self._is_aside else 1

    def hosts(self) -> set[str]:
        return {socket.gethostname()}

    def set_aside(self, hosts: set[str]) -> None:
        self._is_aside = self.hosts() <= hosts

    def submit(self, attempt: Attempt) -> None:
        self._submitted, self._announced = attempt, False

    def cancel(self, attempt: Attempt) -> None:
        if attempt is self._submitted:
            self._submitted = None
            self._interrupts.abandon()

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        attempt = self._submitted
        if attempt is None or seconds <= 0:
            return []
        if not self._announced:
            self._announced = True
            return [(attempt, Started(self.now(), socket.gethostname()))]
        outcome = self._evaluate(attempt, judge)
        # Some libraries catch Ctrl-C and return a model that is half trained.
        is_whole = self._interrupts.reason is None and self._submitted is attempt
        self._submitted = None
        return [(attempt, outcome)] if outcome is not None and is_whole else []

    def _evaluate(self, attempt: Attempt, judge: Judge) -> Outcome | None:
        folder = self._trials_folder / attempt.folder
        folder.mkdir(parents=True, exist_ok=True)
        trial = CurrentTrial(attempt.trial_id, attempt.seed, folder)

        def send(steps: list[Step]) -> bool:
            with self._interrupts.held_back():  # so that no write to the journal is cut
                return judge(attempt, steps)

        with (
            (folder / LOG_NAME).open("a", 1, "utf-8", "backslashreplace") as log,
            logs.copied_to(log),
            redirect_stdout(_Tee(sys.stdout, log)),
            redirect_stderr(_Tee(sys.stderr, log)),
            self._interrupts.breaking_in(self.meanwhile),
        ):
            if self._interrupts.reason is None:
                return evaluate(self._objective, attempt.params, self._required, trial, send)
        return None


class _Tee:
    """Output goes to the log, and on to the terminal, where a debugger's prompt has to appear."""

    def __init__(self, stream: TextIO, log: TextIO) -> None:
        self._stream = stream
        self._log = log

    def write(self, text: str) -> int:
        with suppress(ValueError):  # a logging handler may keep this stream after its trial
            self._log.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
