"""The ways in which a cell may hold one of a parameter's listed values."""

from __future__ import annotations

import ast
import contextlib
import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from parbo.space.values import stored
from parbo.study.sources.spreadsheet import Sheet, is_number

_BOOLEANS = {True: ("yes", "y"), False: ("no", "n")}
_NONE = ("", "null")  # as pandas and JSON write it


class Spellings:
    """Finds values by their exact text, or else whatever their case and spaces."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._exact: dict[str, list[Any]] = defaultdict(list)
        self._loose: dict[str | float, list[Any]] = defaultdict(list)
        for value in values:
            form = stored(value)
            texts = {str(value), form["python"] if isinstance(form, dict) else str(form)}
            for text in texts:
                self._exact[text].append(value)
            for key in {*map(_folded, texts), *_other_spellings(value, form)}:
                self._loose[key].append(value)

    def find(self, cell: str, sheet: Sheet) -> list[Any]:
        """The values that the cell may stand for."""
        # An export puts an apostrophe before text that a spreadsheet would take for a formula.
        found = self._exact.get(cell) or self._exact.get(cell.removeprefix("'"))
        found = found or self._loose.get(_folded(cell))
        if not found and (number := sheet.number(cell)) is not None:
            found = self._loose.get(number)
        return found or []


def _other_spellings(value: Any, form: Any) -> Sequence[str | float]:
    if form is None:
        return _NONE
    if isinstance(form, bool):
        return [form, *_BOOLEANS[form]]
    if isinstance(form, int | float):
        return [form]
    if isinstance(form, str) and is_number(form):
        with contextlib.suppress(ValueError):
            return [float(form)]  # a spreadsheet makes the text 010 into the number 10
    if isinstance(value, tuple | list | dict):
        with contextlib.suppress(TypeError, ValueError):
            return [_folded(json.dumps(value))]  # trackers save (64, 64) as [64,64]
    return []


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def has_spelling(value: Any) -> bool:
    """Whether a cell could hold the value. It cannot hold a function, say."""
    form = stored(value)
    return not (isinstance(form, dict) and "<" in form["python"])


def plain(cell: str) -> Any:
    """The number, list or dict that a program wrote in the cell, or else its text."""
    with contextlib.suppress(ValueError):
        return float(cell)
    if cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):  # the first is quicker by far
            with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError):
                return parse(cell)
    return cell
