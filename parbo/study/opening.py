"""Opening a study: its options become a definition, and what is stored is brought up to that."""

from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from parbo import checks
from parbo.options import RunOptions, StudyOptions, declared
from parbo.record import journal
from parbo.record.events import FORMAT, Definition, Earlier, Event, RuleBreakers, Version
from parbo.record.goals import Goals, check_goals
from parbo.record.history import History
from parbo.search.samplers import check_combination, make_sampler
from parbo.search.state import Sampler
from parbo.space.space import Params, Space
from parbo.study import format_1, resume
from parbo.study.earlier import read_earlier
from parbo.study.recorder import Recorder
from parbo.study.warm_start import WarmStart

MOST_EARLIER = 100


class Origin(NamedTuple):
    """What a run knows of itself: its objective's digests, and the job that it is part of."""

    version: Version | None = None
    job: str | None = None
    job_start: str | None = None


UNKNOWN = Origin()


def sampler_for(space: Space, options: StudyOptions) -> Sampler:
    return make_sampler(
        options.sampler,
        space,
        initial_trials=options.initial_trials,
        grid_points=options.grid_points,
        acquisition=options.acquisition,
        batch_method=options.batch_method,
        kernel=options.kernel,
    )


def define(
    space: Space, options: StudyOptions, version: Version | None, old: Definition | None
) -> Definition:
    """What the options ask for. Where they are silent, the `old` definition stands."""
    old = old or Definition(FORMAT, {}, {"value": "min"}, secrets.randbits(32))
    given: dict[str, Any] = {"format": FORMAT, "space": space.describe()}
    if options.goals is not UNSET:
        given["goals"] = check_goals(options.goals)
    if options.seed is not None:
        given["seed"] = options.seed
    if options.constraints is not UNSET:
        given["constraints"] = options.constraints or {}
    if options.max_step is not UNSET:
        given["max_step"] = options.max_step
    if options.valid is not UNSET:
        given["has_rule"] = options.valid is not None
    if options.learn_from is not UNSET:
        given["learn_from"] = _sources(options.learn_from or [])
    if options.objective_version is not None:
        given |= {"objective": options.objective_version, "version": None}
    elif version is not None:
        given |= {"objective": None, "version": version}
    if (search := _search_options(options)) or isinstance(options, RunOptions):
        given["search"] = search
    return replace(old, **given)


def _sources(paths: Any) -> list[str]:
    sources = list(dict.fromkeys(str(journal.check_path(path)) for path in paths))
    if len(sources) > MOST_EARLIER:
        raise ValueError(f"learn_from: the limit is {MOST_EARLIER}, got {len(sources)}; drop some")
    return sources


def _search_options(options: StudyOptions) -> dict[str, Any]:
    """Those that differ from their defaults, as data. None stands for code."""
    stored, defaults = {}, StudyOptions()
    for name, option in declared(StudyOptions).items():
        if option.shapes_search and (value := getattr(options, name)) != getattr(defaults, name):
            if name in ("acquisition", "batch_method") and dataclasses.is_dataclass(value):
                value = vars(value)
            value = value.item() if hasattr(value, "item") else value  # a NumPy number
            stored[name] = value if isinstance(value, str | int | float | dict) else None
    return stored


def open_study(
    space: Space, options: StudyOptions, sampler: Sampler, origin: Origin, folder: Path | None
) -> tuple[Recorder, WarmStart | None]:
    """Claim the folder, if there is one, and record what the options change."""
    plan = partial(_plan, space, options, sampler, origin, folder)
    writer = None if folder is None else journal.Journal(folder)
    # A new study is checked before its folder is made.
    is_new = folder is None or not (folder / journal.NAME).exists()
    planned = plan(journal.Contents()) if is_new else None
    try:
        stored = writer.open() if writer else journal.Contents()
        history, events, warm_start = planned if planned and not stored.events else plan(stored)
        recorder = Recorder(history, writer, options.valid or None, options.allow_repeats)
        for event in events:
            recorder.record(event)
    except BaseException:
        if writer:
            writer.close()
        raise
    return recorder, warm_start


def _plan(
    space: Space,
    options: StudyOptions,
    sampler: Sampler,
    origin: Origin,
    folder: Path | None,
    stored: journal.Contents,
) -> tuple[History, list[Event], WarmStart | None]:
    """The history as it is stored, and the events to add. It checks all, and writes nothing."""
    old = stored.definition
    if old is not None and folder is not None:
        old = replace(old, search=format_1.search_options(old, folder))
    new = define(space, options, origin.version, old)
    check_combination(sampler, new)
    if old is not None:
        new = resume.with_stored_values(old, new, space, stored.events)
    history = History(new, stored.events, space, folder)
    new, earlier = _with_earlier(new, history, folder)
    events: list[Event] = [new]
    if old is not None:
        is_requeue = history.runs.continues(origin.job, origin.job_start)
        with checks.at(f"cannot resume the study in {folder}"):
            events = resume.reconcile(history, new, options.allow_changes, is_requeue)
    events += earlier
    if options.valid is not UNSET:
        breakers = _rule_breakers(history, options.valid) if options.valid else []
        if set(breakers) != history.rule_breakers:
            events.append(RuleBreakers(breakers))
    source = options.warm_start
    return history, events, None if source is None else WarmStart(source, space, Goals(new))


def _with_earlier(
    new: Definition, history: History, folder: Path | None
) -> tuple[Definition, list[Earlier]]:
    """Read the earlier studies that are there. For one that has gone, the journal's copy stands."""
    known, goals = history.earlier, Goals(new)
    sources, events = [], []
    for source in new.learn_from:
        path = Path(source)
        if folder is not None and path.resolve() == folder.resolve():
            raise ValueError(f"learn_from names this study itself, {folder}; give a new path")
        # A job may find its files under another folder at each start.
        namesakes = [name for name in known if Path(name).name == path.name and name not in sources]
        if not path.exists() and namesakes:
            sources.append(source if source in known else namesakes[0])
            continue
        sources.append(source)
        earlier = replace(read_earlier(path, history.space, goals), source=source)
        if earlier != known.get(source):
            events.append(earlier)
    return replace(new, learn_from=sources), events


def _rule_breakers(history: History, valid: Callable[[Params], object]) -> list[int]:
    space = history.space
    inside = [trial for trial in history.trials.values() if space.contains(trial.params)]
    return [trial.id for trial in inside if not obeys_rule(space, valid, trial.params)]


def obeys_rule(space: Space, valid: Callable[[Params], object], params: Params) -> bool:
    """What `valid` says of a trial's searched values, with today's fixed ones."""
    searched = {name: v for name, v in space.flat(params).items() if name in space.searched}
    return checks.obeys(valid, space.check(searched))
