"""What conditions, constraints, recommend(), the cost model and a warm start each gain."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.measures import LABELS, overall, print_table, speedup, spread, typical
from benchmarks.problems import (
    LCBENCH_TASKS,
    TABLES,
    XGBOOST_TASKS,
    Params,
    Problem,
    bbob,
    real_tasks,
    table,
    table_runs,
    yahpo,
)
from benchmarks.simulation import best_so_far, curves, finished, over_seeds, simulate
from parbo import Float

SEEDS = 16


def conditions() -> None:
    """XGBoost with its conditions declared, against leaving them out."""
    rows = []
    for task in XGBOOST_TASKS:
        plain, declared = (yahpo("rbv2_xgboost", task, conditions=c) for c in (False, True))
        runs = curves(replace(declared, name=f"{plain.name}-when"), 32), curves(plain, 32)
        rows.append([plain.name, *(f"{typical(r)[-1]:.4f}" for r in runs), overall([runs])])
    print_table(["Task", "Error, declared", "Error, left out", "Speed-up"], rows)


def _best_within_time(task: int, sampler: str, seed: int) -> float:
    plain = yahpo("lcbench", task)

    def evaluate(params: Params) -> tuple[dict[str, float], float]:
        error, seconds, _ = plain.evaluate(params)
        return {"value": error, "seconds": seconds}, seconds

    rng = np.random.default_rng(0)
    anywhere = ({n: k.from_unit(rng.random()) for n, k in plain.space.items()} for _ in range(400))
    limit = float(np.quantile([plain.evaluate(params)[1] for params in anywhere], 0.1))
    problem = replace(plain, evaluate=evaluate)
    if sampler == "ignoring":
        trials = simulate(problem, seed).trials
        return min((t.value for t in trials if t.metrics["seconds"] <= limit), default=1.0)
    front = simulate(problem, seed, sampler, constraints={"seconds": (None, limit)}).front
    return front[0].value if front else 1.0


def constraints() -> None:
    """The lowest error among configurations as quick as the quickest tenth."""
    ways = {"bayes": "Modelled", "ignoring": "Filtered afterwards", "random": "Random search"}

    def cell(task: int, way: str) -> str:
        return spread(
            over_seeds(f"bound-{task}-{way}", SEEDS, partial(_best_within_time, task, way))
        )

    rows = ([f"lcbench-{task}", *(cell(task, way) for way in ways)] for task in LCBENCH_TASKS)
    print_table(["Task", *ways.values()], rows)


def _claims_and_truths(dataset: str, seed: int) -> list[float]:
    problem, rng = table(dataset), np.random.default_rng(seed)

    def one_run(params: Params) -> tuple[float, float]:
        losses, seconds = table_runs(dataset, params)
        return float(rng.choice(losses)), seconds

    study = simulate(replace(problem, evaluate=one_run), seed, allow_repeats=True)
    best, advice = study.best, study.recommend()
    truths = [problem.evaluate(choice.params)[0] for choice in (best, advice)]
    return [*truths, abs(best.value - truths[0]), abs(advice.mean - truths[1])]


def noise() -> None:
    """`best` and `recommend()` when each evaluation is one of a table's repeated runs."""
    runs = {d: over_seeds(f"noise-{d}", 32, partial(_claims_and_truths, d)) for d in TABLES}
    rows = ([table(d).name, *(f"{m:.3g}" for m in np.mean(r, axis=0))] for d, r in runs.items())
    header = ["True loss, best", "True loss, recommended", "Value off by", "Estimate off by"]
    print_table(["Task", *header], rows)


def best_by_time(problem: Problem, limit: float, is_thrifty: bool, seed: int) -> list[float]:
    """At each hundredth of the limit. With a budget of trials too, durations are not modelled."""
    timed = replace(problem, trials=None if is_thrifty else 10**6)
    study = simulate(
        timed, seed, run={"time_limit": limit}, until=lambda s: s.history.finished >= 500
    )
    best, ends = best_so_far(study), [trial.ended for trial in finished(study)]
    rows = np.searchsorted(ends, np.arange(1, 101) * limit / 100, side="right") - 1
    return [best[row] if row >= 0 else max(best) for row in rows]


def time_for(problem: Problem, trials: int) -> float:
    seconds = [
        finished(simulate(replace(problem, trials=trials), seed))[-9].ended for seed in range(3)
    ]
    return float(np.median(seconds))


def cost() -> None:
    """Simulated time to a loss under a time limit, with and without the model of durations."""
    pairs = {}
    for problem in (p for p in real_tasks() if p.workers == 8):
        limit = time_for(problem, 68)
        pairs[problem.name] = [
            over_seeds(
                f"cost-{problem.name}-{on}", SEEDS, partial(best_by_time, problem, limit, on)
            )
            for on in (True, False)
        ]
    rows = [[name, f"{speedup(*pair):.2f}x"] for name, pair in pairs.items()]
    print_table(["Task", "Speed-up in time"], [*rows, ["**All**", overall(list(pairs.values()))]])


def _after_warm_start(task: int, seed: int) -> list[float]:
    problem = yahpo("lcbench", task)
    with tempfile.TemporaryDirectory() as earlier:
        simulate(replace(problem, trials=50), 1000 + seed, "random", path=earlier).close()
        return best_so_far(simulate(problem, seed, warm_start=earlier))


def warm_start() -> None:
    """New evaluations to a loss after importing 50 trials of a random search."""
    rows = []
    for task in LCBENCH_TASKS:
        warm = over_seeds(f"warm-{task}", SEEDS, partial(_after_warm_start, task))
        rows.append([f"lcbench-{task}", overall([(warm, curves(yahpo("lcbench", task), 32))])])
    print_table(["Task", "Against a cold start"], rows)


def _mostly_idle() -> Problem:
    inner = bbob(8, 4)
    space = inner.space | {f"idle{index}": Float(0, 1) for index in range(46)}
    return Problem(
        "4-of-50", space, lambda params: inner.evaluate({n: params[n] for n in inner.space})
    )


def _true_loss_under_noise(sampler: str, seed: int) -> float:
    inner, rng = bbob(14, 10), np.random.default_rng(seed)
    noisy = replace(
        inner, evaluate=lambda params: (inner.evaluate(params)[0] + rng.normal(0, 2), None)
    )
    return inner.evaluate(simulate(noisy, seed, sampler).best.params)[0]


def hard_cases() -> None:
    """The median loss after 100 evaluations with 46 idle parameters, and with noise."""
    seeds = {"bayes": SEEDS, "optuna-gp": 4, "optuna-tpe": SEEDS, "random": SEEDS}
    idle = [curves(_mostly_idle(), count, name)[:, -1] for name, count in seeds.items()]
    noisy = [
        over_seeds(f"noisy-{n}", c, partial(_true_loss_under_noise, n)) for n, c in seeds.items()
    ]
    cases = {"50 parameters, 4 matter": idle, "Noise of σ = 2": noisy}
    rows = ([name, *(f"{np.median(r):.3g}" for r in runs)] for name, runs in cases.items())
    print_table(["Problem", *map(LABELS.get, seeds)], rows)
