"""`BayesSearchCV`: stands in for scikit-learn's `RandomizedSearchCV`."""

from __future__ import annotations

import math
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state, indexable

from parbo.api import optimize
from parbo.errors import RunFailed
from parbo.integrations.sklearn.private import Fold, Search, fit_and_score
from parbo.integrations.sklearn.translation import Translation
from parbo.record import journal
from parbo.record.history import History
from parbo.record.trial import FINISHED, Trial
from parbo.space.space import Params
from parbo.study.recorder import Recorder
from parbo.study.study import Study


class AllFitsFailed(ValueError, TypeError):
    """Both, as scikit-learn's callers expect one for bad values and the other for bad types."""


class BayesSearchCV(Search):
    """Bayesian search of an estimator's parameters by cross-validation.

    `space`, or `param_distributions`, holds parbo's parameters, lists and SciPy's distributions.
    With `n_jobs` other than None or 1, candidates run asynchronously on Ray. `options` go to
    `parbo.optimize`. `pre_dispatch` has no effect. The rest is as in `RandomizedSearchCV`, and so
    are the fitted attributes, with `study_` besides.
    """

    def __init__(
        self,
        estimator: Any,
        space: Any = None,
        *,
        param_distributions: Any = None,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.space, self.param_distributions = space, param_distributions
        self.n_iter, self.random_state, self.options = n_iter, random_state, options
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and fit the best candidate on all the data if `refit` is set."""
        # Not the base class's `fit`, whose batches each wait for their slowest candidate.
        scorer = self._checked_scorer()
        if (self.space is None) == (self.param_distributions is None):
            raise TypeError("give the space once: as the second argument, or param_distributions")
        space = self.param_distributions if self.space is None else self.space
        translation = Translation(space, self.estimator)
        X, y = indexable(X, y)
        routed = self._routed(X, params)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(cv.split(X, y, **routed.splitter.split))
        if not splits:
            raise ValueError("cv gave no splits; pass a list, since a generator serves one fit")
        settings = {
            "scorer": scorer,
            "fit_params": dict(routed.estimator.fit),
            "score_params": dict(routed.scorer.score),
            "return_train_score": self.return_train_score,
            "error_score": self.error_score,
            "return_times": True,
            "parameters": None,
            "verbose": 0,
        }
        objective = _CrossValidation(
            clone(self.estimator), X, y, splits, settings, translation, self.refit, get_config()
        )
        self.study_ = self._search(objective)

        trials = [trial for trial in self.study_.trials if trial.state in FINISHED]
        trials = [trial for trial in trials if not trial.imported]
        folds = [fold for trial in trials for fold in objective.folds_of(trial)]
        try:
            self._report_failures(folds)
        except ValueError as error:
            raise AllFitsFailed(error) from None
        self._set_results(scorer, [translation.candidate(trial.params) for trial in trials], folds)
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        return self

    def _search(self, objective: _CrossValidation) -> Study:
        def check(trial: Trial) -> None:
            if trial.cause is not None and trial.cause.kind == "raised":
                objective(trial.params)  # again here, so that the caller gets the exception itself
            if trial.error and "folds" not in trial.metrics and self.error_score == "raise":
                raise ValueError(f"candidate {trial.id} failed: {trial.error}")
            if given.get("callback"):
                given["callback"](trial)

        given = self.options or {}
        options = {
            "trials": self.n_iter,
            "workers": _workers(self.n_jobs),
            "progress": self.verbose > 0,
            "seed": check_random_state(self.random_state).randint(2**31),
        }
        first = filter(given.get("valid") or bool, objective.translation.first_points())
        options |= given | {"callback": check, "enqueue": [*given.get("enqueue", ()), *first]}
        if "path" not in given:
            return _run_in_passing(objective, options)
        # Results on other data must not be resumed, but another space may be.
        version = joblib.hash(replace(objective, translation=None))
        return _unless_interrupted(_run(objective, {"objective_version": version} | options))

    def _refit(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        began = time.time()
        if y is None:
            best.fit(X, **fit_params)
        else:
            best.fit(X, y, **fit_params)
        self.best_estimator_, self.refit_time_ = best, time.time() - began
        if hasattr(best, "feature_names_in_"):
            self.feature_names_in_ = best.feature_names_in_


def _run(objective: _CrossValidation, options: dict[str, Any]) -> Study:
    try:
        return optimize(objective, objective.translation.space, goals={"score": "max"}, **options)
    except RunFailed as error:  # `fit` reports the failures in scikit-learn's way
        study: Study = error.study
        if study.stop_reason == "outage":  # its failures were taken back, so `fit` would see none
            raise
        return study


def _unless_interrupted(study: Study) -> Study:
    if study.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return study


def _run_in_passing(objective: _CrossValidation, options: dict[str, Any]) -> Study:
    """Run in a temporary folder, and return the study in memory. An interrupted one is kept."""
    folder = Path(tempfile.mkdtemp(prefix="parbo-"))
    try:
        study = _run(objective, options | {"path": folder})
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    history = _unless_interrupted(study).history
    replayed = History(history.definition, journal.read(folder).events, study.space)
    study.path, study.recorder = None, Recorder(replayed, valid=study.recorder.valid)
    shutil.rmtree(folder, ignore_errors=True)
    return study


def _workers(n_jobs: int | None) -> int | None:
    if n_jobs in (None, 1):
        return 0
    return None if n_jobs == -1 else int(joblib.effective_n_jobs(n_jobs))


@dataclass(frozen=True)
class _CrossValidation:
    """The objective: a candidate's mean score, and its folds for `cv_results_`."""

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

    def _fold(self, estimator: Any, train: Any, test: Any) -> Fold:
        return fit_and_score(estimator, self.X, self.y, train=train, test=test, **self.settings)

    def _guiding(self, scores: Any) -> Any:
        """Of several scores, the one that `refit` names, or else the first."""
        if not isinstance(scores, dict):
            return scores
        is_named = isinstance(self.refit, str) and self.refit in scores
        return scores[self.refit if is_named else next(iter(scores))]

    def folds_of(self, trial: Trial) -> list[Fold]:
        names = ["test_scores"]
        if self.settings["return_train_score"]:
            names.append("train_scores")
        if "folds" in trial.metrics:
            folds = trial.metrics["folds"]
            return [dict(fold) | {name: _with_nan(fold[name]) for name in names} for fold in folds]
        # It timed out or crashed.
        failed = {"fit_error": trial.error, "fit_time": 0.0, "score_time": 0.0}
        return [failed | dict.fromkeys(names, self.settings["error_score"]) for _ in self.splits]


def _with_nan(scores: Any) -> Any:
    """A journal holds None for a score that is not finite."""
    if isinstance(scores, Mapping):
        return {name: _with_nan(score) for name, score in scores.items()}
    return math.nan if scores is None else scores
