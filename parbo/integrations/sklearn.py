"""`BayesSearchCV`: stands in for scikit-learn's `RandomizedSearchCV`."""

from __future__ import annotations

import copy
import math
import numbers
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import _validation, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_method_params

from parbo import checks
from parbo.api import optimize
from parbo.errors import RunFailed, TrialFailed
from parbo.record.trial import FINISHED, Trial
from parbo.space.parameters import Choice, Float, Int, Ordinal, Parameter
from parbo.space.space import Params, Space
from parbo.study.study import Study

_TAIL = 0.001  # of a distribution without bounds, at each end, is not searched
_BRANCH = "(dict)"  # the parameter that picks from a list of dicts


class AllFitsFailed(ValueError, TypeError):
    """Both, as scikit-learn's callers expect one for bad values and the other for bad types."""


class BayesSearchCV(BaseSearchCV):  # type: ignore[misc]
    """Bayesian search of an estimator's parameters by cross-validation.

    `space` holds parbo's parameters, lists and SciPy's distributions. With `n_jobs` other than
    None or 1, candidates run asynchronously on Ray. `options` go to `parbo.optimize`. The rest is
    as in `RandomizedSearchCV`, and so are the fitted attributes, with `study_` besides.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "space": [dict, list],
        "n_iter": [Interval(numbers.Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "options": [dict, None],
    }

    def __init__(
        self,
        estimator: Any,
        space: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.space, self.n_iter, self.random_state, self.options = (
            space,
            n_iter,
            random_state,
            options,
        )
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        # The base class evaluates in batches, each of which waits for its slowest candidate.
        self._validate_params()
        scorers, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **routed.splitter.split))
        if not splits:
            raise ValueError("cv gave no splits; pass a list, since a generator serves one fit")
        settings = {
            "scorer": scorers,
            "fit_params": dict(routed.estimator.fit),
            "score_params": dict(routed.scorer.score),
            "return_train_score": self.return_train_score,
            "error_score": self.error_score,
            "return_times": True,
            "parameters": None,
            "verbose": 0,
        }
        translation = _Translation(self.space)
        objective = _CrossValidation(
            clone(self.estimator), X, y, splits, settings, translation, self.refit, get_config()
        )
        self.study_ = self._search(objective)

        trials = [trial for trial in self.study_.trials if trial.state in FINISHED]
        trials = [trial for trial in trials if not trial.imported]
        folds = [fold for trial in trials for fold in objective.folds_of(trial)]
        try:
            _validation._warn_or_raise_about_fit_failures(folds, self.error_score)
        except ValueError as error:
            raise AllFitsFailed(error) from None
        _validation._insert_error_scores(folds, self.error_score)
        self.n_splits_ = len(splits)
        self.scorer_ = getattr(scorers, "_scorers", scorers)
        self.multimetric_ = isinstance(folds[0]["test_scores"], dict)
        candidates = [translation.candidate(trial.params) for trial in trials]
        self.cv_results_ = self._format_results(candidates, len(splits), folds)
        self._choose_and_refit(X, y, routed.estimator.fit)
        return self

    def _search(self, objective: _CrossValidation) -> Study:
        def check(trial: Trial) -> None:
            if (trial.error or "").startswith("Traceback"):
                objective(trial.params)  # here, so that the caller gets the exception itself
            if trial.error and self.error_score == "raise":
                raise ValueError(f"candidate {trial.id} failed: {trial.error}")
            given.get("callback", lambda trial: None)(trial)

        given = self.options or {}
        options = {
            "trials": self.n_iter,
            "workers": _workers(self.n_jobs),
            "progress": self.verbose > 0,
            "seed": check_random_state(self.random_state).randint(2**31),
        }
        if "path" in given:  # results on other data must not be resumed
            options["objective_version"] = joblib.hash(replace(objective, translation=None))
        else:
            options["path"] = tempfile.mkdtemp(prefix="parbo-")
        options |= given | {"callback": check}
        study = None
        try:
            study = optimize(
                objective, objective.translation.space, goals={"score": "max"}, **options
            )
        except RunFailed as error:
            study = error.study
        finally:
            is_interrupted = study is not None and study.stop_reason == "interrupted"
            if "path" not in given and not is_interrupted:
                shutil.rmtree(options["path"], ignore_errors=True)
        if is_interrupted:
            raise KeyboardInterrupt
        if "path" not in given:
            study.path = study.journal = None
        return study

    def _choose_and_refit(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        results, metric = self.cv_results_, self.refit if self.multimetric_ else "score"
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            began = time.time()
            best.fit(*((X,) if y is None else (X, y)), **fit_params)
            self.best_estimator_, self.refit_time_ = best, time.time() - began
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_


def _workers(n_jobs: int | None) -> int | None:
    if n_jobs in (None, 1):
        return 0
    return None if n_jobs == -1 else int(joblib.effective_n_jobs(n_jobs))


@dataclass(frozen=True)
class _CrossValidation:
    estimator: Any
    X: Any
    y: Any
    splits: list[tuple[Any, Any]]
    settings: dict[str, Any]
    translation: Any
    refit: Any
    config: dict[str, Any]  # scikit-learn's, which a worker would not have

    def __call__(self, params: Params) -> dict[str, Any]:
        with config_context(**self.config):
            candidate = clone(self.translation.candidate(params), safe=False)
            estimator = clone(self.estimator).set_params(**candidate)
            folds = [self._fold(clone(estimator), *split) for split in self.splits]
        score = np.mean([self._guiding(fold["test_scores"]) for fold in folds])
        return {"score": score, "folds": folds}

    def _fold(self, estimator: Any, train: Any, test: Any) -> Any:
        settings = self.settings | {"train": train, "test": test}
        is_fatal = settings["error_score"] != "raise" and math.isnan(settings["error_score"])
        if is_fatal:  # the mean would be NaN, whatever the other folds gave
            settings["error_score"] = "raise"
        try:
            return _validation._fit_and_score(estimator, self.X, self.y, **settings)
        except Exception:
            if is_fatal:
                raise TrialFailed(f"a fold failed:\n{traceback.format_exc()}") from None
            raise

    def _guiding(self, scores: Any) -> Any:
        """Of several scores, the one that `refit` names, or else the first."""
        if not isinstance(scores, dict):
            return scores
        name = self.refit if isinstance(self.refit, str) else next(iter(scores))
        return scores[checks.one_of("score for refit", name, scores)]

    def folds_of(self, trial: Trial) -> list[dict[str, Any]]:
        if trial.state == "done":
            return [dict(fold) for fold in trial.metrics["folds"]]
        names = ["test_scores", "train_scores"][: 1 + self.settings["return_train_score"]]
        failed = {"fit_error": trial.error, "fit_time": 0.0, "score_time": 0.0}
        return [failed | dict.fromkeys(names, self.settings["error_score"]) for _ in self.splits]


class _Translation:
    """Between a space as `RandomizedSearchCV` takes it, and one of parbo's."""

    def __init__(self, given: Any) -> None:
        self._sources: dict[str, tuple[str, Callable[[Any], Any] | None]] = {}
        is_list = isinstance(given, list)
        if is_list and all(isinstance(entry, dict) and "domain" in entry for entry in given):
            self.space = Space(given)
            return
        branches = given if is_list else [given]
        entries = {_BRANCH: Choice(range(len(branches)))} if len(branches) > 1 else {}
        for index, branch in enumerate(branches):
            prefix = f"{index}:" if len(branches) > 1 else ""
            for name, values in branch.items():
                with checks.at(f"parameter {name!r}"):
                    kind, convert = _parameter(values)
                if prefix:
                    kind = _within(kind, index)
                entries[prefix + name], self._sources[prefix + name] = kind, (name, convert)
        self.space = Space(entries)

    def candidate(self, params: Params) -> Params:
        candidate = {}
        for key, value in params.items():
            if key != _BRANCH:
                name, convert = self._sources.get(key, (key, None))
                candidate[name] = value if convert is None else convert(value).item()
        return candidate


def _within(kind: Any, branch: int) -> Any:
    kind = copy.copy(kind) if isinstance(kind, Parameter) else Choice([kind])
    when = {f"{branch}:{parent}": values for parent, values in kind.when.items()}
    object.__setattr__(kind, "when", when | {_BRANCH: [branch]})
    return kind


def _parameter(values: Any) -> tuple[Any, Callable[[Any], Any] | None]:
    """The parameter to search, and what turns its value into the estimator's, if anything."""
    if isinstance(values, Sequence | np.ndarray) and not isinstance(values, str):
        is_ordered = all(not isinstance(v, bool) and isinstance(v, numbers.Real) for v in values)
        return (Ordinal(sorted(set(values))) if is_ordered else Choice(values)), None
    if not hasattr(values, "rvs"):
        return values, None
    if not hasattr(values, "dist"):
        raise TypeError(
            "its range is unknown; give a SciPy distribution, or parbo.Float(low, high)"
        )
    name, (low, high) = values.dist.name, values.support()
    if name in ("uniform", "loguniform", "reciprocal"):
        return Float(low, high, log=name != "uniform"), None
    if hasattr(values, "pmf"):
        return Int(*((low, high) if name == "randint" else values.ppf([_TAIL, 1 - _TAIL]))), None
    return Float(_TAIL, 1 - _TAIL), values.ppf
