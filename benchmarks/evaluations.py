"""Evaluations to reach a loss from a cold start, against each peer."""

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
from benchmarks.problems import bbob, held_out_functions, held_out_tables
from benchmarks.simulation import curves

SEEDS = {"parbo": 16, "optuna-gp": 4, "optuna-tpe": 8, "random": 32}
BUDGETS = (30, 100)
LONG_SEEDS = {"parbo": 3, "cma": 12}
LONG_FUNCTIONS = (6, 9, 13, 18, 22)


def evaluations() -> None:
    """Speed-ups against Optuna's GP and TPE and random search."""
    tables = held_out_tables()
    problems = tables + held_out_functions()
    runs = [{name: curves(p, name, seeds) for name, seeds in SEEDS.items()} for p in problems]
    columns = [(peer, budget) for peer in SEEDS if peer != "parbo" for budget in BUDGETS]
    rows = [
        [p.name, *(f"{speedup(run['parbo'][:, :n], run[peer][:, :n]):.2f}x" for peer, n in columns)]
        for p, run in zip(problems, runs, strict=True)
    ]
    for label, part in (("**Real tasks**", runs[: len(tables)]), ("**All**", runs)):
        cells = (overall([(run["parbo"], run[peer]) for run in part], n) for peer, n in columns)
        rows.append([label, *cells])
    print_table(["Problem", *(f"{LABELS[peer]}, at {n}" for peer, n in columns)], rows)

    page, panels = figure(5, 3, (10, 11))
    for panel, problem, run in zip(panels, problems, runs, strict=False):
        for name, losses in run.items():
            counts = np.arange(1, losses.shape[1] + 1)[9:]
            panel.plot(counts, typical(losses)[9:], color=COLOURS[name], label=LABELS[name])
            quartiles = np.quantile(losses, [0.25, 0.75], axis=0)[:, 9:]
            panel.fill_between(counts, *quartiles, color=COLOURS[name], alpha=0.12, linewidth=0)
        is_steep = problem.name.startswith(("bbob", "fcnet"))
        panel.set(title=problem.name, yscale="log" if is_steep else "linear")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="center")
    panels[-1].axis("off")
    page.supxlabel("evaluations")
    page.supylabel("best loss so far")
    page.savefig(IMAGES / "evaluations.png")


def long_sweeps() -> None:
    """2,000 evaluations of ten parameters, four at once, against CMA-ES."""
    pairs, rows = [], []
    for problem in (bbob(function, 10) for function in LONG_FUNCTIONS):
        pair = [curves(problem, name, n, 2000, workers=4) for name, n in LONG_SEEDS.items()]
        losses = (f"{typical(runs)[-1]:.3g}" for runs in pair)
        rows.append([problem.name, *losses, f"{speedup(*pair):.2f}x"])
        pairs.append(pair)
    rows.append(["**All**", "", "", overall(pairs)])
    print_table(["Problem", "Loss, parbo", "Loss, CMA-ES", "Speed-up"], rows)


def batch_methods() -> None:
    """Other ways of handling running trials, against the default."""
    problems = held_out_tables() + held_out_functions()
    methods = {
        "Local penalization": "local_penalization",
        "Constant liar, belief": {"lie": "belief"},
        "Constant liar, worst": {"lie": "worst"},
    }
    default = [curves(problem, "parbo", SEEDS["parbo"]) for problem in problems]
    rows = []
    for label, method in methods.items():
        runs = [curves(problem, "parbo", 4, batch_method=method) for problem in problems]
        rows.append([label, overall(zip(runs, default, strict=True))])
    print_table(["Method", "Against the default"], rows)
