"""The waits around a run: imports, commands, and opening a large study."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import parbo
from benchmarks.measures import print_table
from parbo.run.executors.ray.local import private_ray

SPACE = {f"x{index}": parbo.Float(0, 1) for index in range(8)}


def _stored(folder: Path, trials: int) -> None:
    with parbo.Study(SPACE, sampler="random", path=folder) as study:
        for _ in range(trials):
            trial = study.ask()
            study.tell(trial, sum(trial.params.values()))


def _seconds(*arguments: object) -> str:
    run = partial(
        subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )
    return f"{statistics.median(timeit.repeat(run, number=1, repeat=5)):.2f}"


def startup() -> None:
    """Seconds for imports and commands, and from a ready Ray to the first trial."""
    with tempfile.TemporaryDirectory() as scratch:
        small, large, new = (Path(scratch, name) for name in ("small", "large", "new"))
        _stored(small, 100)
        _stored(large, 100_000)
        rows = [
            ["`import parbo`", _seconds("-c", "import parbo")],
            ["`parbo --help`", _seconds("-m", "parbo", "--help")],
            ["`parbo status`, 100 trials", _seconds("-m", "parbo", "status", small)],
            ["`parbo status`, 100,000 trials", _seconds("-m", "parbo", "status", large)],
        ]
        with private_ray({"cpu": 1}, 2):
            study = parbo.minimize(lambda params: 0, SPACE, trials=1, path=new, progress=False)
        wait = study.trials[0].started - study.history.run.at
        print_table(
            ["Wait", "Seconds"], [*rows, ["From Ray being ready to the first trial", f"{wait:.2f}"]]
        )
