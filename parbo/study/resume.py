"""Reconciles a stored study with the definition that it is opened with."""

from __future__ import annotations

from parbo import checks
from parbo.record.history import History
from parbo.record.trial import Definition, Drop, Event, Record
from parbo.space.space import Params, Space
from parbo.usercode.fingerprint import same_version


def reconcile(history: History, new: Definition, allow_changes: bool, now: float) -> list[Event]:
    """The events that bring `history`, replayed under the new space, to `new`; or a refusal."""
    old, space = history.definition, history.space
    if repr(old) == repr(new):  # as text, because Python finds 1, 1.0 and True equal
        return []
    changes = _changes(old, new)
    if history.counts["done"]:
        _refuse_conflicts(history, new)
        if changes and history.results and not allow_changes:
            raise ValueError(
                f"{changes[0]} since its {history.results} results, and old and new results "
                "would mix; use another path, or set allow_changes to keep them"
            )
    events: list[Event] = []
    for trial in history.trials.values():
        if trial.state in ("done", "pruned"):
            continue
        if not space.contains(trial.params):
            if trial.state != "failed" or changes or not history.counts["done"]:
                events.append(Drop(trial.id))
        elif trial.state == "failed" and changes:
            events.append(Record(trial.id, "waiting", space.store(trial.params), now))
    return [*events, new]  # last, so that a resume cut short here is done again


def _fixed(definition: Definition) -> dict[str, str]:
    return {
        name: repr(table["fixed"]) for name, table in definition.space.items() if "fixed" in table
    }


def _changes(old: Definition, new: Definition) -> list[str]:
    """The differences that alter what a result means."""
    was, now = _fixed(old), _fixed(new)
    changes = [
        f"the fixed value {name!r} has changed (from "
        f"{was.get(name, 'searched' if name in old.space else 'absent')[:60]} to "
        f"{now.get(name, 'absent')[:60]})"
        for name in was | now
        # Old results stay true when a fixed parameter becomes a searched one.
        if was.get(name) != now.get(name) and (name in now or name not in new.space)
    ]
    if old.objective is not None and not same_version(old.objective, new.objective):
        changes.append("the objective's code has changed, or a value that it holds,")
    return changes


def _refuse_conflicts(history: History, new: Definition) -> None:
    old, space, remedy = history.definition, history.space, "restore it, or use another path"
    done = [trial for trial in history.trials.values() if trial.state == "done"]
    if old.goals != new.goals:
        raise ValueError(f"its goal was {old.goals} and is now {new.goals}; {remedy}")
    gone = [name for name in old.space if name not in new.space and name not in _fixed(old)]
    added = [name for name in new.space if name not in old.space and name not in _fixed(new)]
    # A choice may come or go with parameters of its own, if no result that stays depends on them.
    gone = [
        name
        for name in gone
        if "when" not in old.space[name]
        or any(name in trial.params and space.contains(trial.params) for trial in done)
    ]
    added = [name for name in added if any(_needs(space, name, trial.params) for trial in done)]
    for name in new.constraints:
        if not all(isinstance(trial.metrics.get(name), int | float) for trial in done):
            raise ValueError(
                f"its results lack the metric {name!r} of a new constraint; "
                "remove the constraint, or use another path"
            )
    differences = [f"parameter {checks.show(name)} is gone" for name in gone[:5]]
    differences += [f"parameter {checks.show(name)} is new" for name in added[:5]]
    if differences:
        raise ValueError(f"{' and '.join(differences)}, so its results no longer apply; {remedy}")


def _needs(space: Space, name: str, params: Params) -> bool:
    try:
        return space.conditions.hold(name, params)
    except ValueError:  # a parent's value has left the space
        return False
