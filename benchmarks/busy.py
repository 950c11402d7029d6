"""How busy 32 workers stay on real Ray, on trials that sleep for about a second."""

from __future__ import annotations

import random
import tempfile
import time

import ray
from optuna.samplers import GPSampler
from ray import tune
from ray.tune.search.optuna import OptunaSearch

import parbo
from benchmarks.measures import print_table
from benchmarks.problems import Params
from benchmarks.scaling import busy_share
from parbo.run.executors.ray.local import private_ray

WORKERS = 32
NAMES = [f"x{index}" for index in range(8)]

Spans = list[tuple[float, float]]


def objective(params: Params) -> dict[str, float]:
    began = time.time()
    time.sleep(random.uniform(0.5, 1.5))
    loss = sum((value - 0.3) ** 2 for value in params.values())
    return {"value": loss, "began": began, "left": time.time()}


def _bare_tasks(folder: str) -> Spans:
    task = ray.remote(objective)
    return [(r["began"], r["left"]) for r in ray.get([task.remote({}) for _ in range(640)])]


def _parbo(folder: str) -> Spans:
    space = {name: parbo.Float(0, 1) for name in NAMES}
    study = parbo.minimize(
        objective, space, trials=960, workers=WORKERS, path=folder, progress=False
    )
    return [(trial.metrics["began"], trial.metrics["left"]) for trial in study.trials]


def _tune(folder: str) -> Spans:
    settings = tune.TuneConfig(
        metric="value",
        mode="min",
        search_alg=OptunaSearch(sampler=GPSampler(seed=0)),
        num_samples=128,
        max_concurrent_trials=WORKERS,
        reuse_actors=True,
    )
    results = tune.Tuner(
        objective,
        param_space={name: tune.uniform(0, 1) for name in NAMES},
        tune_config=settings,
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    ).fit()
    return [(result.metrics["began"], result.metrics["left"]) for result in results]


def busy() -> None:
    """The share of the steady state spent inside the objective, beside Ray Tune."""
    contestants = {"Bare Ray tasks": _bare_tasks, "parbo": _parbo, "Ray Tune, Optuna GP": _tune}
    rows = []
    with private_ray({"cpu": 1}, WORKERS):
        _bare_tasks("")  # starts the workers' processes
        for name, run in contestants.items():
            with tempfile.TemporaryDirectory() as folder:
                rows.append([name, f"{busy_share(run(folder), WORKERS):.1%}"])
    print_table(["Runner", "Busy"], rows)
