"""Every private name of scikit-learn that parbo uses.

They are what makes `cv_results_`, metadata routing and the errors the same as in its own searches.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from sklearn.model_selection import _validation
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_method_params

Fold = dict[str, Any]  # one fit's scores, times and error


def fit_and_score(estimator: Any, X: Any, y: Any, **settings: Any) -> Fold:
    fold: Fold = _validation._fit_and_score(estimator, X, y, **settings)
    return fold


class Search(BaseSearchCV):  # type: ignore[misc]
    """scikit-learn's base class of searches, with plain names for the steps of its `fit`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "space": [dict, list, None],
        "param_distributions": [dict, list, None],
        "n_iter": [Interval(numbers.Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "options": [dict, None],
    }

    def _checked_scorer(self) -> Any:
        """Check the arguments, and give one scorer, which may give several scores."""
        self._validate_params()
        return self._get_scorers()[0]

    def _routed(self, X: Any, params: Mapping[str, Any]) -> Any:
        """The keywords of `fit`, shared out to the estimator, the scorer and the splitter."""
        return self._get_routed_params_for_fit(_check_method_params(X, params=params))

    def _report_failures(self, folds: list[Fold]) -> None:
        """Warn of failed fits, or raise ValueError if all have failed."""
        _validation._warn_or_raise_about_fit_failures(folds, self.error_score)

    def _set_results(self, scorer: Any, candidates: Sequence[Any], folds: list[Fold]) -> None:
        """Set the fitted attributes that need no further fit."""
        _validation._insert_error_scores(folds, self.error_score)
        self.n_splits_ = len(folds) // len(candidates)
        self.scorer_ = getattr(scorer, "_scorers", scorer)
        self.multimetric_ = isinstance(folds[0]["test_scores"], dict)
        if self.multimetric_:
            self._check_refit_for_multimetric(folds[0]["test_scores"])
        self.cv_results_ = results = self._format_results(candidates, self.n_splits_, folds)
        if self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
