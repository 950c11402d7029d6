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
from pathlib import Path
from typing import Any

from parbo.errors import Pruned, TrialFailed
from parbo.record.results import Step, error_text, not_finite, read_metrics
from parbo.run.worker.reporting import Reporter, Send

Objective = Callable[[dict[str, Any]], object]

LOG_NAME = "output.log"


@dataclass(frozen=True)
class CurrentTrial:
    """The trial that an objective is evaluating. A trial that runs again keeps all three."""

    id: int
    seed: int
    folder: Path


@dataclass(frozen=True)
class Outcome:
    """Metrics, an early end or an error. `lost`: the error says nothing about the point."""

    at: float
    metrics: dict[str, Any] | None = None
    error: str = ""
    lost: bool = False
    pruned: bool = False
    steps: Sequence[Step] = ()  # reported, but not yet sent


# Not a context variable: threads that the objective starts must see it too.
_current: tuple[CurrentTrial, Reporter] | None = None


def current_trial() -> CurrentTrial:
    """The `id`, `seed` and `folder` of the trial that is running in this process."""
    if _current is None:
        raise RuntimeError("no trial is running here; call current_trial() inside an objective")
    return _current[0]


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
        return Outcome(at, error=str(error))
    cause = not_finite(metrics, required)
    return Outcome(at, error=cause) if cause else Outcome(at, metrics)


def failure(error: BaseException) -> Outcome:
    """As text, because an exception may not survive pickling. The catching frame is left out."""
    if isinstance(error, TrialFailed):
        return Outcome(time.time(), error=error_text(str(error)))
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return Outcome(time.time(), error=error_text(text))


def _copy_containers(value: Any) -> Any:
    """So that `params["layers"].append(10)` in one trial does not reach the next."""
    if type(value) is dict:
        return {key: _copy_containers(item) for key, item in value.items()}
    if type(value) in (list, set):
        return type(value)(map(_copy_containers, value))
    return value
