"""Which column of a table holds what, by the titles that people and other tuners give them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from parbo.record.goals import Goals
from parbo.study.sources.source import UNNAMED, Basis, Match
from parbo.study.sources.spreadsheet import Sheet, is_number, loosely, without_unit

HYPEROPT = "misc.vals."

# What stands before a parameter's name. Of those that match the most names, the first is used.
_PARAM_PREFIXES = (
    *("params.", "params_", "params "),  # parbo and MLflow; Optuna
    *("param_", "param ", "param."),  # scikit-learn and scikit-optimize; Optuna's dashboard
    *("config/", "config."),  # Ray Tune; W&B
    *("hyperparameters.values.", "hyperparameters.", HYPEROPT),  # Keras Tuner; Hyperopt
    "",  # people, Ax, and what the pages of W&B and MLflow download
)
_METRIC_TITLES = (
    *("metrics.{}", "{}", "values_{}", "value_{}", "user_attrs_{}", "UserAttribute {}"),
    *("summary.{}", "result.{}"),
)
_OTHER_METRIC = re.compile(r"(?:metrics|user.attrs)[._ ](.+)", re.IGNORECASE)
_STATES = ("result.status", "state", "status", "trial_status")
_COUNTERS = (
    *("", "#", "id", "index", "no", "nr", "number", "run", "seed", "tid"),
    *("trial", "trialid", "trialindex", "unnamed0"),
)
_LOSSES = ("result.loss", "func_vals")  # of Hyperopt and scikit-optimize, which only minimize
_SIGNS = {"min": 1, "max": -1}
_DIRECTION = re.compile(r"[(\[](min|max)(?:imi[sz]e)?[)\]]$", re.IGNORECASE)


def bare(title: str) -> str:
    """The same for `Learning Rate (log)` and `learning_rate`."""
    return loosely(without_unit(title))


def without_prefix(title: str) -> str:
    prefix = next(prefix for prefix in _PARAM_PREFIXES if title.lower().startswith(prefix))
    return title[len(prefix) :]


class Columns:
    """The positions of the columns that matter, each under this study's name for it."""

    def __init__(self, sheet: Sheet, names: Collection[str], goals: Goals) -> None:
        self._sheet = sheet
        self._free = dict(enumerate(sheet.header))  # the columns that have no meaning yet
        self.prefix = max(_PARAM_PREFIXES, key=lambda prefix: self._count(prefix, names))
        titles = self._under(self.prefix)
        self.params = _pair(names, titles)
        taken = {*self.params.values()}
        # Without a prefix, nothing tells another parameter from a metric or a note.
        others = titles.keys() - taken if self.prefix else set()
        self.other_params = {titles[column]: column for column in sorted(others)}
        self._free = {c: title for c, title in self._free.items() if c not in taken | others}
        self.state = self._take(*_STATES)
        self.metrics: dict[str, int] = {}
        self.matches: dict[str, Match] = {}
        self._find_metrics(goals)
        self.other_metrics = {
            found[1]: column
            for column, title in self._free.items()
            if (found := _OTHER_METRIC.match(title))
        }

    def _under(self, prefix: str) -> dict[int, str]:
        """The titles that begin with the prefix, without it."""
        found = {c: title for c, title in self._free.items() if title.lower().startswith(prefix)}
        return {column: title[len(prefix) :] for column, title in found.items()}

    def _count(self, prefix: str, names: Iterable[str]) -> int:
        return len({*map(bare, self._under(prefix).values())} & {*map(bare, names)})

    def _take(self, *titles: str) -> int | None:
        """The column with the first of these titles that there is."""
        for title in titles:
            if found := _pair([title], self._free):
                del self._free[found[title]]
                return found[title]
        return None

    def _find_metrics(self, goals: Goals) -> None:
        """By name. If no goal has a column of its name, by where tuners put their results."""
        # In parbo's own export, `value` repeats a goal that has another name.
        names_metrics = any(title.startswith("metrics.") for title in self._free.values())
        is_value_named = names_metrics and "metrics.value" not in self._free.values()
        for name in goals.required:
            if name != UNNAMED or not is_value_named:
                self._note(name, "same", *(title.format(name) for title in _METRIC_TITLES))
            self._note(name, "unnamed", f"mean_test_{name}")
        if not self.metrics.keys().isdisjoint(goals.signs):
            return
        if len(goals) > 1:
            for index, name in enumerate(goals.signs):
                self._note(name, "unnamed", f"values_{index}", f"Objective {index}")
            return
        (goal,) = goals.signs
        basis: Basis = "unnamed" if goal == UNNAMED else "other"
        self._note(goal, basis if is_value_named else "unnamed", "metrics.value", "value")
        self._note(goal, "unnamed", "mean_test_score", *_LOSSES)
        self._note(goal, basis, *self._only_result())

    def _note(self, name: str, basis: Basis, *titles: str) -> None:
        """Take the first of these columns for a metric, unless that has one already."""
        if name not in self.metrics and (column := self._take(*titles)) is not None:
            title = self._sheet.header[column]
            self.metrics[name] = column
            self.matches[name] = Match(title, basis, self._sign_of(title))

    def _sign_of(self, title: str) -> int | None:
        """The direction of a column, where the table tells it."""
        if stated := _DIRECTION.search(title):
            return _SIGNS[stated[1].lower()]
        # scikit-learn turns every score so that higher is better.
        if title.startswith("mean_test_"):
            return -1
        if title in _LOSSES:
            return 1
        sheet = self._sheet
        if title in ("value", "metrics.value") and "direction" in sheet.header and sheet.rows:
            return _SIGNS.get(sheet.column(sheet.header.index("direction"))[0])  # parbo's export
        return None

    def _only_result(self) -> list[str]:
        """The title that can only be the result, if there is one."""
        left = self._free.values()
        numeric = [
            title
            for column, title in self._free.items()
            if loosely(title) not in _COUNTERS
            and any(is_number(cell.rstrip("% ")) for cell in self._sheet.column(column))
        ]
        for titles in (
            [title for title in left if _DIRECTION.search(title)],
            [title for title in left if title.startswith("value_")],
            [title for title in numeric if title.startswith("metrics.")],
            numeric,
        ):
            if len(titles) == 1:
                return titles
        return []


def _pair(names: Collection[str], titles: Mapping[int, str]) -> dict[str, int]:
    """Each name's column. Exact titles go first, so that `C` does not lose its column to `c`."""
    columns: dict[str, int] = {}
    for form in (str, loosely, bare):
        by_form: dict[str, list[int]] = {}
        for column in titles.keys() - columns.values():
            by_form.setdefault(form(titles[column]), []).append(column)
        for name in names:
            wanted = name if form is str else loosely(name)
            if name not in columns and (same := by_form.pop(wanted, None)):
                if len(same) > 1:
                    raise ValueError(f"two columns are named like {name!r}; remove or rename one")
                columns[name] = same[0]
    return columns
