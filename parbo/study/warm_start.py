"""Earlier results, from another study's folder or from a CSV file, fitted to a space."""

from __future__ import annotations

import itertools
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from parbo import checks
from parbo.record import journal
from parbo.record.goals import Goals
from parbo.record.history import History
from parbo.record.results import not_finite, read_metrics
from parbo.record.trial import Trial
from parbo.space.parameters import Choice, Ordinal
from parbo.space.space import Params, Space
from parbo.space.values import stored
from parbo.study.spreadsheet import Ambiguous, Sheet, is_number, loosely, without_unit

logger = logging.getLogger("parbo")

Result = tuple[Params, dict[str, Any]]  # and the metrics
Rows = Iterator[tuple[str, Callable[[], Result]]]  # a place, and what reads it or says why not

_MOST_REASONS = 20
_PARAM = re.compile(r"params[._ ](.+)", re.IGNORECASE)
_METRIC = re.compile(r"(?:metrics|user.attrs)[._ ](.+)", re.IGNORECASE)
_UNFINISHED = re.compile("prun|fail|runn|wait|crash|kill|error|abandon|cancel", re.IGNORECASE)
_SUMMARY = re.compile(r"(grand |sub)?(total|sum|average|mean|median)s?:?", re.IGNORECASE)
_COUNTERS = ("", "#", "id", "index", "no", "nr", "number", "run", "trial", "seed")
_BOOLEANS = {True: ("yes", "y"), False: ("no", "n")}


class WarmStart:
    """Reads `source` at once, so that a mistake shows before a study is made."""

    def __init__(self, source: object, space: Space, goals: Goals) -> None:
        with checks.at("warm_start"):
            self._path = journal.check_path(source, "a study's folder or a CSV file")
        self._results: dict[str, Result] = {}  # by place
        self._left_out: list[str] = []
        with checks.at(f"warm_start {self._path}"):
            for place, read in self._rows(space, goals):
                try:
                    params, metrics = read()
                    params, metrics = space.check(params), read_metrics(metrics, goals.required)
                    if cause := not_finite(metrics, goals.required):
                        raise ValueError(cause)
                    self._results[place] = params, metrics
                except Ambiguous as error:
                    raise ValueError(f"{place}: {error}") from None
                except (TypeError, ValueError) as error:
                    self._left_out.append(f"{place}: {str(error).partition('; ')[0]}")
            if not self._results:
                reasons = "; ".join(self._left_out[:3]) or "it has no results"
                raise ValueError(f"nothing in it can be used ({reasons}); mend it or the space")

    def _rows(self, space: Space, goals: Goals) -> Rows:
        try:
            if self._path.is_dir():
                return _StudyReader(journal.read_history(self._path), space, goals).rows()
            return _SheetReader(self._path, space, goals).rows()
        except OSError as error:
            raise ValueError(
                f"cannot read it ({error.strerror}); mend the path or drop it"
            ) from None

    def new_to(self, history: History, is_valid: Callable[[Params], bool]) -> Iterator[Result]:
        """The results that a study lacks. Those that are left out are logged."""
        space = history.space
        done = [trial.params for trial in history.trials.values() if trial.state == "done"]
        known = Counter(map(space.key, filter(space.contains, done)))
        left_out, total = list(self._left_out), len(self._left_out) + len(self._results)
        for place, (params, metrics) in self._results.items():
            known[key := space.key(params)] -= 1
            if not is_valid(params):
                left_out.append(f"{place}: it breaks the rule valid")
            elif known[key] < 0:
                yield params, metrics
        if left_out:
            more = len(left_out) - _MOST_REASONS
            lines = left_out[:_MOST_REASONS] + [f"and {more} more"] * (more > 0)
            logger.warning(
                "warm_start %s: %d of %d are left out:\n  %s",
                *(self._path, len(left_out), total, "\n  ".join(lines)),
            )


def _hidden(name: str) -> ValueError:
    return ValueError(f"it depends on the parameter {name!r}, which the space must search or fix")


class _StudyReader:
    def __init__(self, old: History, space: Space, goals: Goals) -> None:
        self._old, self._space = old, space
        self._names = {name: name for name in goals.required}
        first = goals.required[0]
        has_first = any(first in trial.metrics for trial in old.trials.values())
        if len(goals) == len(old.goals) == 1 and not has_first and "value" in (first, old.goal):
            self._names[first] = old.goal
        for name, sign in goals.signs.items():
            # A metric with a name is the same either way; `value` may be a loss or a score.
            old_name = self._names[name]
            if "value" in (name, old_name) and old.goals.signs.get(old_name, sign) != sign:
                raise ValueError(
                    f"its goal was {old.definition.goals}, the opposite of this study's; "
                    "use the same goal, or export it and convert the values"
                )

    def rows(self) -> Rows:
        for trial in self._old.trials.values():
            yield f"trial {trial.id}", partial(self._read, trial)

    def _read(self, trial: Trial) -> Result:
        if trial.state != "done":
            raise ValueError(f"its state is {trial.state}")
        for name in self._old.space.searched:
            if name in trial.params and name not in self._space.entries:
                raise _hidden(name)
        params = {
            name: value for name, value in trial.params.items() if name in self._space.entries
        }
        for name, old_name in self._names.items():
            if old_name not in trial.metrics:
                raise ValueError(f"it has no metric {name!r}")
        return params, trial.metrics | {n: trial.metrics[was] for n, was in self._names.items()}


class _SheetReader:
    def __init__(self, path: Path, space: Space, goals: Goals) -> None:
        self._space = space
        names = {*map(_bare, [*space.entries, *goals.required])}
        self._sheet = sheet = Sheet(
            path, lambda cells: len(names & {_bare(_PARAM.sub(r"\1", cell)) for cell in cells})
        )
        sheet.check_quotes()
        self._free = dict(enumerate(sheet.header))  # the columns that have no meaning yet
        self._params = self._find_params()
        self._state = self._take("state", "status", "trial_status")
        self._metrics = self._find_required(goals)
        self._extras = self._prefixed(_METRIC)
        others = self._prefixed(_PARAM).items()
        self._hidden = {name: column for name, column in others if len({*self._column(column)}) > 1}
        listed = {n: p.values for n, p in space.searched.items() if isinstance(p, Choice | Ordinal)}
        listed |= {name: (value,) for name, value in space.fixed.items()}
        self._spellings = {name: _Spellings(values) for name, values in listed.items()}
        sheet.learn_decimal_mark([*self._params.values(), *self._metrics.values()])

    def _take(self, *titles: str) -> int | None:
        """The column with the first of these titles that there is."""
        for title, form in itertools.product(titles, (str, loosely, _bare)):
            wanted = title if form is str else loosely(title)
            same = [column for column, found in self._free.items() if form(found) == wanted]
            if len(same) > 1:
                raise ValueError(f"two columns are named like {title!r}; remove or rename one")
            if same:
                del self._free[same[0]]
                return same[0]
        return None

    def _missing(self, what: str, remedy: str) -> ValueError:
        if "\ufffd" in "".join(self._sheet.header):
            remedy = "save the file as CSV UTF-8"
        return ValueError(
            f"line {self._sheet.header_line}, the header {checks.show(self._sheet.header)}, "
            f"has no column for {what}; {remedy}"
        )

    def _find_params(self) -> dict[str, int]:
        space, columns = self._space, {}
        titles = [title for title in self._free.values() if title not in space.entries]
        prefix = next((title[:7] for title in titles if _PARAM.fullmatch(title)), "")
        for name in space.entries:
            if (column := self._take(prefix + name)) is not None:
                columns[name] = column
            elif name in space.searched and not space.searched[name].when:
                raise self._missing(f"the parameter {name!r}", "add one, or rename its column")
        return columns

    def _prefixed(self, pattern: re.Pattern[str]) -> dict[str, int]:
        return {m[1]: column for column, title in self._free.items() if (m := pattern.match(title))}

    def _column(self, column: int) -> list[str]:
        return [cells[column] if column < len(cells) else "" for _, cells in self._sheet.rows]

    def _find_required(self, goals: Goals) -> dict[str, int]:
        # In parbo's own export, `value` repeats a metric that has another name.
        is_named = any(title.startswith("metrics.") for title in self._free.values())
        columns = {}
        for index, name in enumerate(goals.required):
            titles = [f"metrics.{name}", name, f"values_{name}", f"value_{name}"]
            titles.append(f"user_attrs_{name}")
            if index < len(goals):
                titles.append(f"values_{index}" if len(goals) > 1 else "metrics.value")
                titles += ["value"] * (len(goals) == 1 and not is_named)
            column = self._take(*titles)
            columns[name] = self._only_result(name) if column is None else column
        return columns

    def _only_result(self, name: str) -> int:
        """A goal without a name is in the one column of numbers that is left, if there is one."""
        numeric = {
            title: column
            for column, title in self._free.items()
            if loosely(title) not in _COUNTERS
            and any(is_number(cell.rstrip("% ")) for cell in self._column(column))
        }
        if name != "value" or len(numeric) != 1:
            remedy = "name its column in goals, as in goals={'loss': 'min'}"
            raise self._missing(
                *(("the result", remedy) if name == "value" else (repr(name), "rename its column"))
            )
        title, column = numeric.popitem()
        logger.warning("warm_start: the column %r is taken for the result", title)
        return column

    def rows(self) -> Rows:
        for line, cells in self._sheet.rows:
            yield f"line {line}", partial(self._read, cells)

    def _read(self, cells: list[str]) -> Result:
        width = len(self._sheet.header)
        if any(cells[width:]):
            raise Ambiguous("it has more cells than the header; quote a cell that has a separator")
        cells = cells + [""] * (width - len(cells))
        if self._state is not None and _UNFINISHED.search(cells[self._state]):
            raise ValueError(f"its state is {checks.show(cells[self._state])}")
        if 0 in self._free and _SUMMARY.fullmatch(cells[0]):
            raise ValueError("it sums up other rows")
        for name, column in self._hidden.items():
            if cells[column]:
                raise _hidden(name)
        params: Params = {}
        fixed = [name for name in self._space.fixed if name in self._params]
        for name in (*fixed, *self._space.conditions.parents_first):
            if name in self._params and self._space.conditions.hold(name, params):
                params[name] = self._value(name, cells[self._params[name]])
        metrics = {name: self._metric(name, cells[c]) for name, c in self._metrics.items()}
        return params, {n: _plain(cells[c]) for n, c in self._extras.items() if cells[c]} | metrics

    def _metric(self, name: str, cell: str) -> float:
        is_flag = cell.lower() in ("true", "false")
        return float(cell.lower() == "true") if is_flag else self._number(name, cell)

    def _number(self, name: str, cell: str) -> float:
        number = self._sheet.number(cell)
        if number is None:
            what = f"{checks.show(cell)}, not a plain number" if cell else "empty"
            raise ValueError(f"{name!r} is {what}")
        return number

    def _value(self, name: str, cell: str) -> Any:
        if name not in self._spellings:
            return self._number(name, cell)
        fixed = self._space.fixed
        if name in fixed and (not cell or not _has_spelling(fixed[name])):
            return fixed[name]
        found = self._spellings[name].find(cell, self._sheet)
        if len(found) > 1:
            raise Ambiguous(f"{name!r} may be any of {checks.show(found)}; use the study's folder")
        if not found and "\ufffd" in cell:
            raise Ambiguous("it is not UTF-8 text; save the file as CSV UTF-8")
        if not found:
            raise ValueError(f"parameter {name!r}: {checks.show(cell)} is not in the space")
        return found[0]


class _Spellings:
    """The ways in which a cell may hold one of some values, the exact ones first."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._exact: Mapping[str, list[Any]] = defaultdict(list)
        self._loose: Mapping[str | float, list[Any]] = defaultdict(list)
        for value in values:
            form = stored(value)
            texts = {str(value), form["python"] if isinstance(form, dict) else str(form)}
            loose: set[str | float] = set(map(_folded, texts))
            if isinstance(form, int | float):
                loose |= {form, *(_BOOLEANS[form] if isinstance(form, bool) else ())}
            elif isinstance(form, str) and is_number(form):  # a spreadsheet makes 010 into 10
                loose.add(_plain(form))
            for text in texts:
                self._exact[text].append(value)
            for key in loose | ({""} if value is None else set()):
                self._loose[key].append(value)

    def find(self, cell: str, sheet: Sheet) -> list[Any]:
        # An export puts an apostrophe before text that a spreadsheet would take for a formula.
        found = self._exact.get(cell) or self._exact.get(cell.removeprefix("'"))
        found = found or self._loose.get(_folded(cell))
        if not found and (number := sheet.number(cell)) is not None:
            found = self._loose.get(number)
        return found or []


def _bare(title: str) -> str:
    return loosely(without_unit(title))


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _has_spelling(value: Any) -> bool:
    form = stored(value)
    return not (isinstance(form, dict) and "<" in form["python"])


def _plain(cell: str) -> float | str:
    try:
        return float(cell)
    except ValueError:
        return cell
