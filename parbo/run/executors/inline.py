"""Runs each trial in the driver's own process, where a debugger can reach it."""

from __future__ import annotations

import socket
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from parbo.record.results import Step
from parbo.run.executors.protocol import Attempt, Judge, Message, Started
from parbo.run.interrupts import Interrupts
from parbo.run.worker.evaluation import LOG_NAME, CurrentTrial, Objective, evaluate


class InlineExecutor:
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

    def now(self) -> float:
        return time.time()

    def capacity(self, wanted: int) -> int:
        return 1

    def submit(self, attempt: Attempt) -> None:
        self._submitted, self._announced = attempt, False

    def wait(self, seconds: float, judge: Judge) -> list[Message]:
        attempt = self._submitted
        if attempt is None or seconds <= 0:
            return []
        if not self._announced:
            self._announced = True
            return [(attempt, Started(self.now(), socket.gethostname()))]
        self._submitted = None
        folder = self._trials_folder / str(attempt.trial_id)
        folder.mkdir(parents=True, exist_ok=True)
        trial = CurrentTrial(attempt.trial_id, attempt.seed, folder)
        messages: list[Message] = []

        def send(steps: list[Step]) -> bool:
            with self._interrupts.held_back():  # so that no write to the journal is cut
                return judge(attempt, steps)

        with (
            (folder / LOG_NAME).open("a", encoding="utf-8", errors="backslashreplace") as log,
            redirect_stdout(_Tee(sys.stdout, log)),
            redirect_stderr(_Tee(sys.stderr, log)),
            self._interrupts.breaking_in(),
        ):
            if self._interrupts.reason is None:
                outcome = evaluate(self._objective, attempt.params, self._required, trial, send)
                # Some libraries catch Ctrl-C and return a model that is half trained.
                if self._interrupts.reason is None:
                    messages.append((attempt, outcome))
        return messages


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
