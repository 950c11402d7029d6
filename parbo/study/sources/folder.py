"""Another study's trials, as a source."""

from __future__ import annotations

from collections.abc import Iterator

from parbo.record.goals import Goals
from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.space.space import Space
from parbo.study.sources.source import UNNAMED, Match, Row, depends_on


class StudyFolder:
    """Matches the parameters and metrics of the `old` study to a space and its goals."""

    def __init__(self, old: History, space: Space, goals: Goals) -> None:
        self._old, self._space = old, space
        # Through today's nesting, which takes apart a dict that was one fixed value then.
        old_names = space.flat(old.space.nest(old.space.entries)) | old.space.entries
        self.params = [name for name in space.entries if name in old_names]
        self.other_params = [name for name in old.space.searched if name not in space.entries]
        self.metrics = _match_metrics(old, goals)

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
        params = self._space.flat(trial.params) | self._old.space.flat(trial.params)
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
            basis = "unnamed" if UNNAMED in (name, old_name) else "other"
            matches[name] = Match(old_name, basis, sign)  # type: ignore[arg-type]
    return matches
