"""A program as the objective: it runs once for each trial, and its output gives the result."""

from __future__ import annotations

import errno
import json
import math
import os
import re
import selectors
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from parbo.errors import TrialFailed
from parbo.record.cause import Cause, cause_of_text
from parbo.run.worker.current import current_trial, report
from parbo.run.worker.processes import end_tree
from parbo.run.worker.trial import CurrentTrial
from parbo.sweep.arguments import NODE_FACTS, Arguments
from parbo.sweep.output import LastLine, Matches, NoResult
from parbo.sweep.scripts import Script
from parbo.usercode import snapshot
from parbo.usercode.ledger import Ledger

TRIAL_FILE_VARIABLE = "PARBO_TRIAL"

_LONGEST_LINE = 2**20  # bytes; a program that never ends a line must not fill the memory
_LONGEST_TAIL = 12_000  # characters; torchrun's own report follows the traceback, and is long
_GRACE_SECONDS = 2.0  # enough to save a small checkpoint, and little to wait for a trial
_POLL_SECONDS = 0.2  # how soon the end of a silent program is noticed


@dataclass(frozen=True)
class Command:
    """The objective that a `Program` makes. It travels to the workers with its copy of the code."""

    arguments: Arguments
    scripts: dict[int, Script]  # by the index of the word that names each
    full_paths: dict[int, str]  # for the words that name a program that has no copy
    files: dict[str, bytes]  # the Python in the copy
    sweep_folder: Path
    cwd: Path | None  # None for the trial's folder
    has_module: bool  # whether `python -m` needs the sweep file's folder on its path
    patterns: dict[str, re.Pattern[str]] | None
    goal: str
    ledger: Ledger
    inputs: list[str]  # files without a copy that the program surely reads
    other_files: list[str]  # those that it may read or write
    outputs: list[str]  # those that its shell code writes
    hint: str  # for the error of a failed run

    def __call__(self, params: dict[str, Any]) -> object:
        trial, ledger = current_trial(), self.ledger.start_trial()
        if ledger is not None:
            for path in self.outputs:
                ledger.note_written(path)
        _note_reads(ledger, self.inputs)
        with snapshot.private_folder(ledger.folder if ledger else trial.folder) as private:
            with self._start(trial, params, private, ledger) as process:
                try:
                    result = self._follow(process, is_first_node=trial.node.rank == 0)
                finally:
                    if process.poll() is None:  # pruned or interrupted
                        end_tree(process.pid, _GRACE_SECONDS)
                    _note_reads(ledger, self.other_files)
            # Python's -I, or a container, keeps the import hook out. Then the originals have run.
            if ledger and not snapshot.reached_a_child(private):
                for path, text in self.files.items():
                    if path.endswith(".py"):
                        ledger.note_read(path, text)
        return result

    def _start(
        self, trial: CurrentTrial, params: dict[str, Any], private: Path, ledger: Ledger | None
    ) -> subprocess.Popen[bytes]:
        facts = {"id": trial.id, "seed": trial.seed, "folder": str(trial.folder)}
        draft = trial.folder / f".trial.{trial.node.rank}"  # its other nodes write the same file
        draft.write_text(json.dumps(facts | {"params": params}, indent=2, default=str))
        trial_file = draft.replace(trial.folder / "trial.json")

        values = {f"trial.{name}": fact for name, fact in facts.items()}
        values |= {f"node.{name}": getattr(trial.node, name) for name in NODE_FACTS}
        values["sweep.folder"] = str(self.sweep_folder)
        scripts = {
            index: script.words(private / str(index) / os.path.basename(script.path))
            for index, script in self.scripts.items()
        }
        scripts |= {index: [path] for index, path in self.full_paths.items()}
        arguments = self.arguments.fill(params, values, scripts)

        cwd = self.cwd or trial.folder
        variables = snapshot.for_children(self.files, private, ledger)
        if self.has_module:
            variables["PYTHONPATH"] += f"{os.pathsep}{self.sweep_folder}"
        # Python holds back what it prints to a pipe, which would make early stopping late.
        variables |= {TRIAL_FILE_VARIABLE: str(trial_file), "PYTHONUNBUFFERED": "1"}
        try:
            return subprocess.Popen(
                arguments,
                cwd=cwd,
                env=os.environ | variables | {"PWD": str(cwd)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            summary = (
                f"cannot start {arguments[0]} in {cwd} ({error.strerror}); every node needs both "
                "at these paths, and a script needs a first line such as #!/bin/sh"
            )
            raise TrialFailed(summary, Cause("exit", summary)) from None

    def _follow(self, process: subprocess.Popen[bytes], is_first_node: bool) -> object:
        """Pass the output on to the trial's log, and read it. Only the first node's counts."""
        reader: LastLine | Matches = LastLine(self.goal, report)
        if self.patterns is not None:
            reader = Matches(self.patterns, self.goal, report)
        output = errors = ""
        for is_error, text in _output(process):
            print(text, end="", file=sys.stderr if is_error else sys.stdout, flush=True)
            output = (output + text)[-_LONGEST_TAIL:]
            errors = (errors + text)[-_LONGEST_TAIL:] if is_error else errors
            if is_first_node:
                reader.read(text, is_error)
        if code := process.wait():
            if code == -signal.SIGTERM:  # a job's end reaches this worker next: no trial's fault
                time.sleep(_GRACE_SECONDS)
            raise self._failure(_cause_of_exit(code, errors), errors or output)
        try:
            return reader.result() if is_first_node else None
        except NoResult as problem:
            raise self._failure(Cause("shape", f"no result: {problem}"), output) from None

    def _failure(self, cause: Cause, tail: str) -> TrialFailed:
        hint = self.hint
        if not hint and self.cwd is None and os.strerror(errno.ENOENT) in tail:
            hint = '\nThe command runs in the trial\'s folder. For relative paths, set cwd = ".".'
        details = textwrap.indent(tail + hint, "    ")
        return TrialFailed(f"{cause.summary}\n{details}".rstrip(), cause)


def _note_reads(ledger: Ledger | None, paths: list[str]) -> None:
    if ledger is not None:
        for path in paths:
            ledger.note_read(path)


def _cause_of_exit(code: int, errors: str) -> Cause:
    cause = cause_of_text(errors, "exit" if code > 0 else "crashed")
    ending = f"exit code {code}"
    if code < 0:
        ending = f"killed by signal {-code} ({signal.strsignal(-code)})"
    return replace(cause, summary=f"{ending}: {cause.summary}" if cause.summary else ending)


def _output(process: subprocess.Popen[bytes]) -> Iterator[tuple[bool, str]]:
    """Text as it comes, up to a line's end or a redraw, with whether it is error output."""
    partial, deadline = {False: b"", True: b""}, math.inf
    with selectors.DefaultSelector() as selector:
        for is_error, pipe in ((False, process.stdout), (True, process.stderr)):
            assert pipe is not None
            selector.register(pipe, selectors.EVENT_READ, is_error)
        # The pipes stay open for as long as a process that the program left behind lives.
        while selector.get_map() and time.monotonic() < deadline:
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            for key, _ in selector.select(_POLL_SECONDS):
                if not (chunk := os.read(key.fd, _LONGEST_LINE)):
                    selector.unregister(key.fd)
                data = partial[key.data] + chunk
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                partial[key.data] = data[end:][:_LONGEST_LINE]
                yield key.data, data[:end].decode(errors="replace")
    for is_error, rest in partial.items():
        yield is_error, rest.decode(errors="replace")
