"""Problems from public data: COCO's BBOB functions, tables of real runs, and YAHPO surrogates."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from parbo import Choice, Float, Int

Params = dict[str, Any]

LCBENCH_EPOCHS = 52


@dataclass(frozen=True)
class Problem:
    """`evaluate` returns the loss, the seconds that it took if known, and perhaps a curve."""

    name: str
    space: dict[str, Any]
    evaluate: Callable[[Params], tuple[Any, ...]]
    trials: int | None = 100
    workers: int = 8


def bbob(function: int, dimension: int) -> Problem:
    import cocoex

    bare = cocoex.BareProblem("bbob", function, dimension, 1)
    return Problem(
        f"bbob-f{function}-d{dimension}",
        {f"x{index}": Float(-5, 5) for index in range(dimension)},
        lambda params: (float(bare(list(params.values())) - bare.best_value()), None),
    )


@cache
def _table(dataset: str) -> Any:
    from hpo_benchmarks import HPOBench, HPOLib

    return (HPOLib if dataset in HPOLib.available_dataset_names else HPOBench)(dataset)


def table_runs(dataset: str, params: Params) -> tuple[np.ndarray, float]:
    """The loss of each recorded run of one configuration, and their mean seconds."""
    bench = _table(dataset)
    indexes = (
        values.index(params[name]) if isinstance(params[name], str) else params[name]
        for name, values in bench.search_space.items()
    )
    row = bench._dataset["".join(map(str, indexes))]  # calling it would draw one run at random
    losses = np.array(row["val_loss"]) if "val_loss" in row else 1 - np.array(row["val_acc"])
    return losses, float(np.nanmean(row["train_time"]))


def table(dataset: str) -> Problem:
    """Ordered values are searched by their index. The loss is the mean of the recorded runs."""

    def evaluate(params: Params) -> tuple[float, float]:
        losses, seconds = table_runs(dataset, params)
        return float(np.nanmean(losses)), seconds

    space = {
        name: Choice(values) if isinstance(values[0], str) else Int(0, len(values) - 1)
        for name, values in _table(dataset).search_space.items()
    }
    return Problem(f"{'fcnet' if 'init_lr' in space else 'mlp'}-{dataset}", space, evaluate)


@dataclass(frozen=True)
class _Scenario:
    """A surrogate's inputs in its own order. The first is the task."""

    categories: str
    numbers: str


_SCENARIOS = {
    "lcbench": _Scenario(
        "OpenML_task_id",
        "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
    ),
    "rbv2_rpart": _Scenario(
        "task_id num.impute.selected.cpo", "cp maxdepth minbucket minsplit trainsize repl"
    ),
    "rbv2_xgboost": _Scenario(
        "task_id booster num.impute.selected.cpo",
        "nrounds eta gamma lambda alpha subsample max_depth min_child_weight colsample_bytree "
        "colsample_bylevel rate_drop skip_drop trainsize repl",
    ),
}
_FULL_RUN = {"epoch": LCBENCH_EPOCHS, "trainsize": 1, "repl": 10}


@cache
def _surrogate(scenario: str) -> tuple[Any, Any, Any]:
    import onnxruntime

    folder = Path(os.environ.get("YAHPO_DATA", "yahpo_data"), scenario)
    if not (folder / "model.onnx").is_file():
        raise SystemExit(f"no model in {folder}; set YAHPO_DATA to a clone of slds-lmu/yahpo_data")
    one_thread = onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    files = [(folder / f"{name}.json").read_text() for name in ("config_space", "encoding")]
    return onnxruntime.InferenceSession(folder / "model.onnx", one_thread), *map(json.loads, files)


def yahpo(scenario: str, task: int, *, conditions: bool = False, curve: bool = False) -> Problem:
    """The loss is the error rate. `conditions` declares them; `curve` reports each epoch."""
    model, config, encoding = _surrogate(scenario)
    categories, numbers = map(str.split, vars(_SCENARIOS[scenario]).values())
    rules = {
        rule["child"]: {rule["parent"]: rule.get("values") or [rule["value"]]}
        for rule in config["conditions"]
    }

    def parameter(entry: dict[str, Any]) -> Any:
        when = rules.get(entry["name"]) if conditions else None
        if "choices" in entry:
            return Choice(entry["choices"], when=when)
        kind = Int if entry["type"].endswith("int") else Float
        return kind(entry["lower"], entry["upper"], log=entry["log"], when=when)

    def evaluate(params: Params) -> tuple[Any, ...]:
        values = _FULL_RUN | params | {categories[0]: str(task)}
        for child, rule in rules.items():
            if any(values[parent] not in allowed for parent, allowed in rule.items()):
                values[child] = 0  # how the surrogates were trained
        rows = LCBENCH_EPOCHS if curve else 1
        x_cat = np.tile(np.int32([encoding[name][values[name]] for name in categories]), (rows, 1))
        x_cont = np.tile(np.float32([values[name] for name in numbers]), (rows, 1))
        if curve:
            x_cont[:, 0] = np.arange(1, rows + 1)
        out = model.run(None, {"x_cat": x_cat, "x_cont": x_cont})[0].astype(float)
        is_lcbench = scenario == "lcbench"
        errors = (1 - out[:, 1] / 100 if is_lcbench else 1 - out[:, 0]).tolist()
        seconds = max(out[-1, 0 if is_lcbench else 6], 1e-3)
        return errors[-1], seconds, list(enumerate(errors, 1)) if curve else []

    searched = [
        e for e in config["hyperparameters"] if e["name"] not in (*_FULL_RUN, categories[0])
    ]
    space = {entry["name"]: parameter(entry) for entry in searched}
    return Problem(f"{scenario.removeprefix('rbv2_')}-{task}", space, evaluate)


TABLES = ("protein_structure", "naval_propulsion", "credit_g", "kc1", "vehicle")
LCBENCH_TASKS = (167168, 7593, 168330)
XGBOOST_TASKS = (31, 188)


def _wide(problem: Problem) -> Problem:
    return replace(problem, name=f"{problem.name}-w32", trials=192, workers=32)


def real_tasks() -> list[Problem]:
    return [
        *(yahpo("lcbench", task) for task in LCBENCH_TASKS),
        _wide(yahpo("lcbench", 167201)),
        *(yahpo("rbv2_xgboost", task) for task in XGBOOST_TASKS),
        yahpo("rbv2_rpart", 14),
        *map(table, TABLES),
    ]


def functions() -> list[Problem]:
    return [
        *(bbob(*pair) for pair in ((2, 4), (8, 4), (7, 6), (17, 6), (21, 5))),
        _wide(bbob(14, 10)),
    ]
