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
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import parbo
from parbo.integrations.sklearn import BayesSearchCV

pytestmark = pytest.mark.slow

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


@pytest.mark.extended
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
    assert search.study_.best.folder is None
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


@pytest.mark.filterwarnings("ignore")
def test_a_score_that_fails_costs_a_candidate_none_of_its_others():
    scoring = {"accuracy": "accuracy", "broken": lambda *_: 1 / 0}
    search = BayesSearchCV(SVC(), {"C": [1, 2]}, scoring=scoring, refit="accuracy", cv=2)
    assert_as_scikit_learn_finds(search.fit(X, Y))


def test_equal_numbers_of_two_types_stay_two_candidates():
    space = {"max_features": [1, 1.0, 1], "criterion": ["gini", "gini"]}
    search = BayesSearchCV(DecisionTreeClassifier(), param_distributions=space, cv=2)
    found = clone(search).fit(X, Y).cv_results_["params"]
    assert [repr(params["max_features"]) for params in found] in (["1", "1.0"], ["1.0", "1"])
    with pytest.raises(TypeError, match="give the space once"):
        search.set_params(space=space).fit(X, Y)


def test_the_estimators_usable_params_are_the_first_candidate():
    space = {"C": stats.expon(scale=2), "gamma": stats.loguniform(0.01, 1), "degree": [2, 3, 4, 5]}
    space |= {"tol": parbo.Float(1e-4, 1, default=0.5), "coef0": stats.uniform(1, 2)}
    first = BayesSearchCV(SVC(C=0.3), space, n_iter=1, cv=2).fit(X, Y).best_params_
    assert first == {"C": 0.3, "gamma": pytest.approx(0.1), "degree": 3, "tol": 0.5, "coef0": 2}


def test_each_dict_is_tried_early_with_the_params_of_its_own_step():
    space = [
        {"model": [LogisticRegression(C=0.01)], "model__C": C["C"]},
        {"model": [DecisionTreeClassifier(max_depth=2)], "model__max_depth": range(1, 9)},
        {"model__C": C["C"]},
        {},
    ]
    search = BayesSearchCV(Pipeline([("model", SVC(C=5))]), space, n_iter=4, cv=2).fit(X, Y)
    found = [list(params.values())[-1:] for params in search.cv_results_["params"]]
    assert found == [[5], [0.01], [2], []]


def test_a_distribution_of_the_users_own_gives_only_its_values():
    sparse = stats.rv_discrete(values=([1, 10, 100], [0.2, 0.3, 0.5]))
    search = BayesSearchCV(SVC(), {"C": sparse}, cv=2).fit(X, Y)
    assert sorted(search.cv_results_["param_C"]) == [1, 10, 100]


def test_the_private_names_of_scikit_learn_are_still_there():
    methods = ["_validate_params", "_get_scorers", "_get_routed_params_for_fit", "_format_results"]
    for name in [*methods, "_check_refit_for_multimetric", "_select_best_index"]:
        assert callable(getattr(RandomizedSearchCV, name))
    search = BayesSearchCV(SVC(), {"C": [1]}, scoring=["accuracy"], refit=False, cv=2).fit(X, Y)
    assert list(search.scorer_) == ["accuracy"]  # the rest is imported or called by any fit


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
    with pytest.raises(ValueError, match="cannot resume"):
        search.fit(2 * X, Y)


@pytest.mark.extended
def test_candidates_run_on_ray_with_routed_metadata(joined_ray):
    with sklearn.config_context(enable_metadata_routing=True):
        svc = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        fit_params = {"groups": GROUPS, "sample_weight": 1.0 + GROUPS}
        search = BayesSearchCV(Pipeline([("svc", svc)]), {"svc__C": C["C"]}, n_jobs=2)
        search.set_params(cv=GroupKFold(3)).fit(X, Y, **fit_params)
        assert_as_scikit_learn_finds(search, **fit_params)
    elsewhere = BayesSearchCV(SVC(), C, n_iter=2, n_jobs=2, scoring=lambda *_: os.getpid())
    assert os.getpid() not in elsewhere.fit(X, Y).cv_results_["split0_test_score"]
