"""One call of the objective, and its outcome as plain data."""

from __future__ import annotations

import os
import sys
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from parbo.errors import Pruned, TrialFailed
from parbo.record.cause import Cause, Kind, cause_of_exception, cause_of_text
from parbo.record.results import Step, error_text, not_finite, read_metrics
from parbo.run.worker.reporting import Reporter, Send
from parbo.run.worker.trial import CurrentTrial as CurrentTrial
from parbo.run.worker.trial import stand_in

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

    @property
    def lost(self) -> bool:
        """Whether the error says nothing about the point."""
        return self.cause is not None and self.cause.kind == "lost"

    @classmethod
    def failed(cls, at: float, kind: Kind, summary: str, details: str = "") -> Outcome:
        """A failure that was no exception."""
        error = error_text(f"{details}\n{summary}".strip())
        return cls(at, error=error, cause=Cause(kind, error_text(summary)))


# Not a context variable: threads that the objective starts must see it too.
_current: tuple[CurrentTrial, Reporter] | None = None


def current_trial() -> CurrentTrial:
    """The running trial. Outside one, a stand-in with a new empty folder."""
    return stand_in(sys._getframe(1)) if _current is None else _current[0]


def report(step: float, value: float) -> None:
    """Record the goal's value so far. Raises `Pruned` when the trial should end.

    Outside a trial it does nothing, so that the objective can also be called by hand.
    """
    if _current is not None:
        _current[1].report(step, value)


def evaluate(
    objective: Objective,
    params: dict[str, Any],
    required: Sequence[str],
    trial: CurrentTrial,
    send: Send,
) -> Outcome:
    global _current  # noqa: PLW0603
    reporter = Reporter(send, required[0])
    directory, streams = os.curdir, (sys.stdout, sys.stderr)
    with suppress(OSError):  # it may have been removed
        directory = os.getcwd()
    outer, _current = _current, (trial, reporter)
    try:
        outcome = outcome_of(objective(_copy_containers(params)), required, time.time())
    except KeyboardInterrupt:
        raise
    except BdbQuit:  # the user has left a debugger
        raise KeyboardInterrupt from None
    except BaseException as error:
        reporter.pruned |= isinstance(error, Pruned)
        outcome = failure(error)
    finally:  # the next trial in this process starts as this one did
        _current = outer
        reporter.close()
        sys.stdout, sys.stderr = streams
        with suppress(OSError):
            os.chdir(directory)
    if reporter.pruned:  # also if a framework caught the exception, or wrapped it in its own
        outcome = Outcome(outcome.at, pruned=True)
    return replace(outcome, steps=reporter.unsent)


def outcome_of(result: object, required: Sequence[str], at: float) -> Outcome:
    try:
        metrics = read_metrics(result, required)
    except (TypeError, ValueError) as error:
        return Outcome.failed(at, "shape", str(error))
    cause = not_finite(metrics, required)
    return Outcome.failed(at, "not_finite", cause) if cause else Outcome(at, metrics)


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
