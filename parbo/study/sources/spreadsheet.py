"""A CSV file as spreadsheets and people save it: its header, its rows and its numbers."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from parbo import checks

MOST_BYTES = 256 * 2**20

_MOST_TITLE_ROWS = 100  # above the header
_NUMBERS = {  # by decimal mark; the other mark, a space or an apostrophe may group thousands
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{other} '\u2019]\d\d\d)+)"
        rf"([{mark}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}
# Most numbers have a point that cannot be grouping thousands. Knowing them at once saves time.
_PLAIN_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})(e[-+]?\d+)?", re.ASCII)


class Ambiguous(ValueError):
    """A cell that can be read in two ways."""


def loosely(name: str) -> str:
    """The same for `Learning Rate` and `learning_rate`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def without_unit(title: str) -> str:
    return re.sub(r"[(\[][^()\[\]]*[)\]]$", "", title)


class Sheet:
    """A header, and rows as wide as it, each with its line. Every cell is text."""

    def __init__(self, path: Path, likeness: Callable[[list[str]], int]) -> None:
        """The header is the first of the rows with the highest `likeness`."""
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"the limit is {MOST_BYTES >> 20} MB; keep only the columns needed")
        # A byte that is no UTF-8 does no harm in a title or a note.
        self._text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in self._text[:1000]:
            raise ValueError("it is not UTF-8 text; save it as CSV UTF-8")
        with _cells_of_any_size():
            self._delimiter, self.header_line, self.header = self._find_header(likeness)
            self.rows = [row for row in self._read(self._delimiter) if row[0] > self.header_line]
        self._check_rows()
        self.numeric_columns: Sequence[int] = ()  # where to look for the decimal mark

    def _find_header(self, likeness: Callable[[list[str]], int]) -> tuple[str, int, list[str]]:
        candidates = [
            (delimiter, line, cells)
            for delimiter in ",;\t|"
            for line, cells in itertools.islice(self._read(delimiter), _MOST_TITLE_ROWS)
        ]
        if not candidates:
            raise ValueError("it is empty; give a header, and a row for each result")
        return max(candidates, key=lambda candidate: likeness(candidate[2]))

    def _read(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty, each with its first line."""
        reader = csv.reader(io.StringIO(self._text), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1

    def _check_rows(self) -> None:
        """Refuse rows whose cells may have slipped, and give the others the header's width."""
        width, has_odd_quote = len(self.header), self._text.count('"') % 2
        for line, cells in self.rows:
            if has_odd_quote and any("\n" in cell for cell in cells):  # it swallows later rows
                raise ValueError(f"line {line} opens a quote that is not closed; remove it")
            if any(cells[width:]):
                raise ValueError(
                    f"line {line}: it has more cells than the header; "
                    "quote a cell that has a separator"
                )
            cells[width:] = [""] * (width - len(cells))

    def column(self, position: int) -> list[str]:
        return [cells[position] for _, cells in self.rows]

    def fill(self, title: str, values: Sequence[str]) -> None:
        """Put the values in the empty cells of a column, which is added if there is none."""
        if title not in self.header:
            self.header.append(title)
            for _, cells in self.rows:
                cells.append("")
        position = self.header.index(title)
        for (_, cells), value in zip(self.rows, values, strict=True):
            cells[position] = cells[position] or value

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks of the cells that allow one reading only, such as 0,5."""
        cells = {cell for position in self.numeric_columns for cell in self.column(position)}
        return {mark for found in map(_readings, cells) if len(found) == 1 for mark in found}

    def number(self, cell: str) -> float | None:
        """The cell's number, if it holds one."""
        readings = _readings(cell)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), None)
        if len(self._marks) == 1:
            return readings[next(iter(self._marks))]
        if not self._marks and self._delimiter == "," and "." in cell:
            return readings["."]
        low, high = sorted(readings.values(), key=abs)
        raise Ambiguous(
            f"{checks.show(cell)} may be {low:g} or {high:g}; write {cell}0 or {high:.0f}"
        )


@contextlib.contextmanager
def _cells_of_any_size() -> Iterator[None]:
    """A metric may be a long array, and `csv` has one limit for the whole process."""
    usual = csv.field_size_limit(MOST_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def _readings(cell: str) -> dict[str, float]:
    """The cell's number under each decimal mark that it allows."""
    if _PLAIN_DECIMAL.fullmatch(cell):
        return {".": float(cell)}
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").lstrip("'")
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
