"""Tunes a network on Ray, with conditional parameters, early stopping and checkpoints."""

import pickle

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import parbo

EPOCHS = 40

images, labels = load_digits(return_X_y=True)
x_train, x_test, y_train, y_test = train_test_split(images / 16, labels, random_state=0)

SPACE = {
    "hidden_layer_sizes": parbo.Int(8, 128, log=True),
    "learning_rate_init": parbo.Float(1e-5, 1.0, log=True),
    "alpha": parbo.Float(1e-6, 10.0, log=True),
    "solver": parbo.Choice(["adam", "sgd"]),
    "beta_1": parbo.Float(0.5, 0.99, when={"solver": ["adam"]}),
    "momentum": parbo.Float(0.0, 0.99, when={"solver": ["sgd"]}),
}


def validation_loss(params):
    trial = parbo.current_trial()
    checkpoint = trial.folder / "checkpoint.pickle"
    model, done = MLPClassifier(**params, random_state=trial.seed), 0
    if checkpoint.exists():  # this trial was interrupted before
        model, done = pickle.loads(checkpoint.read_bytes())
    for epoch in range(done + 1, EPOCHS + 1):
        model.partial_fit(x_train, y_train, classes=range(10))
        partial = checkpoint.with_suffix(".partial")
        partial.write_bytes(pickle.dumps((model, epoch)))
        partial.replace(checkpoint)
        parbo.report(epoch, log_loss(y_test, model.predict_proba(x_test)))
    return log_loss(y_test, model.predict_proba(x_test))


if __name__ == "__main__":
    study = parbo.minimize(validation_loss, SPACE, trials=40, max_step=EPOCHS, workers=4)
    spent = sum(len(study.curve(trial)) for trial in study.trials)
    print(f"Best loss {study.best.value:.4f} at {study.best.params}")
    print(f"Trained {spent} of {EPOCHS * len(study.trials)} epochs")
