"""The rows of a CSV file, as a source."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parbo import checks
from parbo.record.goals import Goals
from parbo.record.trial import State
from parbo.space.parameters import Choice, Ordinal
from parbo.space.space import Space
from parbo.study.sources.columns import HYPEROPT, Columns, bare, without_prefix
from parbo.study.sources.dict_cells import spread_dicts
from parbo.study.sources.source import UNNAMED, Row, depends_on
from parbo.study.sources.spellings import Spellings, has_spelling, plain
from parbo.study.sources.spreadsheet import Ambiguous, Sheet

_STATES: dict[State, re.Pattern[str]] = {  # other tuners' words; any other word means done
    "pruned": re.compile("prun|stopped", re.IGNORECASE),
    "failed": re.compile("fail|crash|error|invalid|time.?out|oom|diverg", re.IGNORECASE),
    "running": re.compile(
        "runn|wait|kill|abandon|cancel|pend|schedul|queue|stage|stale|candidate|idle|preempt|new",
        re.IGNORECASE,
    ),
}
_SUMMARY = re.compile(r"(grand |sub)?(total|sum|average|mean|median)s?:?", re.IGNORECASE)


class Table:
    """Reads a CSV file, and matches its columns to a space and its goals."""

    def __init__(self, path: Path, space: Space, goals: Goals) -> None:
        self._space = space
        names = {*map(bare, [*space.entries, *goals.required])}
        self._sheet = sheet = Sheet(
            path, lambda cells: len(names & {bare(without_prefix(cell)) for cell in cells})
        )
        spread_dicts(sheet, lambda title: without_prefix(title) in space.entries)
        self._columns = columns = Columns(sheet, space.entries, goals)
        sheet.numeric_columns = [*columns.params.values(), *columns.metrics.values()]
        self.params, self.metrics = list(columns.params), columns.matches
        self.other_params = [
            name
            for name, column in columns.other_params.items()
            if len({*sheet.column(column)}) > 1
        ]
        listed = {n: p.values for n, p in space.searched.items() if isinstance(p, Choice | Ordinal)}
        listed |= {name: (value,) for name, value in space.fixed.items()}
        self._spellings = {name: Spellings(listed[name]) for name in self.params if name in listed}
        self._added = {name for name in self.params if self._was_added(name)}
        in_order = [*space.fixed, *space.conditions.parents_first]
        self._in_order = [name for name in in_order if name in columns.params]

    def _was_added(self, name: str) -> bool:
        """Whether its empty cells are all at one end, as when it was added to a running sweep."""
        filled = [bool(cell) for cell in self._sheet.column(self._columns.params[name])]
        is_in_one_run = filled in (sorted(filled), sorted(filled, reverse=True))
        return name in self._space.defaults and is_in_one_run

    def lacks_param(self, name: str) -> str:
        remedy = "add one, rename its column, or give the parameter a default"
        return self._no_column(f"the parameter {name!r}", remedy)

    def lacks_metric(self, name: str) -> str:
        if name == UNNAMED:
            return self._no_column(
                "the result", "name its column in goals, as in goals={'loss': 'min'}"
            )
        return self._no_column(repr(name), "rename its column")

    def _no_column(self, what: str, remedy: str) -> str:
        if "\ufffd" in "".join(self._sheet.header):
            remedy = "save the file as CSV UTF-8"
        return (
            f"line {self._sheet.header_line}, the header {checks.show(self._sheet.header)}, "
            f"has no column for {what}; {remedy}"
        )

    def rows(self, *, with_other_metrics: bool) -> Iterator[Row]:
        others = self._columns.other_metrics if with_other_metrics else {}
        for line, cells in self._sheet.rows:
            try:
                row = self._row(f"line {line}", cells)
            except Ambiguous as error:
                raise ValueError(f"line {line}: {error}") from None
            extras = {
                name: plain(cells[column]) for name, column in others.items() if cells[column]
            }
            row.metrics = extras | row.metrics
            yield row

    def _row(self, place: str, cells: list[str]) -> Row:
        columns = self._columns
        if _SUMMARY.fullmatch(cells[0]) and 0 not in columns.params.values():
            return Row(place, "waiting", flaws=["it sums up other rows"])
        word = "" if columns.state is None else cells[columns.state]
        row = Row(place, next((s for s, words in _STATES.items() if words.search(word)), "done"))
        if row.state != "done":
            row.flaws.append(f"its state is {checks.show(word)}")
        row.flaws += [depends_on(n) for n in self.other_params if cells[columns.other_params[n]]]
        for name in self._in_order:
            if not self._is_inactive(name, row):
                self._read_param(name, cells[columns.params[name]], row)
        for name, column in columns.metrics.items():
            cell = cells[column]
            if cell.lower() in ("true", "false"):
                row.metrics[name] = float(cell.lower() == "true")
            elif (number := self._number(name, cell, row)) is not None:
                row.metrics[name] = number
        return row

    def _is_inactive(self, name: str, row: Row) -> bool:
        """Whether the row's other values switch a parameter off. An unknown parent does not."""
        parents = self._space.searched[name].when if name in self._space.searched else {}
        if not any(parent in self._columns.params for parent in parents):
            return False
        return not self._space.is_active(name, self._space.complete(row.params))

    def _number(self, name: str, cell: str, row: Row) -> float | None:
        number = self._sheet.number(cell)
        if number is None and cell:
            row.unreadable = f"{name!r} is {checks.show(cell)}, not a plain number"
            row.flaws.append(row.unreadable)
        elif number is None:
            row.flaws.append(f"{name!r} is empty")
        return number

    def _read_param(self, name: str, cell: str, row: Row) -> None:
        if self._columns.prefix == HYPEROPT:
            cell = _hyperopt_value(name, cell)
        if name in self._space.fixed and not (cell and has_spelling(self._space.fixed[name])):
            return
        found = self._listed_values(name, cell) if name in self._spellings else []
        if found:
            row.params[name] = found[0]
        elif not cell and name in self._added:
            return  # it takes its default
        elif name in self._spellings:
            row.flaws.append(f"parameter {name!r}: {checks.show(cell)} is not in the space")
            if cell:
                number = self._sheet.number(cell)
                row.params[name] = cell if number is None else number
        elif (number := self._number(name, cell, row)) is not None:
            row.params[name] = number

    def _listed_values(self, name: str, cell: str) -> list[Any]:
        found = self._spellings[name].find(cell, self._sheet)
        if len(found) > 1:
            raise Ambiguous(f"{name!r} may be any of {checks.show(found)}; use the study's folder")
        if not found and "\ufffd" in cell:
            raise Ambiguous("it is not UTF-8 text; save the file as CSV UTF-8")
        if not found and (number := self._sheet.number(cell)) is not None:
            with contextlib.suppress(ValueError):  # the space forgives an error of rounding
                return [self._space.check_value(name, number)]
        return found


def _hyperopt_value(name: str, cell: str) -> str:
    """Hyperopt saves `[0.1]`, `[np.float64(0.1)]`, or `[]` for an inactive parameter."""
    value = re.sub(r"np\.\w+|[][()]", "", cell)
    if value.isdigit():
        raise Ambiguous(
            f"{name!r} is {value}, which in Hyperopt's trials is a position in a list; "
            "save the values that hyperopt.space_eval gives"
        )
    return value
