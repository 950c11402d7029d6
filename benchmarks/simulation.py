"""Runs a contestant on a problem with parbo's driver and simulated clock, and keeps the results."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import parbo
from benchmarks.problems import Params, Problem
from parbo.options import RunOptions
from parbo.run.driver import Driver
from parbo.run.executors.simulated import SimulatedExecutor

RESULTS = Path(__file__).parent / "results"


def simulate(
    problem: Problem,
    seed: int,
    sampler: str = "bayes",
    *,
    charge_driver: bool = False,
    until: Callable[[parbo.Study], bool] = lambda study: False,
    run: dict[str, Any] | None = None,
    **options: Any,
) -> parbo.Study:
    """`run` has options of the driver, and `options` those of the study."""
    rng = np.random.default_rng(seed)

    def timed(params: Params) -> tuple[Any, ...]:
        result, seconds, *curve = problem.evaluate(params)
        return result, rng.lognormal(0, 0.5) if seconds is None else float(seconds), *curve

    if sampler.startswith("optuna"):
        from benchmarks.peers import OptunaPeer

        peer = OptunaPeer(sampler, seed, len(options.get("goals", [1])))
        study = parbo.Study(problem.space, sampler=peer, allow_repeats=True, **options)
    else:
        study = parbo.Study(problem.space, sampler=sampler, seed=seed, **options)
    required = study.history.goals.required
    executor = SimulatedExecutor(
        timed, problem.workers, required=required, charge_driver=charge_driver
    )
    limits = RunOptions(problem.trials, workers=problem.workers, **run or {})
    Driver(study, executor, limits, interruption=lambda: "stopped" if until(study) else None).run()
    return study


def finished(study: parbo.Study) -> list[parbo.Trial]:
    return sorted((t for t in study.trials if t.ended is not None), key=lambda trial: trial.ended)


def best_so_far(study: parbo.Study) -> list[float]:
    return np.minimum.accumulate([trial.value for trial in finished(study)]).tolist()


@cache
def _version() -> str:
    root = Path(parbo.__file__).parent
    search = sorted([*root.glob("bayes/*.py"), *root.glob("samplers/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in search)).hexdigest()[:8]


def over_seeds(label: str, seeds: int, measure: Callable[[int], Any]) -> list[Any]:
    """Each seed is measured once. Optuna's results outlast a change to parbo's search."""
    folder = RESULTS / ("optuna" if "optuna" in label else _version())
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{label}.{seed}.json" for seed in range(seeds)]
    for seed, file in enumerate(files):
        if not file.exists():
            file.write_text(json.dumps(measure(seed)))
    return [json.loads(file.read_text()) for file in files]


def curves(problem: Problem, seeds: int, sampler: str = "bayes", **options: Any) -> np.ndarray:
    """The best loss after each result, a row per seed."""
    label = "-".join([problem.name, sampler, *re.findall(r"\w+", str(options))])
    return np.array(
        over_seeds(label, seeds, lambda s: best_so_far(simulate(problem, s, sampler, **options)))
    )
