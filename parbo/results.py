"""Turns what an objective returned into metrics that a journal can hold."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

from parbo import checks

_LONGEST_ERROR = 20_000


def read_metrics(result: object, goal: str) -> dict[str, Any]:
    """The goal's value, which may be NaN, and whatever else came with it."""
    if not isinstance(result, Mapping):
        result = {goal: result}
    if goal not in result:
        raise ValueError(
            f"the result {checks.show(result)} has no {goal!r}; return a number, "
            "or name the key in goals, as in goals={'loss': 'min'}"
        )
    return {clean_text(str(name)): _plain(item) for name, item in result.items()} | {
        goal: _number(result[goal])
    }


def not_finite(value: float) -> str:
    return f"the result is {value}, not a finite number"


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


def cause_of(error: str) -> str:
    """The one line of an error that says what went wrong."""
    lines = error.strip().splitlines() or [""]
    frames = [index for index, line in enumerate(lines) if line.startswith('  File "')]
    after_stack = lines[frames[-1] :] if frames else lines
    return next((line for line in after_stack if line and not line.startswith(" ")), lines[-1])
