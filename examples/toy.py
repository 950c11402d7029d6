"""Bayes, random and grid search on sin(x2) + g(x1) + g(x3), whose maximum is 51."""

import math

from comparison import compare

SHAPES = {"linear": lambda x: x, "sin": math.sin, "square": lambda x: x * x}

SPACE = [
    {"name": "x1", "type": "continuous", "domain": (0.1, 5), "scale": "log"},
    {"name": "x2", "type": "continuous", "domain": (-5, 3)},
    {"name": "x3", "type": "continuous", "domain": (-3, 5)},
    {"name": "g", "type": "categorical", "domain": tuple(SHAPES)},
]


def score(params):
    g = SHAPES[params["g"]]
    return math.sin(params["x2"]) + g(params["x1"]) + g(params["x3"])


if __name__ == "__main__":
    samplers = ["bayes", "random", "grid"]
    compare("toy", score, SPACE, samplers, trials=50, seeds=15, r_min=10, num_grid=3, workers=0)
