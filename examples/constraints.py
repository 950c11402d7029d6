"""The most accurate decision tree of at most 60 leaves."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import parbo

x_train, x_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

SPACE = {
    "max_depth": parbo.Int(2, 20),
    "min_samples_leaf": parbo.Int(1, 50, log=True),
    "min_samples_split": parbo.Int(2, 100, log=True),
}


def measure(params):
    tree = DecisionTreeClassifier(**params, random_state=0).fit(x_train, y_train)
    return {"accuracy": tree.score(x_test, y_test), "leaves": tree.get_n_leaves()}


def can_split(params):
    return params["min_samples_split"] >= 2 * params["min_samples_leaf"]


if __name__ == "__main__":
    study = parbo.optimize(
        measure,
        SPACE,
        goals={"accuracy": "max"},
        valid=can_split,  # known from the params, so never run
        constraints={"leaves": (None, 60)},  # known only from a result, so modelled
        trials=40,
        workers=0,
    )
    print(f"Best {study.best.metrics} at {study.best.params}")
