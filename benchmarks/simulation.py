"""Runs a contestant on a problem, with several workers on a simulated clock."""

from __future__ import annotations

import heapq
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import parbo
from benchmarks.contestants import Contestant, contestant
from benchmarks.measures import over_seeds
from benchmarks.problems import Params, Problem, Run
from parbo.options import RunOptions
from parbo.run.driver import Driver
from parbo.run.executors.simulated import SimulatedExecutor

WORKERS = 8


class Finished(NamedTuple):
    """A trial that ran to its end, and the steps that all trials had spent by then."""

    params: Params
    result: Any
    steps_spent: int


def _timed(problem: Problem, params: Params, rng: np.random.Generator) -> Run:
    """A run with no recorded time takes a log-normal one."""
    run = problem.evaluate(params)
    return run if run.seconds else run._replace(seconds=rng.lognormal(0, 0.5))


def race(
    player: Contestant, problem: Problem, seed: int, workers: int = WORKERS, steps: int = 1
) -> Iterator[Finished]:
    """Trials in the order in which they finish. With `steps`, each is reported, and may end one."""
    rng, order = np.random.default_rng(seed), itertools.count()
    running: list[tuple[float, int, int, Any, Params, Run]] = []
    now = 0.0
    for spent in itertools.count(1):
        while len(running) < workers:
            handle, params = player.ask()
            run = _timed(problem, params, rng)
            heapq.heappush(
                running, (now + run.seconds / steps, next(order), 1, handle, params, run)
            )
        now, _, step, handle, params, run = heapq.heappop(running)
        if step == steps:
            player.tell(handle, run.result)
            yield Finished(params, run.result, spent)
        elif player.goes_on(handle, step, run.curve[step - 1]):
            next_step = now + run.seconds / steps, next(order), step + 1
            heapq.heappush(running, (*next_step, handle, params, run))


def play(
    problem: Problem,
    name: str,
    seed: int,
    trials: int = 100,
    workers: int = WORKERS,
    **options: Any,
) -> list[Finished]:
    """The first `trials` trials that the named contestant finishes."""
    player = contestant(name, problem.space, seed, **options)
    return list(itertools.islice(race(player, problem, seed, workers), trials))


def best_so_far(finished: list[Finished]) -> list[float]:
    return np.minimum.accumulate([trial.result for trial in finished]).tolist()


def curves(
    problem: Problem, name: str, seeds: int, trials: int = 100, **options: Any
) -> np.ndarray:
    """The best loss after each result, with a row for each seed."""

    def measure(seed: int) -> list[float]:
        return best_so_far(play(problem, name, seed, trials, **options))

    label = "-".join([problem.name, str(trials), *re.findall(r"\w+", str(options))])
    return np.array(over_seeds(name, label, seeds, measure))


def drive(
    problem: Problem, seed: int, workers: int, *, charge_driver: bool = False, **limits: Any
) -> parbo.Study:
    """A run by parbo's own driver, for what depends on its limits or on its speed."""
    rng = np.random.default_rng(seed)
    executor = SimulatedExecutor(
        lambda params: _timed(problem, params, rng)[:2], workers, charge_driver=charge_driver
    )
    study = parbo.Study(problem.space, seed=seed)
    Driver(study, executor, RunOptions(workers=workers, **limits)).run()
    return study


def by_end(study: parbo.Study) -> list[parbo.Trial]:
    return sorted((t for t in study.trials if t.state == "done"), key=lambda trial: trial.ended)
