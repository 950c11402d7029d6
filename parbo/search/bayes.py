"""Bayesian search: a space-filling start, then the point that the model's score favours."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import ThreadpoolController

from parbo import checks
from parbo.record.trial import Trial
from parbo.search.gp import settings
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.maximiser import ranked_candidates
from parbo.search.random import RandomSampler
from parbo.search.state import SearchState
from parbo.space.space import Params, Space

if TYPE_CHECKING:
    from parbo.search.surrogates import Surrogates

_DEFAULT_INITIAL = 5  # few, since with several workers the design goes on until a result is in
_LEADERS = 10  # the best points, near which candidates are drawn
_SHARE_OF_LOCAL = 0.3  # of proposals; the others look for a better basin
_MOST_TO_RANK = 2_000  # results that the model is asked about at once
_MODEL_WEIGHT = 4  # in a recommendation, as this many of a point's own results
_FEWEST_TO_JUDGE = 3  # full results, before any trial is pruned
_BENEFIT_OF_DOUBT = 1.0  # standard deviations


@cache
def _blas() -> Any:
    BayesSampler.preload()  # the controller knows only the libraries that are loaded
    return ThreadpoolController().select(user_api="blas")


class BayesSampler:
    """Proposes the point with the highest score under GPs of the results."""

    learns = True  # its proposals depend on results, so they are best made late

    def __init__(
        self,
        space: Space,
        *,
        initial_trials: int | None = None,
        acquisition: settings.AcquisitionLike | None = None,
        batch_method: settings.BatchMethodLike | None = None,
        kernel: settings.KernelLike | None = None,
    ) -> None:
        self._layout = Layout.of(space)
        initial = _DEFAULT_INITIAL if initial_trials is None else initial_trials
        self._initial = checks.whole("initial_trials", initial, 0)
        self.acquisition = settings.read_setting("acquisition", settings.Acquisition, acquisition)
        self.method = settings.read_setting("batch_method", settings.BatchMethod, batch_method)
        self._kernel = settings.check_kernel(kernel)
        if callable(self._kernel):
            from parbo.search.gp.fit import users_kernel

            users_kernel(self._kernel, self._layout)
        self._design = np.empty((0, 0))
        self._models: Surrogates | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_models": None}

    @staticmethod
    def preload() -> None:
        """Import SciPy and GPy, which takes a second or two."""
        importlib.import_module("parbo.search.surrogates")

    def propose(self, search: SearchState) -> Params:
        points = self._from_design(search) if self._is_starting(search) else self._ranked(search)
        allowed = filter(search.is_allowed, map(search.space.decode, points))
        return next(allowed, None) or RandomSampler().propose(search)

    def is_hopeless(self, search: SearchState, trial_id: int) -> bool:
        """Whether a trial that has just passed a rung is unlikely to end as the best."""
        if search.steps is None or trial_id not in search.steps.at_rung:
            return False
        if search.contenders.sum() < _FEWEST_TO_JUDGE:
            return False
        if search.steps.at_rung[trial_id] < search.losses[search.contenders].min():
            return False  # the model is too quick to give up on a slow starter
        with self._modelled(search) as models:
            gp = models.metric(0, is_focused=True)
            mean, deviation = gp.posterior.predict(search.running_point(trial_id)[None])
            return bool(mean[0] - _BENEFIT_OF_DOUBT * deviation[0] > gp.best)

    def predict(self, search: SearchState, params: Params, goal: int) -> list[float]:
        """The estimated loss, and the ends of its 95% interval."""
        with self._modelled(search) as models:
            gp = models.metric(goal)
            mean, deviation = gp.posterior.predict(np.array([search.space.encode(params)]))
            losses: list[float] = gp.warp.undo(mean + deviation * [0, -1.96, 1.96]).tolist()
            return losses

    def recommend(self, search: SearchState) -> Trial | None:
        """The feasible point whose loss is likeliest to be low.

        Part of what the GP takes for noise belongs to the point, so its own results count extra.
        """
        rows = np.flatnonzero(search.contenders)
        if not len(rows):
            return None
        _, point, counts = np.unique(search.points, axis=0, return_inverse=True, return_counts=True)
        rows = rows[np.argsort(search.losses[rows])[:_MOST_TO_RANK]]
        with self._modelled(search) as models:
            gp = models.metric(0)
            mean, deviation = gp.posterior.predict(search.points[rows])
        own = np.bincount(point, gp.warp.apply(search.losses))[point[rows]]
        blend = (own + _MODEL_WEIGHT * mean) / (counts[point[rows]] + _MODEL_WEIGHT)
        return search.result_trial(rows[np.argmin(blend + 0.5 * deviation)])

    def _is_starting(self, search: SearchState) -> bool:
        losses = search.losses
        if search.taken < self._initial or not len(losses):
            return True
        is_plain = len(search.goals.required) == 1 and len(search.failures) == len(losses)
        return is_plain and bool(losses.min() == losses.max())  # nothing to learn

    def _from_design(self, search: SearchState) -> Array:
        """The centre, then a Sobol sequence."""
        columns = len(search.space.searched)
        if search.taken == 0:
            return np.full((1, columns), 0.5)
        if len(self._design) <= search.taken:
            from scipy.stats import qmc

            sobol = qmc.Sobol(columns, seed=np.random.default_rng(search.seed))
            self._design = sobol.random_base2(search.taken.bit_length() + 1)
        return self._design[search.taken - 1 : search.taken]

    def _ranked(self, search: SearchState) -> Array:
        from parbo.search.gp.score import scorer

        with self._modelled(search) as models:
            criteria, rng = models.criteria(self._looks_closer(search)), search.rng
            layout = models.region.layout if criteria.is_local else self._layout
            running = search.running
            running = running[layout.contains(running)]
            score = scorer(criteria, running, self.acquisition, self.method, layout, rng)
            leaders = criteria.contenders[: _LEADERS if len(criteria.goals) == 1 else None]
            if not len(leaders):
                recent = search.points[-_MOST_TO_RANK:]
                leaders = recent[np.argsort(-criteria.log_feasible(recent))[:_LEADERS]]
            scales = criteria.goals[0].length_scales
            return ranked_candidates(score, leaders, scales, layout, rng, search.is_valid_point)

    def _looks_closer(self, search: SearchState) -> bool:
        """Whether this proposal comes from the region of the better results."""
        if self.acquisition.name != "ei" or callable(self._kernel) or len(search.goals) > 1:
            return False
        is_ready = search.contenders.sum() >= 2 * self._layout.columns + 10
        return bool(is_ready) and search.rng.random() < _SHARE_OF_LOCAL

    @contextmanager
    def _modelled(self, search: SearchState) -> Iterator[Surrogates]:
        from parbo.search.surrogates import Surrogates

        if self._models is None or self._models.search is not search:
            self._models = Surrogates(search, self._layout, self._kernel)
        with _blas().limit(limits=1):  # at these sizes more threads are slower
            yield self._models
