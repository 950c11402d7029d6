"""Evaluations to reach a loss from a cold start, against each peer."""

from __future__ import annotations

import itertools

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
from benchmarks.problems import Problem, bbob, held_out_functions, held_out_tables
from benchmarks.simulation import curves

PEERS = ("optuna-gp", "optuna-tpe", "random")
SEEDS = {"parbo": 8, "optuna-tpe": 6, "random": 32}
GP_SEEDS = {30: 4, 100: 2}  # by budget, as Optuna's GP is slow
BUDGETS = (30, 100)
LONG_SEEDS = {"parbo": 2, "cma": 8}
LONG_FUNCTIONS = (6, 9, 13, 18, 22)


def cold_curves(problem: Problem, name: str, budget: int = 100) -> np.ndarray:
    """A contestant's curves with no hints."""
    if name == "optuna-gp":
        return curves(problem, name, GP_SEEDS[budget], budget)
    return curves(problem, name, SEEDS[name])[:, :budget]


def evaluations() -> None:
    """Speed-ups against Optuna's GP and TPE and random search."""
    tables = held_out_tables()
    problems = tables + held_out_functions()
    columns = []
    for peer, budget in itertools.product(PEERS, BUDGETS):
        pairs = [[cold_curves(p, name, budget) for name in ("parbo", peer)] for p in problems]
        cells = [f"{speedup(*pair):.2f}x" for pair in pairs]
        columns.append([*cells, overall(pairs[: len(tables)]), overall(pairs)])
    header = [f"{LABELS[peer]}, at {budget}" for peer in PEERS for budget in BUDGETS]
    names = [*(problem.name for problem in problems), "**Real tasks**", "**All**"]
    print_table(["Problem", *header], zip(names, *columns, strict=True))
    _plot(problems)


def _plot(problems: list[Problem]) -> None:
    page, panels = figure(5, 3, (10, 11))
    for panel, problem in zip(panels, problems, strict=False):
        for name in ("parbo", *PEERS):
            losses = cold_curves(problem, name)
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
    }
    default = [cold_curves(problem, "parbo") for problem in problems]
    rows = []
    for label, method in methods.items():
        runs = [curves(problem, "parbo", 3, batch_method=method) for problem in problems]
        rows.append([label, overall(zip(runs, default, strict=True))])
    print_table(["Method", "Against the default"], rows)
