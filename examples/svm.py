"""Bayes, random and grid search for an SVM's C and gamma, each across 13 orders of magnitude."""

from comparison import compare
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import parbo

data = make_classification(2500, 45, n_informative=5, n_redundant=5, random_state=0)
x_train, x_test, y_train, y_test = train_test_split(*data, test_size=0.2, random_state=0)

SPACE = {
    "C": parbo.Float(1e-8, 1e5, log=True),
    "gamma": parbo.Float(1e-8, 1e5, log=True),
    "kernel": "rbf",
}


def accuracy(params):
    model = SVC(**params, max_iter=200_000)  # at the largest C, a fit can take minutes
    return model.fit(x_train, y_train).score(x_test, y_test)


if __name__ == "__main__":
    compare("svm", accuracy, SPACE, ["bayes", "random", "grid"], trials=25, seeds=5, num_grid=5)
