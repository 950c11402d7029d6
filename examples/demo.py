"""Tunes a support vector machine on handwritten digits, with a local Ray."""

from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import parbo

images, labels = load_digits(return_X_y=True)

SPACE = {
    "C": parbo.Float(1e-3, 1e3, log=True),
    "gamma": parbo.Float(1e-6, 1e-1, log=True),
    "kernel": parbo.Choice(["rbf", "poly", "sigmoid"]),
    "degree": parbo.Int(2, 5, when={"kernel": ["poly"]}),
}


def accuracy(params):
    return cross_val_score(SVC(**params), images, labels, cv=3).mean()


if __name__ == "__main__":
    study = parbo.maximize(accuracy, SPACE, trials=40, workers=4)
    print(f"Best accuracy {study.best.value:.4f} at {study.best.params}")
    print(f"See the search with: parbo dashboard {study.path}")
