"""Whether more workers buy time, on the simulated clock with the driver's own time charged."""

from __future__ import annotations

import math
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import psutil

from benchmarks.measures import COLOURS, IMAGES, figure, over_seeds, print_table
from benchmarks.problems import Problem, Run, bbob
from benchmarks.simulation import by_end, drive

WORKERS = (1, 8, 64, 512)
TARGET = 0.5


def _one_minute_trials(problem: Problem, seed: int) -> Problem:
    """Log-normal durations with a mean of a minute."""
    rng = np.random.default_rng(seed)
    return replace(
        problem,
        evaluate=lambda params: Run(
            problem.evaluate(params).result, 60 * rng.lognormal(-0.125, 0.5)
        ),
    )


def _minutes_to_target(workers: int, synchronous: bool, seed: int) -> float:
    problem = _one_minute_trials(bbob(14, 10), seed)
    limits = {"trials": 8000, "target": TARGET, "synchronous": synchronous}
    study = drive(problem, seed, workers, charge_driver=True, **limits)
    return study.best.ended / 60 if study.stop_reason == "target" else math.inf


def busy_share(spans: list[tuple[float, float]], workers: int) -> float:
    """From the end of the first wave of trials to the start of the last trial."""
    starts, ends = np.array(sorted(spans)).T
    begin, end = ends[:workers].max(), starts[-1]
    inside = np.clip(ends, begin, end) - np.clip(starts, begin, end)
    return float(inside.sum() / workers / (end - begin))


def scaling() -> None:
    """Simulated time to a fixed loss by number of workers, and 1,024 workers' busy share."""
    minutes = {
        mode: [
            np.median(
                over_seeds(
                    "parbo", f"scaling-{n}-{mode}", 5, partial(_minutes_to_target, n, lock_step)
                )
            )
            for n in WORKERS
        ]
        for mode, lock_step in (("asynchronous", False), ("synchronous", True))
    }
    rows = ([mode, *(f"{m:.1f}" for m in times)] for mode, times in minutes.items())
    print_table(["Minutes", *(f"{n} at once" for n in WORKERS)], rows)
    page, [panel] = figure(1, 1, (5, 3.2))
    for (mode, times), colour in zip(minutes.items(), COLOURS.values(), strict=False):
        panel.loglog(WORKERS, times, "o-", color=colour, label=mode)
    panel.set(xlabel="workers", ylabel=f"minutes to a loss of {TARGET}")
    panel.set_xticks(WORKERS, map(str, WORKERS))
    panel.legend(frameon=False)
    page.savefig(IMAGES / "scaling.png")
    subprocess.run([sys.executable, "-m", "benchmarks.scaling"], check=True)


def _large_run() -> None:
    """In a process of its own, so that the memory is that of this run."""
    problem, workers = _one_minute_trials(bbob(14, 10), 0), 1024
    study = drive(problem, 0, workers, charge_driver=True, trials=10_000)
    trials = by_end(study)
    busy = busy_share([(trial.started, trial.ended) for trial in trials], workers)
    megabytes = psutil.Process().memory_info().rss / 1e6
    counts = (1000, 2500, 5000, 10_000)
    print_table(
        ["Busy", "Memory at the end", *(f"Best of {count:,}" for count in counts)],
        [
            [
                f"{busy:.1%}",
                f"{megabytes:.0f} MB",
                *(f"{min(t.value for t in trials[:n]):.2g}" for n in counts),
            ]
        ],
    )


if __name__ == "__main__":
    _large_run()
