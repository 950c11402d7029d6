"""`warm_start`: results of the same objective, which become trials of this study."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from parbo import checks
from parbo.record.goals import Goals
from parbo.record.history import History
from parbo.record.results import not_finite, read_metrics
from parbo.record.trial import Trial
from parbo.space.space import Params, Space
from parbo.study.sources.reading import read_source, source_path
from parbo.study.sources.source import UNNAMED, Row, Source

logger = logging.getLogger("parbo")

Result = tuple[Params, dict[str, Any]]  # and the metrics
Change = tuple[int | None, Result | None]
_ByPoint = dict[tuple[Any, ...], list[Trial]]

_MOST_REASONS = 20  # a screenful


class WarmStart:
    """Reads `source` at once, so that a mistake shows before a study is made."""

    def __init__(self, source: object, space: Space, goals: Goals) -> None:
        with checks.at("warm_start"):
            self._path = source_path(source)
        self.name = str(self._path)  # what the journal knows the source by
        self._space, self._goals = space, goals
        self._results: dict[str, Result] = {}  # by place
        self._left_out: list[str] = []
        with checks.at(f"warm_start {self._path}"):
            self._read(read_source(self._path, space, goals))

    def _read(self, source: Source) -> None:
        self._check_params(source)
        self._check_metrics(source)
        self._is_given = [name in source.params for name in self._space.searched]
        for row in source.rows(with_other_metrics=True):
            try:
                self._results[row.place] = self._result(row)
            except (TypeError, ValueError) as error:
                self._left_out.append(f"{row.place}: {error}")
        if not self._results:
            reasons = ". ".join(self._left_out[:3]) or "it has no results"
            raise ValueError(
                f"nothing in it can be used ({reasons}); mend it or the space, or use learn_from"
            )

    def _check_params(self, source: Source) -> None:
        space = self._space
        missing = [name for name in space.searched if name not in source.params]
        for name in missing:
            may_be_missing = name in space.defaults or space.searched[name].when
            if not may_be_missing or len(missing) == len(space.searched):
                raise ValueError(source.lacks_param(name))
        # A misspelt title looks just like a missing one, so the user must hear of it.
        if defaults := {name: space.defaults[name] for name in missing if name in space.defaults}:
            logger.warning("warm_start: the trials that it adds take these defaults: %s", defaults)

    def _check_metrics(self, source: Source) -> None:
        for name in self._goals.required:
            match = source.metrics.get(name)
            if match is None or match.basis == "other":
                raise ValueError(source.lacks_metric(name))
            # A metric with a name is the same either way. Any other may be a loss or a score.
            is_named = match.basis == "same" and name != UNNAMED
            sign = self._goals.signs.get(name)
            if not is_named and sign is not None and match.sign == -sign:
                raise ValueError(
                    f"its goal was to {'minimize' if match.sign == 1 else 'maximize'} "
                    f"{match.title!r}, the opposite of this study's; "
                    "use the same goal, or learn_from"
                )
            if match.basis == "unnamed" and not match.title.startswith(UNNAMED):
                logger.warning("warm_start: %r is taken for the result", match.title)

    def _result(self, row: Row) -> Result:
        if row.flaws:
            raise ValueError(row.flaws[0])
        params = self._space.check(self._space.complete(row.params))
        metrics = read_metrics(row.metrics, self._goals.required)
        if cause := not_finite(metrics, self._goals.required):
            raise ValueError(cause)
        return params, metrics

    def changes_to(self, history: History, is_valid: Callable[[Params], bool]) -> list[Change]:
        """What brings a study in line with the source. The rows that are left out are logged.

        `(None, result)` adds a trial, `(id, result)` corrects one, and `(id, None)` removes one.
        """
        own, others = self._trials_by_point(history)
        unmatched = {
            place: result
            for place, result in self._results.items()
            if not _take_equal(own[self._point(result[0])], result[1])
        }
        changes: list[Change] = []
        left_out = list(self._left_out)
        for place, result in unmatched.items():
            if same_point := own[self._point(result[0])]:
                trial = same_point.pop(0)
                changes.append((trial.id, (dict(trial.params), result[1])))
            elif same_point := others[self._space.key(result[0])]:
                same_point.pop()  # the study has it from elsewhere, or ran it itself
            elif is_valid(result[0]):
                changes.append((None, result))
            else:
                left_out.append(f"{place}: it breaks the rule valid")
        # A trial that format 1 imported has no source, so it may be from another file.
        gone = [t.id for trials in own.values() for t in trials if history.sources[t.id]]
        self._log(left_out, sum(id is not None for id, _ in changes), len(gone))
        return [*((trial_id, None) for trial_id in gone), *changes]

    def _point(self, params: Params) -> tuple[Any, ...]:
        """Like `Space.key`, without the values that came from defaults, which may change."""
        keys = zip(self._space.key(params), self._is_given, strict=True)
        return tuple(key for key, is_given in keys if is_given)

    def _trials_by_point(self, history: History) -> tuple[_ByPoint, _ByPoint]:
        """The results in today's space: those that came from this source, and then the others."""
        own: _ByPoint = defaultdict(list)
        others: _ByPoint = defaultdict(list)
        names = set(filter(self._was_called, set(history.sources.values())))
        for trial in history.trials.values():
            if trial.state != "done" or history.is_outside_space(trial.id):
                continue
            if history.sources.get(trial.id) in names:
                own[self._point(trial.params)].append(trial)
            else:
                others[self._space.key(trial.params)].append(trial)
        return own, others

    def _was_called(self, name: str) -> bool:
        """Whether this may be the source that a journal knows by `name`, perhaps moved since."""
        has_moved = Path(name).name == self._path.name and not Path(name).exists()
        return name in ("", self.name) or has_moved

    def _log(self, left_out: list[str], corrected: int, removed: int) -> None:
        if corrected or removed:
            logger.warning(
                "warm_start %s has changed: %d of its trials are corrected, and %d removed",
                *(self._path, corrected, removed),
            )
        if left_out:
            lines = left_out[:_MOST_REASONS]
            if len(left_out) > _MOST_REASONS:
                lines.append(f"and {len(left_out) - _MOST_REASONS} more")
            total = len(self._left_out) + len(self._results)
            logger.warning(
                "warm_start %s: %d of %d are left out:\n  %s",
                *(self._path, len(left_out), total, "\n  ".join(lines)),
            )


def _take_equal(trials: list[Trial], metrics: dict[str, Any]) -> bool:
    """Remove a trial that has these very metrics from the list, and say whether there was one."""
    for position, trial in enumerate(trials):
        if trial.metrics == metrics:
            del trials[position]
            return True
    return False
