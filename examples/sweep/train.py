"""The objective of sweep.toml."""

from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def score(params):
    model = make_pipeline(StandardScaler(), SVC(**params))
    return cross_val_score(model, *load_wine(return_X_y=True)).mean()
