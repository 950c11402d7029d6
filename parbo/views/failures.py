"""Failed trials, grouped by their cause."""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass

from parbo.record.cause import Cause
from parbo.record.history import History


@dataclass(frozen=True)
class Failures:
    """The trials that failed with one cause."""

    group: tuple[str, ...]
    place: str
    messages: dict[str, list[int]]  # the ids of the trials that had each, the commonest first

    @property
    def trials(self) -> list[int]:
        return sorted(itertools.chain(*self.messages.values()))

    @property
    def heading(self) -> str:
        """The words that all the messages have, so that none is listed under another's details."""
        commonest, *others = (message.split() for message in self.messages)
        shared = set(commonest).intersection(*others)
        runs = itertools.groupby(commonest, shared.__contains__)
        heading = " ".join(" ".join(words) if is_shared else "…" for is_shared, words in runs)
        return f"{heading} …" if others and "…" not in heading else heading


def failures(history: History) -> list[Failures]:
    """The commonest cause first."""
    by_cause: dict[Cause, list[int]] = defaultdict(list)
    for trial in history.trials.values():
        if trial.state == "failed" and trial.cause is not None:
            by_cause[trial.cause].append(trial.id)
    groups: dict[tuple[str, ...], Failures] = {}
    for cause, ids in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        group = cause.group
        messages = groups.setdefault(group, Failures(group, cause.place, {})).messages
        messages.setdefault(cause.summary, []).extend(ids)
    return sorted(groups.values(), key=lambda found: -len(found.trials))
