"""Another study's trials, as a source."""

from __future__ import annotations

from collections.abc import Iterator

from parbo.record.goals import Goals
from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.space.regrouping import Rejoined, taken_apart
from parbo.space.space import Params, Space
from parbo.space.values import restored, stored
from parbo.study.sources.source import UNNAMED, Basis, Match, Row, depends_on


class StudyFolder:
    """Matches the parameters and metrics of the `old` study to a space and its goals."""

    def __init__(self, old: History, space: Space, goals: Goals) -> None:
        self._old, self._space = old, space
        self._tables, self._rejoined = space.describe(), Rejoined(old.definition.space, space)
        old_names = self._flat(dict.fromkeys(old.space.entries) | old.space.fixed)
        self.params = [name for name in space.entries if name in old_names]
        self.other_params = [
            name for name in old.space.searched if name in old_names and name not in space.entries
        ]
        self.metrics = _match_metrics(old, goals)

    def _flat(self, params: Params) -> Params:
        """By today's dotted names. A dict may have been one fixed value then, or be one now."""
        flat = self._old.space.flat(params)
        if names := flat.keys() & self._space.nesting.groups:
            whole = {name: {"fixed": stored(flat.pop(name))} for name in names}
            members = taken_apart(whole, self._tables).items()
            flat |= {name: restored(table["fixed"]) for name, table in members}
        return self._space.flat(self._rejoined.join(flat))

    def lacks_param(self, name: str) -> str:
        return f"it has no parameter {name!r}; give that a default, or use learn_from"

    def lacks_metric(self, name: str) -> str:
        goals = self._old.definition.goals
        return f"it has no metric {name!r}, and its goals are {goals}; name one of those in goals"

    def rows(self, *, with_other_metrics: bool) -> Iterator[Row]:
        for trial in self._old.trials.values():
            yield self._row(trial, with_other_metrics)

    def _row(self, trial: Trial, with_other_metrics: bool) -> Row:
        row = Row(f"trial {trial.id}", trial.state)
        params = self._flat(trial.params)
        row.params = {name: params[name] for name in self.params if name in params}
        if trial.state != "done":
            row.flaws.append(f"its state is {trial.state}")
        row.flaws += [depends_on(name) for name in self.other_params if name in params]
        if with_other_metrics:
            row.metrics |= trial.metrics
        for name, match in self.metrics.items():
            if match.title in trial.metrics:
                row.metrics[name] = trial.metrics[match.title]
            else:
                row.flaws.append(f"it has no metric {name!r}")
        return row


def _match_metrics(old: History, goals: Goals) -> dict[str, Match]:
    """By name. If no goal has a namesake, the two studies' goals pair off in their order."""
    signs = old.goals.signs
    recorded = {*signs, *(name for trial in old.trials.values() for name in trial.metrics)}
    if UNNAMED in goals.signs and UNNAMED not in signs:
        recorded.discard(UNNAMED)  # a mere metric of that name is not the old study's goal
    names = [name for name in goals.required if name in recorded]
    matches = {name: Match(name, "same", signs.get(name)) for name in names}
    if matches.keys().isdisjoint(goals.signs) and len(signs) in (1, len(goals)):
        for name, (old_name, sign) in zip(goals.signs, signs.items(), strict=False):
            basis: Basis = "unnamed" if UNNAMED in (name, old_name) else "other"
            matches[name] = Match(old_name, basis, sign)
    return matches
