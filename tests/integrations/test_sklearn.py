import os
import pickle

import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import parbo
from parbo.integrations.sklearn import BayesSearchCV

X, Y = load_iris(return_X_y=True)
GROUPS = np.arange(len(Y)) % 6
C = {"C": parbo.Float(1e-3, 1e3, log=True)}


def assert_as_scikit_learn_finds(search, **fit_params):
    """Every score equals that of scikit-learn's own search of the same candidates."""
    grid = [{name: [v] for name, v in params.items()} for params in search.cv_results_["params"]]
    names = ("cv", "scoring", "refit", "return_train_score", "error_score")
    twin = GridSearchCV(search.estimator, grid, **{name: getattr(search, name) for name in names})
    twin.fit(X, Y, **fit_params)
    assert set(search.cv_results_) == set(twin.cv_results_)
    for name, expected in twin.cv_results_.items():
        if "test_" in name or "train_" in name:
            np.testing.assert_allclose(search.cv_results_[name], expected, err_msg=name)
    assert (search.best_index_, search.best_score_) == (twin.best_index_, twin.best_score_)
    assert search.score(X, Y) == twin.score(X, Y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "name"), [(LogisticRegression(), "C"), (Ridge(), "alpha")])
def test_it_passes_the_estimator_checks_that_randomized_search_passes(estimator, name):
    def failures(kind):
        search = kind(estimator, {name: [0.1, 1.0]}, n_iter=2, cv=2)
        with threadpool_limits(1):  # threads that spin make this slow on a busy machine
            checked = check_estimator(search, on_fail=None)
        assert len(checked) > 40
        return {check["check_name"] for check in checked if check["status"] == "failed"}

    assert failures(BayesSearchCV) <= failures(RandomizedSearchCV)


def test_a_pipeline_with_groups_weights_and_several_scores():
    pipeline = Pipeline([("scale", "passthrough"), ("svc", SVC())])
    space = {
        "scale": ["passthrough", StandardScaler()],
        "svc__C": stats.loguniform(1e-2, 1e2),
        "svc__gamma": stats.expon(scale=0.1),
        "svc__kernel": parbo.Choice(["rbf", "poly"]),
        "svc__degree": parbo.Int(2, 3, when={"svc__kernel": "poly"}),
    }
    options = {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro", "cv": GroupKFold(3)}
    search = BayesSearchCV(pipeline, space, random_state=0, return_train_score=True, **options)
    fit_params = {"groups": GROUPS, "svc__sample_weight": 1.0 + GROUPS}
    assert_as_scikit_learn_finds(search.fit(X, Y, **fit_params), **fit_params)
    assert search.study_.best.value == pytest.approx(search.best_score_)
    again = clone(search).fit(X, Y, **fit_params)
    assert repr(again.cv_results_["params"]) == repr(search.cv_results_["params"])
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()
    assert os.listdir() == []


def test_a_list_of_dicts_keeps_each_ones_parameters_together():
    space = [
        {"kernel": ["linear"], "C": [1, 10]},
        {"kernel": "poly", "C": [0.5], "degree": stats.randint(2, 4)},
    ]
    search = BayesSearchCV(SVC(), space, n_iter=9, cv=2).fit(X, Y)
    assert sorted(tuple(params.values()) for params in search.cv_results_["params"]) == [
        *(("linear", 1), ("linear", 10)),
        *(("poly", 0.5, 2), ("poly", 0.5, 3)),
    ]


@pytest.mark.filterwarnings("ignore:One or more", "ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_failed_fit_gets_the_error_score(error_score):
    options = {"scoring": ["accuracy"], "refit": "accuracy", "error_score": error_score}
    with pytest.warns(FitFailedWarning, match="5 fits failed"):
        search = BayesSearchCV(SVC(), {"C": [-1, 1]}, **options).fit(X, Y)
    assert_as_scikit_learn_finds(search)


def test_mistakes_are_raised_as_scikit_learn_raises_them():
    with pytest.raises(ValueError, match="Invalid parameter 'c'"):
        BayesSearchCV(SVC(), {"c": [1, 2]}).fit(X, Y)
    with pytest.raises(ValueError, match="All the 10 fits failed"):
        BayesSearchCV(SVC(), {"C": [-1, -2]}).fit(X, Y)
    with pytest.raises(TypeError, match="'C' parameter of SVC"):
        BayesSearchCV(SVC(), {"C": [-1, 1]}, error_score="raise").fit(X, Y)


def test_a_kept_study_resumes_only_on_the_same_data():
    search = BayesSearchCV(SVC(), C, n_iter=3, options={"path": "study"})
    first = search.fit(X, Y).cv_results_["params"]
    assert search.set_params(n_iter=5).fit(X, Y).cv_results_["params"][:3] == first
    assert_as_scikit_learn_finds(search)
    with pytest.raises(ValueError, match="use another path"):
        search.fit(2 * X, Y)


def test_candidates_run_on_ray_with_routed_metadata(joined_ray):
    with sklearn.config_context(enable_metadata_routing=True):
        svc = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        fit_params = {"groups": GROUPS, "sample_weight": 1.0 + GROUPS}
        search = BayesSearchCV(Pipeline([("svc", svc)]), {"svc__C": C["C"]}, n_jobs=2)
        search.set_params(cv=GroupKFold(3)).fit(X, Y, **fit_params)
        assert_as_scikit_learn_finds(search, **fit_params)
    elsewhere = BayesSearchCV(SVC(), C, n_iter=2, n_jobs=2, scoring=lambda *_: os.getpid())
    assert os.getpid() not in elsewhere.fit(X, Y).cv_results_["split0_test_score"]
