"""What a default and earlier studies gain, beside Optuna with the same hints enqueued."""

from __future__ import annotations

import csv
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.evaluations import BUDGETS, cold_curves
from benchmarks.measures import kept, over_seeds, overall, print_table
from benchmarks.problems import FAMILIES, Params, Problem, held_out_tables, table
from benchmarks.simulation import best_so_far, play
from benchmarks.trained import trained
from parbo import Int

Results = Sequence[tuple[Params, float]]

# Seeds and evaluations. Optuna's GP is too slow to go further with every kind of hint.
RUNS = {"parbo": (4, 100), "optuna-gp": (3, 30), "optuna-tpe": (4, 100)}


class Hint(NamedTuple):
    """What the user knows: the library's default, or else so many earlier studies."""

    earlier: int = 0
    misleads: bool = False


HINTS = {
    "The library's default": Hint(),
    "One earlier study": Hint(earlier=1),
    "Up to four earlier studies": Hint(earlier=4),
    "A misleading default": Hint(misleads=True),
    "Misleading earlier studies": Hint(earlier=4, misleads=True),
}


def _default(problem: Problem, seed: int, misleads: bool) -> Params:
    """A misleading one is the worst of 20 random points."""
    if not misleads:
        return problem.default
    return max(play(problem, "random", seed, 20), key=lambda trial: trial.result).params


def _earlier_studies(problem: Problem, seed: int, hint: Hint) -> list[Results]:
    """100 trials by Optuna's TPE on other tasks of the family. Misleading ones are negated."""
    family, own = problem.name.split("-")
    others = [f"{family}-{task}" for task in FAMILIES[family] if task != own]
    random.Random(f"{own} {seed}").shuffle(others)
    studies = []
    for name in others[: hint.earlier]:
        trials = kept(f"data/{name}", lambda name=name: play(table(name), "optuna-tpe", 0))
        studies.append([(params, -loss if hint.misleads else loss) for params, loss, _ in trials])
    return studies


@contextmanager
def as_files(studies: Sequence[Results], goal: str = "value") -> Iterator[list[Path]]:
    """Each study as a CSV file, for `learn_from`."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.csv") for index in range(len(studies))]
        for file, results in zip(files, studies, strict=True):
            with file.open("w", newline="") as stream:
                writer = csv.DictWriter(stream, [*results[0][0], goal])
                writer.writeheader()
                writer.writerows(params | {goal: loss} for params, loss in results)
        yield files


def _hinted_run(problem: Problem, name: str, hint: Hint, seed: int) -> list[float]:
    trials = RUNS[name][1]
    if hint.earlier:
        studies = _earlier_studies(problem, seed, hint)
        if name == "parbo":
            with as_files(studies) as files:
                return best_so_far(play(problem, name, seed, trials, learn_from=files))
        first = [min(results, key=lambda result: result[1])[0] for results in studies]
        return best_so_far(play(problem, name, seed, trials, first=first))
    default = _default(problem, seed, hint.misleads)
    if name == "parbo":
        space = {n: Int(k.low, k.high, default=default[n]) for n, k in problem.space.items()}
        return best_so_far(play(Problem(problem.name, space, problem.evaluate), name, seed, trials))
    return best_so_far(play(problem, name, seed, trials, first=[default]))


def hinted_curves(problem: Problem, name: str, hint: Hint) -> np.ndarray:
    label = f"{problem.name}-hint-{hint.earlier}-{hint.misleads}"
    return np.array(
        over_seeds(name, label, RUNS[name][0], lambda seed: _hinted_run(problem, name, hint, seed))
    )


def problems_for(hint: Hint) -> list[Problem]:
    if hint.earlier:
        return held_out_tables()
    return [problem for problem in held_out_tables() + trained() if problem.default]


def hints() -> None:
    """Speed-ups with each kind of hint."""
    rows = []
    for label, hint in HINTS.items():
        problems = problems_for(hint)
        ours = [hinted_curves(problem, "parbo", hint) for problem in problems]
        cold = [cold_curves(problem, "parbo") for problem in problems]
        cells = [overall(zip(ours, cold, strict=True), budget) for budget in BUDGETS]
        for peer, budget in (("optuna-gp", 30), ("optuna-tpe", 30), ("optuna-tpe", 100)):
            if hint.misleads:
                cells.append("")
            else:
                theirs = [hinted_curves(problem, peer, hint) for problem in problems]
                cells.append(overall(zip(ours, theirs, strict=True), budget))
        rows.append([label, *cells])
    header = [
        "parbo without it, at 30",
        "At 100",
        "Optuna GP, at 30",
        "Optuna TPE, at 30",
        "At 100",
    ]
    print_table(["Hint", *header], rows)
