"""Bayes against random search on a neural network with 20 mixed parameters, on digits."""

import mlp
import numpy as np
from comparison import compare
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import parbo
from parbo import Choice, Float, Int

images, labels = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(
    np.float32(images / 16), labels, train_size=400, stratify=labels, random_state=0
)


def layer_space(name, most_dropout):
    return {
        f"{name}_drop_rate": Float(0, most_dropout),
        f"{name}_num_units": Int(32, 512, log=True),
        f"{name}_w_reg": Float(1e-10, 1e-1, log=True),
        f"{name}_is_batch": Choice([True, False]),
        f"{name}_activation": Choice(["relu", "sigmoid", "tanh"]),
    }


SPACE = {
    "num_hidden_layers": Int(0, 5),
    "batch_size": Int(16, 128, log=True),
    "learning_rate": Float(1e-5, 1e-1, log=True),
    "epochs": Int(10, 250, log=True),
    "optimizer": Choice(["rmsprop", "sgd", "adam", "adadelta"]),
    **layer_space("input", 0.5),
    **layer_space("hidden", 0.75),
    **layer_space("output", 0.5) | {"output_num_units": 10, "output_activation": "softmax"},
}


def accuracy(params):
    rng = np.random.default_rng(parbo.current_trial().seed)
    training = params["optimizer"], params["learning_rate"]
    layers, width = [], images.shape[1]
    for name in ["input_", *["hidden_"] * params["num_hidden_layers"], "output_"]:
        settings = {key.removeprefix(name): v for key, v in params.items() if key.startswith(name)}
        layers.append(mlp.Layer(width, training, rng, **settings))
        width = settings["num_units"]
    for _ in range(params["epochs"]):
        mlp.train_epoch(layers, x_train, y_train, params["batch_size"], rng)
    return np.mean(mlp.forward(layers, x_test).argmax(axis=1) == y_test)


if __name__ == "__main__":
    compare("network", accuracy, SPACE, ["bayes", "random"], trials=50, seeds=3)
