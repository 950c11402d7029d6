"""With a budget of time, the search tries small forests first and large ones where they matter."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import parbo

x_train, x_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

SPACE = {
    "n_estimators": parbo.Int(2, 300, log=True),
    "max_features": parbo.Float(0.02, 1.0, log=True),
    "min_samples_leaf": parbo.Int(1, 30, log=True),
}


def accuracy(params):
    forest = RandomForestClassifier(**params, random_state=0)
    return forest.fit(x_train, y_train).score(x_test, y_test)


if __name__ == "__main__":
    study = parbo.maximize(accuracy, SPACE, time_limit=6, workers=0)
    print(
        f"Best accuracy {study.best.value:.4f} in {len(study.trials)} trials: {study.best.params}"
    )
