"""A program as the objective: params go in as arguments, and the result is its last line."""

from __future__ import annotations

import json
import math
import os
import selectors
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from parbo import checks
from parbo.errors import TrialFailed
from parbo.run.worker.evaluation import current_trial, report

Argument = list[tuple[str, str | None]]  # pieces of text, each with the placeholder after it

TRIAL_FILE_VARIABLE = "PARBO_TRIAL"

_LONGEST_LINE = 2**20
_ERROR_TAIL = 4_000
_GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Command:
    groups: list[list[Argument]]  # a group is left out if it names an inactive parameter
    sweep_folder: Path
    goal: str
    hint: str = ""  # for the error of a failed run

    def __call__(self, params: dict[str, Any]) -> object:
        trial = current_trial()
        facts = {"id": trial.id, "seed": trial.seed, "folder": str(trial.folder)}
        trial_file = trial.folder / "trial.json"
        trial_file.write_text(json.dumps(facts | {"params": params}, indent=2, default=str))
        values = {f"trial.{name}": fact for name, fact in facts.items()}
        arguments = self._arguments(values | {"sweep.folder": str(self.sweep_folder)} | params)
        # Python holds back what it prints to a pipe, which would make early stopping late.
        variables = {TRIAL_FILE_VARIABLE: str(trial_file), "PYTHONUNBUFFERED": "1"}
        try:
            process = subprocess.Popen(
                arguments,
                cwd=trial.folder,
                env=os.environ | variables | {"PWD": str(trial.folder)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise TrialFailed(
                f"cannot start {arguments[0]} ({error.strerror}); every node needs it at this "
                "path, and a script needs a first line such as #!/bin/sh"
            ) from None
        with process:
            try:
                return self._follow(process)
            finally:
                _end(process)

    def _arguments(self, values: Mapping[str, Any]) -> list[str]:
        texts = {None: ""} | {
            name: value if isinstance(value, str) else json.dumps(value, default=str)
            for name, value in values.items()
        }
        return [
            "".join(text + texts[name] for text, name in argument)
            for group in self.groups
            if all(name in texts for argument in group for _, name in argument)
            for argument in group
        ]

    def _follow(self, process: subprocess.Popen[bytes]) -> object:
        last = errors = ""
        for is_error, text in _output(process):
            print(text, end="", file=sys.stderr if is_error else sys.stdout, flush=True)
            if is_error:
                errors = (errors + text)[-_ERROR_TAIL:]
                continue
            for line in text.replace("\r", "\n").split("\n"):
                last = line.strip() or last
                if '"step"' in line:
                    self._report(read_result(line))
        if code := process.wait():
            if code == -signal.SIGTERM:  # a job's end reaches this worker next: no trial's fault
                time.sleep(_GRACE_SECONDS)
            cause = f"exit code {code}" if code > 0 else f"killed by {_signal_name(-code)}"
            cause += "".join(f": {line.strip()}" for line in errors.strip().splitlines()[-1:])
        elif (result := read_result(last)) is not None:
            return result
        else:
            printed = f"its last line is {checks.show(last)}" if last else "it printed nothing"
            cause = f"no result: {printed}; print a number or a JSON object last"
        raise TrialFailed(f"{cause}\n{textwrap.indent(errors + self.hint, '    ')}".rstrip())

    def _report(self, record: object) -> None:
        if isinstance(record, dict) and isinstance(record.get("step"), int | float):
            for name in (self.goal, "value"):
                if name in record:
                    report(record["step"], math.nan if record[name] is None else record[name])
                    return


def read_result(line: str) -> float | dict[str, Any] | None:
    """The number or the JSON object that a line holds, if it holds nothing else."""
    with suppress(ValueError, RecursionError):
        result: float | dict[str, Any]
        result = json.loads(line) if line.lstrip().startswith("{") else float(line)
        return result
    return None


def _signal_name(number: int) -> str:
    return f"signal {number} ({signal.strsignal(number)})"


def _output(process: subprocess.Popen[bytes]) -> Iterator[tuple[bool, str]]:
    """Whole lines as they come, each batch with whether it is error output."""
    partial, deadline = {False: b"", True: b""}, math.inf
    with selectors.DefaultSelector() as selector:
        for is_error, pipe in ((False, process.stdout), (True, process.stderr)):
            assert pipe is not None
            selector.register(pipe, selectors.EVENT_READ, is_error)
        # The pipes stay open for as long as a process that the program left behind lives.
        while selector.get_map() and time.monotonic() < deadline:
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            for key, _ in selector.select(0.2):
                if not (chunk := os.read(key.fd, _LONGEST_LINE)):
                    selector.unregister(key.fd)
                data = partial[key.data] + chunk
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                partial[key.data] = data[end:][:_LONGEST_LINE]
                yield key.data, data[:end].decode(errors="replace")
    for is_error, rest in partial.items():
        yield is_error, rest.decode(errors="replace") + "\n" * bool(rest)


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a program that is pruned or interrupted, with all that it started: kindly, at first."""
    if process.poll() is not None:
        return
    family = [root := psutil.Process(process.pid), *root.children(recursive=True)]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for member in family:
            with suppress(psutil.Error):
                member.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
