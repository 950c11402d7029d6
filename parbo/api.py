"""`optimize`, `minimize` and `maximize`: they wire a study, an executor and the driver together."""

from __future__ import annotations

import copy
import inspect
import math
import os
import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, Protocol

from msgspec import UNSET
from msgspec.structs import asdict

from parbo import checks
from parbo.options import RunOptions, show_keywords
from parbo.record.events import Version
from parbo.record.history import History
from parbo.record.journal import check_path
from parbo.record.runs import JOB_VARIABLE
from parbo.run.driver import Companion, Driver
from parbo.run.executors.inline import InlineExecutor
from parbo.run.executors.ray.shipping import pack
from parbo.run.inbox import Inbox
from parbo.run.interrupts import EXIT_CODES, Interrupts
from parbo.run.worker.evaluation import Objective
from parbo.run.worker.payload import Payload
from parbo.search.samplers import check_combination
from parbo.space.space import Space, SpaceLike
from parbo.space.values import keeping_forms
from parbo.study.opening import Origin, define, sampler_for
from parbo.study.study import Study, checked_for_queue
from parbo.usercode import version as versions
from parbo.views.progress import Progress

_Keywords = ParamSpec("_Keywords")


class _Search(Protocol[_Keywords]):
    def __call__(
        self,
        objective: Objective,
        space: SpaceLike,
        *args: _Keywords.args,
        **options: _Keywords.kwargs,
    ) -> Study: ...


def _takes(
    options: Callable[_Keywords, RunOptions], without: str = ""
) -> Callable[[Callable[..., Study]], _Search[_Keywords]]:
    """Shows the options as a function's keywords, to editors and type checkers."""

    def show(function: Callable[..., Study]) -> Callable[..., Study]:
        show_keywords(function, RunOptions, without)
        return function

    return show


@_takes(RunOptions, without="goals")
def minimize(objective: Objective, space: SpaceLike, **options: Any) -> Study:
    """Search for the params at which `objective(params)` is lowest. See `optimize`."""
    return run_study(objective, space, _with_goal("min", options))


@_takes(RunOptions, without="goals")
def maximize(objective: Objective, space: SpaceLike, **options: Any) -> Study:
    """Search for the params at which `objective(params)` is highest. See `optimize`."""
    return run_study(objective, space, _with_goal("max", options))


@_takes(RunOptions)
def optimize(objective: Objective, space: SpaceLike, **options: Any) -> Study:
    """Run a study on Ray and return it. A study that is already in `path` is resumed.

    `goals` is "min", "max", or one of them for each metric that the objective returns. The run
    stops at the first of `trials`, `time_limit` (seconds), `target` and `patience`.
    """
    if options.get("goals") is None:
        raise TypeError("optimize needs goals; write goals='min', or call minimize or maximize")
    return run_study(objective, space, RunOptions.of(options))


def _with_goal(direction: str, options: dict[str, Any]) -> RunOptions:
    if "goals" in options:
        raise TypeError(f"{direction}imize has its own goal; call optimize to give goals")
    return RunOptions.of(options | {"goals": direction})


def check_options(space: Space, given: Mapping[str, Any]) -> RunOptions:
    """Find every mistake in the options of a run, before anything is started."""
    options = RunOptions.of(given)
    _check_fit(space, options)
    return options


def _check_fit(space: Space, options: RunOptions) -> None:
    """Refuse options that do not fit the space, or each other."""
    check_combination(sampler_for(space, options), define(space, options, None, None))
    valid = options.valid or None
    with checks.at("enqueue"):
        for params in options.enqueue or ():
            checked_for_queue(space, valid, params)
    is_stored = options.path is not None and check_path(options.path).exists()
    may_know_points = options.enqueue or options.warm_start or is_stored
    if valid is not None and isinstance(options.sampler, str) and not may_know_points:
        Study(space, valid=valid, sampler="random").ask()  # a rule that raises, or accepts nothing
    limits = options.trials, options.time_limit, options.target, options.patience
    is_finite = space.size < math.inf or options.sampler == "grid"
    if limits == (None,) * 4 and (options.allow_repeats or not is_finite):
        raise ValueError("nothing would end this run; give trials, time_limit, target or patience")


def new_folder(parent: Path) -> Path:
    return parent / "parbo-runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def run_study(
    objective: Objective,
    space: SpaceLike,
    options: RunOptions,
    version: Version | None = None,
    companions: Sequence[Companion] = (),
) -> Study:
    """What `optimize` does. A `version` stands in for the digests of the objective."""
    check_objective(objective)
    space = Space(space)
    _check_fit(space, options)
    if version is None and "nodes" in options.resources:
        raise ValueError("resources: nodes needs a command, which a sweep file gives; write one")
    payload = None if options.workers == 0 else pack(objective, space)
    is_digested = version is None and options.objective_version is None
    choices = [value for kind in space.listed.values() for value in kind.values]
    held = [*choices, *space.fixed.values()]
    if options.objective_version is None:
        parts = versions.parts_of(objective, *held) if version is None else version.parts
        version = Version(parts, _option_digests(options))
    origin = Origin(version, *this_job())
    announces = options.progress or options.path is None
    options = copy.copy(options)
    options.path = new_folder(Path()) if options.path is None else options.path

    with Study.of(space, options, origin) as study, ExitStack() as stack:
        history = study.history
        if is_resumed := bool(history.run or history.finished):
            _say(f"resuming the study in {study.path}, which has {_results(history)}")
        elif announces:
            _say(f"the study is in {study.path}")
        study.enqueue_default()
        for params in options.enqueue or ():
            study.enqueue(params)
        if payload is None:  # the objective may alter what it is given, and what it holds
            stack.enter_context(keeping_forms(choices, space.fixed.values()))
        if payload is None and is_digested:
            stack.enter_context(versions.own_changes(objective, *held, before=parts))
        has_run = _drive(study, objective, payload, options, origin, companions)

    reason = history.stop_reason
    if reason in (*EXIT_CODES, "stopped"):
        _say(f"{reason}; all is saved. To resume, run it again with the path {study.path}")
        if reason not in ("interrupted", "stopped"):
            raise SystemExit(EXIT_CODES[reason])
    elif is_resumed and not has_run:
        remedy = "widen the space" if reason == "exhausted" else f"change {reason}"
        _say(f"nothing was left to run; {remedy} to go on")
    return study


def _option_digests(options: RunOptions) -> dict[str, str]:
    given = {name: value for name, value in asdict(options).items() if value is not UNSET}
    return versions.option_digests(given)


def _say(text: str) -> None:
    print(f"parbo: {text}", file=sys.stderr)


def _results(history: History) -> str:
    text = f"{history.results} result{'' if history.results == 1 else 's'}"
    text += f", and {history.imported} imported" if history.imported else ""
    done = [trial.id for trial in history.trials.values() if trial.state == "done"]
    if excluded := sum(map(history.is_excluded, done)):
        text += f"; {excluded} excluded, by the space as it now is or by valid"
    return text


def this_job() -> tuple[str | None, str | None]:
    """The job that this run is part of, and what tells this start of it from the others."""
    if job := os.environ.get(JOB_VARIABLE):  # a submitted job runs its sweep once at each start
        return job, secrets.token_hex(4)
    if job := os.environ.get("SLURM_JOB_ID"):
        return job, os.environ.get("SLURM_RESTART_COUNT", "0")
    return None, None


def _drive(
    study: Study,
    objective: Objective,
    payload: Payload | None,
    options: RunOptions,
    origin: Origin,
    companions: Sequence[Companion],
) -> bool:
    """Run the study on Ray or in this process. Returns whether any trial ran."""
    history, trials_folder = study.history, study.history.folders.root
    assert study.path is not None
    assert study.recorder.journal is not None
    assert trials_folder is not None
    trials_folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(study.recorder.journal.exclusively())
        stack.enter_context(Inbox(study.path).listening())
        stack.callback(setattr, study, "clock", study.clock)
        interrupts = stack.enter_context(Interrupts(study.path))
        progress = Progress(history, options.progress, live=payload is not None)
        driver_of = partial(
            Driver,
            study,
            options=options,
            interruption=lambda: interrupts.reason,
            show=progress.show,
            companions=companions,
            origin=origin,
        )
        if payload is None:
            inline = InlineExecutor(objective, history.goals.required, trials_folder, interrupts)
            driver = driver_of(inline)
            inline.meanwhile = driver.attend
        else:
            from parbo.run.executors.ray.connection import connect
            from parbo.run.executors.ray.executor import RayExecutor

            needs = options.resources
            on_ray = RayExecutor(history, trials_folder, needs, options.trial_timeout)
            driver = driver_of(on_ray)
            if driver.end_without_trials():
                return False
            try:
                preload = getattr(study.sampler, "preload", None)
                stack.enter_context(connect(options.address, needs, options.workers, preload))
                stack.enter_context(on_ray.open(payload))
            except Exception:
                if not (interrupts.reason and driver.end_without_trials()):
                    raise  # else the signal reached Ray too, as it started
                return False
            interrupts.install()
        with progress:
            driver.run()
        return driver.has_run_trials


def check_objective(objective: object) -> None:
    if not callable(objective):
        raise TypeError(
            f"the objective must be a function of the params, got {checks.show(objective)}; "
            "pass the function itself first, then the space"
        )
    if inspect.iscoroutinefunction(objective) or inspect.isgeneratorfunction(objective):
        raise TypeError("the objective must return its result; it cannot be async or a generator")
    try:
        inspect.signature(objective, follow_wrapped=False).bind({})
    except TypeError as error:
        raise TypeError(
            f"the objective is called with one dict ({error}); write def objective(params)"
        ) from None
    except ValueError:
        pass  # compiled functions may have no signature
