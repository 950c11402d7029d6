"""A CSV file as spreadsheets and people save it: its header, its rows and its numbers."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from parbo import checks

MOST_BYTES = 256 * 2**20

_MOST_TITLE_ROWS = 100
_NUMBERS = {  # by decimal mark; the other mark, a space or an apostrophe may group thousands
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d?\d?([{other} '\u2019]\d\d\d)+)"
        rf"([{mark}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}


class Ambiguous(ValueError):
    """A cell that can be read in two ways."""


def loosely(name: str) -> str:
    """The same for `Learning Rate` and `learning_rate`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def without_unit(title: str) -> str:
    return re.sub(r"[(\[][^()\[\]]*[)\]]$", "", title)


class Sheet:
    def __init__(self, path: Path, likeness: Callable[[list[str]], int]) -> None:
        """The header is the first of the rows with the highest `likeness`."""
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"the limit is {MOST_BYTES >> 20} MB; keep only the columns needed")
        # A byte that is no UTF-8 does no harm in a title or a note.
        self._text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in self._text[:1000]:
            raise ValueError("it is not UTF-8 text; save it as CSV UTF-8")
        candidates = [
            (delimiter, line, cells)
            for delimiter in ",;\t|"
            for line, cells in itertools.islice(self._read(delimiter), _MOST_TITLE_ROWS)
        ]
        if not candidates:
            raise ValueError("it is empty; give a header, and a row for each result")
        self._delimiter, self.header_line, self.header = max(
            candidates, key=lambda candidate: likeness(candidate[2])
        )
        self.rows = [row for row in self._read(self._delimiter) if row[0] > self.header_line]
        self._marks: set[str] = set()

    def _read(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty, each with its first line."""
        reader = csv.reader(io.StringIO(self._text), delimiter=delimiter, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"line {line}: {error}; close its quote, or shorten it") from None

    def check_quotes(self) -> None:
        """A quote that is never closed would swallow the rows after it."""
        for line, cells in self.rows:
            if any("\n" in cell for cell in cells) and self._text.count('"') % 2:
                raise ValueError(f"line {line} opens a quote that is not closed; remove it")

    def learn_decimal_mark(self, columns: Iterable[int]) -> None:
        """From the cells that allow one reading only, such as 0,5."""
        for column in columns:
            for cell in {cells[column] for _, cells in self.rows if column < len(cells)}:
                if len(readings := _readings(cell)) == 1:
                    self._marks.update(readings)

    def number(self, cell: str) -> float | None:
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


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def _readings(cell: str) -> dict[str, float]:
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").lstrip("'")
    return {
        mark: float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }
