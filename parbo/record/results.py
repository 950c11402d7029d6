"""Turns what an objective returned into metrics that a journal can hold."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from parbo import checks

Step = tuple[float, float]  # a step and its value

_LONGEST_ERROR = 20_000


def read_metrics(result: object, required: Sequence[str]) -> dict[str, Any]:
    """The goals and constrained metrics, which may be NaN, and whatever else came with them."""
    if not isinstance(result, Mapping):
        if len(required) > 1:
            raise TypeError(
                f"the result is {checks.show(result)}; return a dict with the keys {list(required)}"
            )
        result = {required[0]: result}
    for name in required:
        if name not in result:
            remedy = (
                "return a number, or name the key in goals, as in goals={'loss': 'min'}"
                if name == "value"
                else "return every metric that goals and constraints name"
            )
            raise ValueError(f"the result {checks.show(result)} has no {name!r}; {remedy}")
    return {clean_text(str(name)): _plain(item) for name, item in result.items()} | {
        name: _number(result[name]) for name in required
    }


def not_finite(metrics: Mapping[str, Any], required: Sequence[str]) -> str | None:
    """The error of a result in which a required metric is NaN or infinite."""
    for name in required:
        if not math.isfinite(metrics[name]):
            what = "the result" if len(required) == 1 else f"the result's {name!r}"
            return f"{what} is {metrics[name]}, not a finite number"
    return None


def read_step(step: object, value: object, goal: str) -> Step:
    """The arguments of `report`. A value that is not finite becomes NaN."""
    with checks.at("report(step, value)"):
        at = checks.number("step", step.item() if hasattr(step, "item") else step, 0)
        number = _number(value.get(goal, value) if isinstance(value, Mapping) else value)
    return at, number if math.isfinite(number) else math.nan


def _number(value: Any) -> float:
    try:
        single = value.item() if hasattr(value, "item") else value
        if hasattr(single, "__float__"):
            return float(single)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        pass
    raise TypeError(
        f"the result is {checks.show(value)} ({type(value).__name__}), not a number; "
        "return one number"
    )


def _plain(value: Any, depth: int = 0) -> Any:
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping) and depth < 20:
        return {clean_text(str(key)): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 20:
        return [_plain(item, depth + 1) for item in value]
    return clean_text(value if isinstance(value, str) else checks.show(value))


def clean_text(text: str) -> str:
    """Text that UTF-8 can hold; undecodable file names are not."""
    return text.encode(errors="backslashreplace").decode()


def error_text(text: str) -> str:
    """An error cut to a size that every failed trial can afford. Its cause is at either end."""
    half = _LONGEST_ERROR // 2
    return clean_text(text if len(text) <= 2 * half else f"{text[:half]}\n...\n{text[-half:]}")
