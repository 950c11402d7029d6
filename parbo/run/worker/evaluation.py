"""One call of the objective, and its outcome as plain data."""

from __future__ import annotations

import os
import sys
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from parbo.errors import Pruned, TrialFailed
from parbo.record.cause import Cause, Kind, cause_of_exception, cause_of_text
from parbo.record.results import Step, error_text, not_finite, read_metrics
from parbo.run.worker import current, leftovers, relaunch, scratch, variables
from parbo.run.worker.reporting import Reporter, Send
from parbo.run.worker.trial import CurrentTrial
from parbo.usercode import hook, snapshot

Objective = Callable[[dict[str, Any]], object]

LOG_NAME = "output.log"


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended: with metrics, early, or with an error and its cause."""

    at: float
    metrics: dict[str, Any] | None = None
    error: str = ""
    cause: Cause | None = None
    pruned: bool = False
    steps: Sequence[Step] = ()  # reported, but not yet sent
    warning: str = ""  # about the objective, for the driver to show once
    ended_children: bool = False  # then the objective's pools and loaders may be broken

    @property
    def succeeded(self) -> bool:
        return self.cause is None and not self.pruned

    @property
    def lost(self) -> bool:
        """Whether the error says nothing about the point."""
        return self.cause is not None and self.cause.kind == "lost"

    @classmethod
    def failed(cls, at: float, kind: Kind, summary: str, details: str = "") -> Outcome:
        """A failure that was no exception."""
        error = error_text(f"{details}\n{summary}".strip())
        return cls(at, error=error, cause=Cause(kind, error_text(summary)))


_collector = leftovers.Collector()


def evaluate(
    objective: Objective,
    params: dict[str, Any],
    required: Sequence[str],
    trial: CurrentTrial,
    send: Send,
) -> Outcome:
    """Call the objective, and leave this process as the next trial should find it."""
    reporter, children = Reporter(send), leftovers.Children()
    changes = {**variables.without_slurm_task(), **children.marker, **_code_for_children()}
    try:
        with (
            _place_restored(),
            variables.changed(changes),
            relaunch.refused(),
            current.running(trial, required[0], reporter),
        ):
            outcome = _call(objective, _copy_containers(params), required, reporter)
    except KeyboardInterrupt:
        children.end()
        raise
    _collector.collect_if_due()
    if reporter.pruned:  # also if a framework caught the exception, or wrapped it in its own
        outcome = Outcome(outcome.at, pruned=True)
    # An objective that returned has had its chance to end its children, and may want them again.
    ended_children = not outcome.succeeded and children.end()
    return replace(
        outcome, steps=reporter.unsent, warning=reporter.warning, ended_children=ended_children
    )


def _call(
    objective: Objective, params: dict[str, Any], required: Sequence[str], reporter: Reporter
) -> Outcome:
    try:
        try:
            return outcome_of(objective(params), required, time.time())
        finally:
            reporter.close()
    except KeyboardInterrupt:
        raise
    except BdbQuit:  # the user has left a debugger
        raise KeyboardInterrupt from None
    except BaseException as error:
        reporter.pruned |= isinstance(error, Pruned)
        return failure(error)


@contextmanager
def _place_restored() -> Iterator[None]:
    """Undo a change of the working directory or of the standard streams."""
    directory, streams = os.curdir, (sys.stdout, sys.stderr)
    with suppress(OSError):  # it may have been removed
        directory = os.getcwd()
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
        with suppress(OSError):
            os.chdir(directory)


def _code_for_children() -> dict[str, str]:
    """The variables that make a child's Python import the same text as this one does."""
    if not hook.served:
        return {}
    return _written_for_children(tuple(hook.served.items()), scratch.own_folder())


@lru_cache(maxsize=1)
def _written_for_children(files: tuple[tuple[str, bytes], ...], folder: Path) -> dict[str, str]:
    return snapshot.for_children(dict(files), folder)


def outcome_of(result: object, required: Sequence[str], at: float) -> Outcome:
    """The outcome of an objective that returned `result`."""
    try:
        metrics = read_metrics(result, required)
    except (TypeError, ValueError) as error:
        return Outcome.failed(at, "shape", str(error))
    cause = not_finite(metrics, required)
    if cause is None:
        return Outcome(at, metrics)
    return replace(Outcome.failed(at, "not_finite", cause), metrics=metrics)


def failure(error: BaseException) -> Outcome:
    """As text, because an exception may not survive pickling. The catching frame is left out."""
    if isinstance(error, TrialFailed):
        cause = error.cause or cause_of_text(str(error))
        return Outcome(time.time(), error=error_text(str(error)), cause=cause)
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return Outcome(time.time(), error=error_text(text), cause=cause_of_exception(error))


def _copy_containers(value: Any) -> Any:
    """So that `params["layers"].append(10)` in one trial does not reach the next."""
    if type(value) is dict:
        return {key: _copy_containers(item) for key, item in value.items()}
    if type(value) in (list, set):
        return type(value)(map(_copy_containers, value))
    return value
