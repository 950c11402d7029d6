"""`optimize`, `minimize` and `maximize`: they wire a study, an executor and the driver together."""

from __future__ import annotations

import dataclasses
import inspect
import math
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from parbo import checks
from parbo.options import RunOptions
from parbo.run.driver import Driver
from parbo.run.executors.inline import InlineExecutor
from parbo.run.executors.protocol import Executor
from parbo.run.executors.ray.shipping import pack
from parbo.run.interrupts import EXIT_CODES, Interrupts
from parbo.run.worker.evaluation import Objective
from parbo.run.worker.payload import Payload
from parbo.search.bayes import BayesSampler
from parbo.space.space import Space, SpaceLike
from parbo.study.study import PathLike, Study
from parbo.usercode.fingerprint import version_of
from parbo.views.progress import Progress

_RUN_OPTIONS = [option.name for option in dataclasses.fields(RunOptions)]
_STUDY_OPTIONS = [name for name in inspect.signature(Study).parameters if name != "space"]
OPTIONS = [*_RUN_OPTIONS, *_STUDY_OPTIONS, "enqueue"]


def minimize(objective: Objective, space: SpaceLike, **options: Any) -> Study:
    """Search for the params at which `objective(params)` is lowest. See `optimize`."""
    return optimize(objective, space, **_with_goal("min", options))


def maximize(objective: Objective, space: SpaceLike, **options: Any) -> Study:
    """Search for the params at which `objective(params)` is highest. See `optimize`."""
    return optimize(objective, space, **_with_goal("max", options))


def _with_goal(direction: str, options: dict[str, Any]) -> dict[str, Any]:
    if "goals" in options:
        raise TypeError(f"{direction}imize has its own goal; call optimize to give goals")
    return options | {"goals": direction}


def optimize(
    objective: Objective,
    space: SpaceLike,
    *,
    goals: str | Mapping[str, str],
    path: PathLike | None = None,
    enqueue: Sequence[Mapping[str, Any]] = (),
    **options: Any,
) -> Study:
    """Run a study on Ray and return it. A study that is already in `path` is resumed.

    It stops at the first of `trials`, `time_limit` (seconds), `target` and `patience`. Trials run
    as `workers`, `resources`, `trial_timeout`, `retries`, `synchronous` and `address` say, and
    `callback` and `progress` follow them. The other options are those of `Study`.
    """
    _check_objective(objective)
    space = Space(space)
    run = check_options(space, options | {"goals": goals, "enqueue": enqueue})
    options = {name: value for name, value in options.items() if name not in _RUN_OPTIONS}
    payload = None if run.workers == 0 else pack(objective, space)
    options.setdefault("objective_version", version_of(objective))
    folder = new_folder(Path()) if path is None else path

    with Study(space, goals=goals, path=folder, **options) as study:
        for params in enqueue or ():
            study.enqueue(params)
        if run.progress or path is None:
            print(f"parbo: the study is in {study.path}", file=sys.stderr)
        _run(study, objective, payload, run)

    if study.stop_reason in (*EXIT_CODES, "stopped"):
        print(
            f"parbo: {study.stop_reason}; all is saved. To resume, run it again with the path "
            f"{study.path}",
            file=sys.stderr,
        )
        if study.stop_reason not in ("interrupted", "stopped"):
            raise SystemExit(EXIT_CODES[study.stop_reason])
    return study


def check_options(space: Space, options: Mapping[str, Any]) -> RunOptions:
    """Find every mistake in the options of `optimize`, before a folder is made or Ray starts."""
    checks.all_of("option", options, OPTIONS)
    run = RunOptions(**{name: options[name] for name in _RUN_OPTIONS if name in options})
    in_memory = set(_STUDY_OPTIONS) - {"path", "warm_start"}  # Study checks these before it writes
    study = Study(space, **{name: options[name] for name in in_memory if name in options})
    if run.target is not None and len(study.history.goals) > 1:
        raise ValueError("target needs one goal; stop by trials, time_limit or patience instead")
    with checks.at("enqueue"):
        enqueue = options.get("enqueue") or ()
        if not isinstance(enqueue, list | tuple):
            raise TypeError(f"expected a list of params, got {checks.show(enqueue)}; put it in [ ]")
        for params in enqueue:
            study.enqueue(params)
    if options.get("valid") is not None and isinstance(options.get("sampler", ""), str):
        study.ask()  # a rule that raises, or accepts nothing
    is_finite = space.size < math.inf or options.get("sampler") == "grid"
    if not run.has_limit and (options.get("allow_repeats") or not is_finite):
        raise ValueError("nothing would end this run; give trials, time_limit, target or patience")
    return run


def new_folder(parent: Path) -> Path:
    return parent / "parbo-runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def _run(study: Study, objective: Objective, payload: Payload | None, run: RunOptions) -> None:
    assert study.path is not None
    assert study.journal is not None
    history, trials_folder = study.history, study.path / "trials"
    trials_folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(study.journal.exclusively())
        stack.callback(setattr, study, "clock", study.clock)
        interrupts = stack.enter_context(Interrupts(study.path))
        executor: Executor = InlineExecutor(
            objective, history.goals.required, trials_folder, interrupts
        )
        is_over = (run.reached(history) or run.out_of_patience(history)) and history.results
        if payload is not None and not is_over:  # a finished study needs no Ray
            try:
                executor = stack.enter_context(_on_ray(study, payload, trials_folder, run))
            except Exception:
                if interrupts.reason is None:  # else the signal reached Ray too, as it started
                    raise
            interrupts.install()
        progress = stack.enter_context(Progress(history, run.progress, live=payload is not None))
        Driver(
            study, executor, run, interruption=lambda: interrupts.reason, show=progress.show
        ).run()


@contextmanager
def _on_ray(
    study: Study, payload: Payload, trials_folder: Path, run: RunOptions
) -> Iterator[Executor]:
    from parbo.run.executors.ray.connection import connect
    from parbo.run.executors.ray.executor import RayExecutor

    meanwhile = study.sampler.preload if isinstance(study.sampler, BayesSampler) else None
    executor = RayExecutor(study.history, trials_folder, run.resources, run.trial_timeout)
    with connect(run.address, run.resources, run.workers, meanwhile), executor.open(payload):
        yield executor


def _check_objective(objective: object) -> None:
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
