"""Evaluations to reach a loss, against each peer, on twelve real tasks and six functions."""

from __future__ import annotations

import numpy as np

from benchmarks.measures import (
    COLOURS,
    IMAGES,
    LABELS,
    figure,
    overall,
    print_table,
    speedup,
    typical,
)
from benchmarks.problems import functions, real_tasks
from benchmarks.simulation import curves

PEERS = ("optuna-gp", "optuna-tpe", "random")
SEEDS = {"bayes": 32, "optuna-gp": 8, "optuna-tpe": 8, "random": 32}


def evaluations() -> None:
    """Evaluations against Optuna's GP and TPE and random search."""
    real = real_tasks()
    problems = real + functions()
    runs = [{name: curves(p, seeds, name) for name, seeds in SEEDS.items()} for p in problems]
    rows = [
        [problem.name, *(f"{speedup(run['bayes'], run[peer]):.2f}x" for peer in PEERS)]
        for problem, run in zip(problems, runs, strict=True)
    ]
    for label, part in (("**Real tasks**", runs[: len(real)]), ("**All**", runs)):
        rows.append([label, *(overall([(r["bayes"], r[peer]) for r in part]) for peer in PEERS)])
    print_table(["Problem", *map(LABELS.get, PEERS)], rows)

    page, panels = figure(6, 3, (10, 13))
    for panel, problem, run in zip(panels, problems, runs, strict=True):
        for name, losses in run.items():
            counts = np.arange(1, losses.shape[1] + 1)[9:]
            panel.plot(counts, typical(losses)[9:], color=COLOURS[name], label=LABELS[name])
            quartiles = np.quantile(losses, [0.25, 0.75], axis=0)[:, 9:]
            panel.fill_between(counts, *quartiles, color=COLOURS[name], alpha=0.12, linewidth=0)
        is_steep = problem.name.startswith(("bbob", "fcnet-naval"))
        panel.set(title=problem.name, yscale="log" if is_steep else "linear")
    panels[0].legend(frameon=False)
    page.supxlabel("evaluations")
    page.supylabel("best loss so far")
    page.savefig(IMAGES / "evaluations.png")


def batch_methods() -> None:
    """Each way of handling running trials, against the default."""
    problems = real_tasks() + functions()
    methods = {"local penalization": "local_penalization"}
    methods |= {f"liar, {lie}": {"lie": lie} for lie in ("belief", "best", "mean", "worst")}
    rows = (
        [name, overall([(curves(p, 16, batch_method=method), curves(p, 32)) for p in problems])]
        for name, method in methods.items()
    )
    print_table(["Method", "Against the default"], rows)
