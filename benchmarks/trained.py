"""Problems with learning curves. Each is a grid of real training runs on scikit-learn's data sets.

A grid is trained on first use, which takes a minute or two, and is then kept with the results.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from sklearn import datasets, neural_network
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from benchmarks.measures import kept
from benchmarks.problems import Params, Problem, Run, grid_space, nearest

_BOOSTING = {
    "learning_rate": (0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8),
    "num_leaves": (2, 4, 8, 31),
    "min_child_samples": (2, 5, 20, 40, 80),
    "feature_fraction": (0.1, 0.3, 1.0),
    "lambda_l2": (1e-9, 1.0, 10.0, 100.0),
}
_BOOSTING_DEFAULTS = dict(zip(_BOOSTING, (0.1, 31, 20, 1.0, 1e-9), strict=True))
_NETWORK = {
    "learning_rate_init": (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3),
    "alpha": (1e-4, 0.01, 0.1, 1.0, 10.0),
    "batch_size": (40, 100, 200),
    "hidden_layer_sizes": (4, 12, 36, 100),
    "beta_1": (0.5, 0.9, 0.99),
}
_NETWORK_DEFAULTS = dict(zip(_NETWORK, (1e-3, 1e-4, 200, 100, 0.9), strict=True))
_ROUNDS, _EPOCHS = 50, 20
_TRAINING_ROWS = 240  # few, so that the grids are quick to train


@cache
def _split(data: str) -> Any:
    inputs, targets = getattr(datasets, f"load_{data}")(return_X_y=True)
    targets = scale(targets) if data == "diabetes" else targets
    return train_test_split(scale(inputs), targets, train_size=_TRAINING_ROWS, random_state=0)


def _boost(data: str, params: Params) -> Iterator[float]:
    import lightgbm

    inputs, test_inputs, targets, test_targets = _split(data)
    fixed = {"objective": "l2" if data == "diabetes" else "binary", "max_bin": 31}
    log: dict[str, Any] = {}
    lightgbm.train(
        params | fixed | {"verbose": -1, "num_threads": 1},
        lightgbm.Dataset(inputs, targets),
        _ROUNDS,
        valid_sets=[lightgbm.Dataset(test_inputs, test_targets)],
        callbacks=[lightgbm.record_evaluation(log)],
    )
    [losses] = log["valid_0"].values()
    yield from losses


def _train_network(data: str, params: Params) -> Iterator[float]:
    """Squared error throughout: a class is learned as a one-hot row."""
    inputs, test_inputs, targets, test_targets = _split(data)
    if data != "diabetes":
        targets, test_targets = (np.eye(10)[classes] for classes in (targets, test_targets))
    network = neural_network.MLPRegressor(random_state=0, **params)
    for _ in range(_EPOCHS):
        predicted = network.partial_fit(inputs, targets).predict(test_inputs[:300])
        yield float(np.mean((predicted - test_targets[:300]) ** 2))


def _grid(
    name: str,
    train: Callable[[str, Params], Iterator[float]],
    grid: dict[str, Any],
    default: Params,
) -> Problem:
    def train_all() -> list[list[float]]:
        combinations = (
            dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())
        )
        return [list(train(name.split("-")[1], params)) for params in combinations]

    curves = np.reshape(kept(f"data/{name}", train_all), (*map(len, grid.values()), -1))

    def evaluate(params: Params) -> Run:
        curve = curves[tuple(params[key] for key in grid)].tolist()
        return Run(curve[-1], None, curve)

    return Problem(name, grid_space(grid), evaluate, nearest(grid, default), curves.shape[-1])


def trained() -> list[Problem]:
    return [
        _grid("boosting-diabetes", _boost, _BOOSTING, _BOOSTING_DEFAULTS),
        _grid("boosting-breast_cancer", _boost, _BOOSTING, _BOOSTING_DEFAULTS),
        _grid("network-diabetes", _train_network, _NETWORK, _NETWORK_DEFAULTS),
        _grid("network-digits", _train_network, _NETWORK, _NETWORK_DEFAULTS),
    ]
