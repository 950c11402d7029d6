"""One call of the objective, and its outcome as plain data."""

from __future__ import annotations

import math
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parbo.results import error_text, not_finite, read_metrics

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
    """Metrics, or an error. `lost` means that the error says nothing about the point."""

    at: float
    metrics: dict[str, Any] | None = None
    error: str = ""
    lost: bool = False


# Not a context variable: threads that the objective starts must see it too.
_current: CurrentTrial | None = None


def current_trial() -> CurrentTrial:
    """The `id`, `seed` and `folder` of the trial that is running in this process."""
    if _current is None:
        raise RuntimeError("no trial is running here; call current_trial() inside an objective")
    return _current


def evaluate(
    objective: Objective, params: dict[str, Any], goal: str, trial: CurrentTrial
) -> Outcome:
    global _current  # noqa: PLW0603
    outer, _current = _current, trial
    try:
        result = objective(_copy_containers(params))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return failure(error)
    finally:
        _current = outer
    return outcome_of(result, goal, time.time())


def outcome_of(result: object, goal: str, at: float) -> Outcome:
    try:
        metrics = read_metrics(result, goal)
    except (TypeError, ValueError) as error:
        return Outcome(at, error=str(error))
    if not math.isfinite(metrics[goal]):
        return Outcome(at, error=not_finite(metrics[goal]))
    return Outcome(at, metrics)


def failure(error: BaseException) -> Outcome:
    """As text, because an exception may not survive pickling. The catching frame is left out."""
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
