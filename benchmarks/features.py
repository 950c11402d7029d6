"""What each of the search's further features gains."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.contestants import Parbo
from benchmarks.evaluations import cold_curves
from benchmarks.measures import over_seeds, overall, print_table, spread
from benchmarks.problems import Params, Problem, Run, bbob, held_out_tables, recorded_runs, table
from benchmarks.simulation import WORKERS, best_so_far, by_end, curves, drive, play, race
from parbo import Choice, Float

SEEDS = 4
_TASKS = ("mlp-phoneme", "mlp-segment", "fcnet-parkinsons_telemonitoring")


def _branches(is_declared: bool) -> Problem:
    """A choice among three functions, each with three parameters of its own."""
    functions = {"a": bbob(9, 3), "b": bbob(13, 3), "c": bbob(15, 3)}
    space = {"kind": Choice(list(functions))}
    for kind, name in itertools.product(functions, functions["a"].space):
        space[f"{kind}_{name}"] = Float(-5, 5, when={"kind": [kind]} if is_declared else None)

    def evaluate(params: Params) -> Run:
        kind = params["kind"]
        return functions[kind].evaluate({n: params[f"{kind}_{n}"] for n in functions[kind].space})

    return Problem(f"branches-{is_declared}", space, evaluate)


def conditions() -> None:
    """Conditions declared, against left out."""
    pair = [curves(_branches(is_declared), "parbo", 2 * SEEDS) for is_declared in (True, False)]
    print_table(["At 30", "At 100"], [[overall([pair], 30), overall([pair], 100)]])


def _best_of_the_quick(task: str, name: str, is_modelled: bool, seed: int) -> float:
    plain = table(task)

    def evaluate(params: Params) -> Run:
        loss, seconds, _ = plain.evaluate(params)
        return Run({"value": loss, "seconds": seconds}, seconds)

    problem = replace(plain, evaluate=evaluate)
    anywhere = [plain.evaluate(trial.params).seconds for trial in play(plain, "random", 0, 200)]
    limit = float(np.quantile(anywhere, 0.1))
    options = {"constraints": {"seconds": (None, limit)}} if is_modelled else {}
    results = [trial.result for trial in play(problem, name, seed, **options)]
    return min((r["value"] for r in results if r["seconds"] <= limit), default=math.nan)


def constraints() -> None:
    """The lowest loss among configurations that train as fast as the quickest tenth."""
    ways = {
        "Modelled": ("parbo", True),
        "Filtered afterwards": ("parbo", False),
        "Random search": ("random", False),
    }

    def cell(task: str, name: str, is_modelled: bool) -> str:
        measure = partial(_best_of_the_quick, task, name, is_modelled)
        losses = np.array(over_seeds(name, f"{task}-quick-{is_modelled}", SEEDS, measure))
        missing = np.isnan(losses).sum()
        return spread(losses[~np.isnan(losses)]) + (f" (none in {missing})" if missing else "")

    rows = ([task, *(cell(task, *way) for way in ways.values())] for task in _TASKS)
    print_table(["Task", *ways], rows)


# Where trials fail in the unit cube. The lowest loss, at 0.7 on every axis, is in each region.
_FAILING: dict[str, Callable[[np.ndarray], bool]] = {
    "Both ends of a parameter": lambda x: not 0.1 < x[0] < 0.65,
    "A corner": lambda x: bool(x[:2].min() > 0.5),
    "A band": lambda x: 0.6 < x[1] < 0.85,
    "A ball": lambda x: math.dist(x, [0.65] * len(x)) < 0.5,
    "Beyond a diagonal": lambda x: x[:3].sum() > 1.8,
}


def _share_failed(region: str, name: str, seed: int) -> float:
    def evaluate(params: Params) -> Run:
        x = np.array(list(params.values()))
        return Run(math.nan if _FAILING[region](x) else float(((x - 0.7) ** 2).sum()))

    problem = Problem(region, {f"x{index}": Float(0, 1) for index in range(4)}, evaluate)
    return float(np.mean([math.isnan(trial.result) for trial in play(problem, name, seed, 60, 4)]))


def failures() -> None:
    """The share of 60 trials that fail, when the best point lies where trials fail."""

    def cell(region: str, name: str, seeds: int) -> str:
        shares = over_seeds(name, f"fails {region}", seeds, partial(_share_failed, region, name))
        return f"{np.mean(shares):.0%}"

    rows = ([r, cell(r, "parbo", SEEDS), cell(r, "random", 8 * SEEDS)] for r in _FAILING)
    print_table(["Region", "parbo", "Random search"], rows)


def _claims_and_truths(task: str, seed: int) -> list[float]:
    problem, rng = table(task), np.random.default_rng(seed)

    def one_run(params: Params) -> Run:
        losses, seconds = recorded_runs(task, params)
        return Run(float(rng.choice(losses)), seconds)

    player = Parbo(problem.space, seed, allow_repeats=True)
    list(itertools.islice(race(player, replace(problem, evaluate=one_run), seed), 100))
    best, advice = player.study.best, player.study.recommend()
    truths = [problem.evaluate(choice.params).result for choice in (best, advice)]
    return [*truths, abs(best.value - truths[0]), abs(advice.mean - truths[1])]


def noise() -> None:
    """`best` and `recommend()` when each evaluation is one of a table's repeated runs."""
    rows = []
    for task in _TASKS:
        runs = over_seeds("parbo", f"{task}-noise", SEEDS, partial(_claims_and_truths, task))
        rows.append([task, *(f"{mean:.3g}" for mean in np.mean(runs, axis=0))])
    header = ["True loss, best", "True loss, recommended", "Value off by", "Estimate off by"]
    print_table(["Task", *header], rows)


def _best_by_time(problem: Problem, limit: float, models_cost: bool, seed: int) -> list[float]:
    """At each hundredth of the limit. With a budget of trials too, durations are not modelled."""
    trials = by_end(
        drive(problem, seed, WORKERS, time_limit=limit, trials=None if models_cost else 10**6)
    )
    best = np.minimum.accumulate([trial.value for trial in trials])
    marks = np.arange(1, 101) * limit / 100
    rows = np.searchsorted([trial.ended for trial in trials], marks, side="right") - 1
    return best[rows.clip(0)].tolist()


def cost() -> None:
    """Simulated time to a loss under a time limit, with the model of durations against without."""
    pairs = []
    for problem in map(table, _TASKS):
        trials = play(problem, "random", 0, 200)
        limit = 6 * float(np.mean([problem.evaluate(trial.params).seconds for trial in trials]))
        measures = {on: partial(_best_by_time, problem, limit, on) for on in (True, False)}
        pairs.append(
            [
                over_seeds("parbo", f"{problem.name}-cost-{on}", SEEDS, m)
                for on, m in measures.items()
            ]
        )
    print_table([*_TASKS, "All"], [[*(overall([pair]) for pair in pairs), overall(pairs)]])


def _after_warm_start(problem: Problem, seed: int) -> list[float]:
    player = Parbo(problem.space, seed)
    for params, loss, _ in play(problem, "random", 1000 + seed, 50):
        player.study.add(params, loss, imported=True)
    return best_so_far(list(itertools.islice(race(player, problem, seed), 30)))


def warm_start() -> None:
    """The first 30 new evaluations after importing 50 random trials, against a cold start."""
    pairs = [
        (
            over_seeds("parbo", f"{p.name}-warm", SEEDS, partial(_after_warm_start, p)),
            cold_curves(p, "parbo"),
        )
        for p in held_out_tables()
    ]
    print_table(["Against a cold start"], [[overall(pairs, 30)]])
