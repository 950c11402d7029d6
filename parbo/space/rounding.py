"""When two numbers are the same but for a float's rounding."""

from __future__ import annotations

from typing import TypeGuard

LARGEST_INT = 10**14  # beyond it, neighbouring integers share a float64 coordinate

# Sums such as 0.1 + 0.2 are wrong in the 16th digit, and a spreadsheet keeps 15.
TRUSTED_DIGITS = 13
TOLERANCE = 10.0 ** (1 - TRUSTED_DIGITS)  # relative: one unit of the last such digit


def same_number(a: object, b: object, gap: float = 0.0) -> bool:
    """Whether two numbers differ by rounding at most, as 0.3 and 0.1 + 0.2 do.

    An error has no scale beside zero, so there it is measured by the `gap` to the next value.
    """
    if not (is_plain_number(a) and is_plain_number(b)):
        return False
    if a % 1 == 0 and b % 1 == 0:
        return a == b
    scale = gap if 0 in (a, b) else max(abs(a), abs(b))
    return abs(a - b) <= scale * TOLERANCE


def is_plain_number(value: object) -> TypeGuard[float]:
    return type(value) is float or (type(value) is int and abs(value) <= LARGEST_INT)
