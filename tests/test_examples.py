"""Runs the examples as a user would; the long comparisons with a small budget."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import parbo
from tests.support import QUIET

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = pytest.mark.extended


def number_after(words, text):
    return float(re.search(rf"{words} +([-+\d.]+)", text)[1])


def test_the_toy_model_is_solved_within_18_evaluations(python):
    out, _ = python(EXAMPLES / "toy.py", "--trials", 18)
    assert (
        number_after("bayes: median best", out) >= 50.9 > number_after("random: median best", out)
    )
    assert Path("parbo-runs/toy.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "samplers", "accuracy"), [("svm", 3, 0.8), ("network", 2, 0.85)])
def test_the_comparisons_on_real_models(python, name, samplers, accuracy):
    out, _ = python(EXAMPLES / f"{name}.py", "--trials", 12, "--seeds", 1)
    assert out.count("after 12 evaluations") == samplers
    assert number_after("bayes: median best", out) > accuracy


@pytest.mark.parametrize("optimizer", ["rmsprop", "sgd", "adam", "adadelta"])
@pytest.mark.parametrize("is_batch", [True, False])
def test_the_network_learns_with_each_optimizer(monkeypatch, optimizer, is_batch):
    monkeypatch.setattr(sys, "path", [str(EXAMPLES), *sys.path])
    import mlp

    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(200, 2)))
    labels = (x[:, 0] * x[:, 1] > 0).astype(int)
    training = optimizer, {"sgd": 0.3, "adadelta": 3.0}.get(optimizer, 0.02)
    shared = {"drop_rate": 0.02, "w_reg": 1e-6, "is_batch": is_batch}
    layers = [
        mlp.Layer(2, training, rng, num_units=16, activation="relu", **shared),
        mlp.Layer(16, training, rng, num_units=2, activation="softmax", **shared),
    ]
    for _ in range(30):
        mlp.train_epoch(layers, x, labels, 20, rng)
    assert np.mean(mlp.forward(layers, x).argmax(axis=1) == labels) > 0.85


def test_the_demo(python):
    assert number_after("Best accuracy", python(EXAMPLES / "demo.py")[0]) > 0.95


def test_early_stopping_saves_epochs(python, monkeypatch):
    out, _ = python(EXAMPLES / "early_stopping.py")
    assert number_after("Best loss", out) < 0.3

    # On Ray the order of the results varies, so the saving is checked in a run that repeats.
    monkeypatch.setattr(sys, "path", [str(EXAMPLES), *sys.path])
    from early_stopping import EPOCHS, SPACE, validation_loss

    study = parbo.minimize(validation_loss, SPACE, trials=30, max_step=EPOCHS, **QUIET)
    assert study.best.value < 0.15
    assert sum(len(study.curve(trial)) for trial in study.trials) < 0.9 * 30 * EPOCHS


def test_constraints_goals_and_noise(python):
    assert number_after("'leaves':", python(EXAMPLES / "constraints.py")[0]) <= 60
    assert python(EXAMPLES / "several_goals.py")[0].count("leaves at") >= 5
    observed, recommended = re.findall(r"in truth ([\d.]+)", python(EXAMPLES / "noise.py")[0])
    assert float(recommended) <= max(float(observed), 0.1)


def test_the_sweep_file(python):
    shutil.copytree(EXAMPLES / "sweep", "sweep", ignore=shutil.ignore_patterns("parbo-runs"))
    python("-m", "parbo", "run", "sweep/sweep.toml", "--workers", 0)
    assert parbo.load("sweep/parbo-runs/wine").best.value > 0.95


def test_a_budget_of_time(python):
    assert number_after("Best accuracy", python(EXAMPLES / "time_budget.py")[0]) > 0.85
