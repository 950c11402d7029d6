"""Reconciles a stored study with the definition that it is opened with."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from parbo import checks
from parbo.record.events import Definition, Drop, Event, Note, Record
from parbo.record.history import History
from parbo.space.regrouping import taken_apart
from parbo.space.space import Space
from parbo.study import format_1
from parbo.usercode import version

logger = logging.getLogger("parbo")

_MOST_NAMED = 5  # differences in one message


def with_stored_values(
    old: Definition, new: Definition, space: Space, events: Sequence[Event]
) -> Definition:
    """`new`, with what a replay needs to read the old trials in its space."""
    return replace(
        new,
        generation=old.generation,
        assumed=_assumed(old, space, events),
        renamed=old.renamed or format_1.renamed_objects(old, new),
        has_old_digest=format_1.keeps_old_digest(old, new),
        has_old_forms=format_1.keeps_old_forms(old, new),
    )


def _assumed(old: Definition, space: Space, events: Sequence[Event]) -> dict[str, Any]:
    """The value of each added parameter in the trials before it.

    That is its default. Once a trial has a result with the parameter, the value stays.
    """
    spaces = [event.space for event in events if isinstance(event, Definition)]
    added = {n: v for n, v in space.defaults.items() if any(n not in tables for tables in spaces)}
    settled = {
        name: form
        for name, form in old.assumed.items()
        if any(isinstance(e, Record) and e.state == "done" and name in e.params for e in events)
    }
    return dict(sorted((space.store(added) | settled).items()))


def reconcile(
    history: History, new: Definition, allow_changes: bool, is_requeue: bool
) -> list[Event]:
    """The events that bring `history`, replayed in the new space, to `new`; or a refusal.

    `is_requeue` says that a scheduler has started the same job again. Nobody is there to decide
    then, so a change is recorded and the job goes on.
    """
    old, now = history.definition, time.time()
    if repr(old) == repr(new):  # as text, because Python finds 1, 1.0 and True equal
        return _unfinished_trials(history, False, now)
    if history.counts["done"] or history.counts["pruned"]:
        _refuse_conflicts(history, new)
    changes = _fixed_changes(old, new) + _objective_changes(old, new)
    if changes and history.results and not (allow_changes or is_requeue):
        raise ValueError(_refusal(history, new, changes))
    is_unchecked = format_1.is_unchecked(old, new)
    if is_unchecked:
        logger.warning(
            "this study was stored by parbo 0.1, whose digest of the objective cannot be compared "
            "with today's; the objective is accepted this once, and checked from now on"
        )
    events: list[Event] = []
    # Without results, an objective that cannot be compared has probably been mended.
    if changes or (is_unchecked and not history.results):
        new = replace(new, generation=old.generation + 1)
        if changes and history.results:
            events.append(new_version_note(new, changes, now))
    is_new_version = new.generation != old.generation
    return [*events, new, *_unfinished_trials(history, is_new_version, now)]


def new_version_note(new: Definition, changes: list[str], now: float) -> Note:
    """Say in the log, and in a note for `parbo status`, that the objective has changed."""
    text = f"{_listed(changes)}; earlier results are kept, and marked as from an earlier version"
    logger.warning("a new version of the objective: %s", text)
    return Note(now, "version", str(new.generation + 1), "changed", text)


def _unfinished_trials(history: History, is_new_version: bool, now: float) -> list[Event]:
    """Drop what the space can no longer run, and give failures a chance under a new version."""
    space = history.space
    events: list[Event] = []
    for trial in map(history.attempt, history.trials):
        if trial.state in ("done", "pruned") or trial.id in history.asked_by_hand:
            continue
        is_outdated = is_new_version or history.is_outdated(trial.id)
        if not space.contains(trial.params):
            if trial.state != "failed" or is_outdated or not history.counts["done"]:
                events.append(Drop(trial.id))
        elif trial.state == "failed" and is_outdated:
            events.append(Record(trial.id, "waiting", space.store(trial.params), now))
    return events


def _comparable(definition: Definition, other: Definition) -> Definition:
    return replace(definition, space=taken_apart(definition.space, other.space))


def _fixed_changes(old: Definition, new: Definition) -> list[str]:
    old, new = _comparable(old, new), _comparable(new, old)
    was, now = format_1.fixed_forms(old, new.renamed), format_1.fixed_forms(new, {})
    return [
        f"the fixed value {name!r} has changed (from "
        f"{was.get(name, 'searched' if name in old.space else 'absent')[:60]} to "
        f"{now.get(name, 'absent')[:60]})"
        for name in was | now
        # Old results stay true when a fixed parameter becomes a searched one.
        if was.get(name) != now.get(name) and (name in now or name not in new.space)
    ]


def _objective_changes(old: Definition, new: Definition) -> list[str]:
    if (old.objective is None and old.version is None) or format_1.is_unchecked(old, new):
        return []
    if old.version is not None and new.version is not None:
        was, now = old.version, new.version
        names = version.changes(was.parts, was.options, now.parts, now.options)
        return [f"{name} has changed" for name in names]
    if old.objective == new.objective:
        return []
    return [f"objective_version has changed (from {old.objective!r} to {new.objective!r})"]


def _listed(changes: list[str]) -> str:
    more = len(changes) - _MOST_NAMED
    return ", ".join(changes[:_MOST_NAMED]) + (f", and {more} more" if more > 0 else "")


def _refusal(history: History, new: Definition, changes: list[str]) -> str:
    results = checks.counted(history.results, "result")
    refusal = (
        f"since its {results}, {_listed(changes)}, so old and new results would "
        "mix. If the change is harmless, set allow_changes to keep them. If it is not, use a new "
        "path, with this one as learn_from"
    )
    if new.version is None:
        return refusal
    return (
        f"{refusal}. If a value differs at every start, as a timestamp does, name the version "
        "yourself with objective_version, and add allow_changes this once"
    )


def _refuse_conflicts(history: History, new: Definition) -> None:
    """Refuse the changes after which the stored results answer another question."""
    old, space = history.definition, history.space
    done = [trial for trial in history.trials.values() if trial.state == "done"]
    remedy = "or use a new path, with this one as learn_from"
    if old.goals != new.goals:
        raise ValueError(f"its goal was {old.goals} and is now {new.goals}; restore it, {remedy}")
    for name in new.constraints:
        if not all(isinstance(trial.metrics.get(name), int | float) for trial in done):
            raise ValueError(
                f"its results lack the metric {name!r} of a new constraint; remove that, {remedy}"
            )
    old, new = _comparable(old, new), _comparable(new, old)
    if old.space.keys() == new.space.keys():
        return
    results = [
        space.flat(t.params) for t in history.trials.values() if t.state in ("done", "pruned")
    ]
    # A choice may come or go with parameters of its own, if no result that stays depends on them.
    gone = [
        name
        for name, table in old.space.items()
        if name not in new.space and "fixed" not in table
        if any(name in p and ("when" not in table or space.contains(p)) for p in results)
    ]
    added = [
        name
        for name in space.searched
        if name not in old.space and any(_lacks(space, name, params) for params in results)
    ]
    differences = [f"parameter {checks.show(name)} is gone" for name in gone[:_MOST_NAMED]]
    differences += [f"parameter {checks.show(name)} is new" for name in added[:_MOST_NAMED]]
    remedies = ["fix a parameter at a value in place of removing it"] if gone else []
    remedies += ["give a new parameter the default that the results were run with"] if added else []
    if differences:
        raise ValueError(
            f"{' and '.join(differences)}, so its results no longer apply; "
            f"{', '.join(remedies)}, {remedy}"
        )


def _lacks(space: Space, name: str, params: dict[str, object]) -> bool:
    try:
        return name not in params and space.conditions.hold(name, params)
    except ValueError:  # a parent's value has left the space
        return False
