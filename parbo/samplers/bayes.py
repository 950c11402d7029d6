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
from parbo.bayes import settings
from parbo.bayes.layout import Array, Layout
from parbo.bayes.maximiser import ranked_candidates
from parbo.parameters import Choice
from parbo.samplers.random import RandomSampler
from parbo.samplers.state import SearchState
from parbo.space import Params, Space

if TYPE_CHECKING:
    from parbo.bayes.model import Belief, Model

_MOST_DEFAULT_INITIAL = 20


@cache
def _blas() -> Any:
    BayesSampler.preload()  # the controller knows only the libraries that are loaded
    return ThreadpoolController().select(user_api="blas")


class BayesSampler:
    def __init__(
        self,
        space: Space,
        *,
        initial_trials: int | None = None,
        acquisition: settings.AcquisitionLike | None = None,
        batch_method: settings.BatchMethodLike | None = None,
        kernel: settings.KernelLike | None = None,
    ) -> None:
        kinds = space.searched.values()
        choices = [isinstance(kind, Choice) for kind in kinds]
        self._layout = Layout([kind.size for kind in kinds], choices, space.snap)
        given = initial_trials is not None
        self._initial = checks.whole("initial_trials", initial_trials, 0) if given else None
        self._acquisition = settings.read_setting("acquisition", settings.Acquisition, acquisition)
        self._method = settings.read_setting("batch_method", settings.BatchMethod, batch_method)
        self._kernel = settings.check_kernel(kernel)
        if callable(self._kernel):
            from parbo.bayes.fit import users_kernel

            users_kernel(self._kernel, self._layout)
        self._design = np.empty((0, 0))
        self._model: tuple[SearchState, Model] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_model": None}

    @staticmethod
    def preload() -> None:
        """Import SciPy and GPy, which takes a second or two."""
        importlib.import_module("parbo.bayes.running")

    def propose(self, search: SearchState) -> Params:
        points = self._from_design(search) if self._is_starting(search) else self._ranked(search)
        new = filter(search.is_new, map(search.space.decode, points))
        return next(new, None) or RandomSampler().propose(search)

    def predict(self, search: SearchState, params: Params) -> list[float]:
        """The estimated loss, and the ends of its 95% interval."""
        with self._belief(search) as belief:
            mean, deviation = belief.posterior.predict(np.array([search.space.encode(params)]))
            losses: list[float] = belief.warp.undo(mean + deviation * [0, -1.96, 1.96]).tolist()
            return losses

    def _is_starting(self, search: SearchState) -> bool:
        initial, losses = self._initial, search.losses
        if initial is None:
            initial = min(max(5, len(search.space.searched) + 1), _MOST_DEFAULT_INITIAL)
        if search.taken < initial or not len(losses):
            return True
        return not len(search.failed) and bool(losses.min() == losses.max())  # nothing to learn

    def _from_design(self, search: SearchState) -> Array:
        """The centre, then a Sobol sequence."""
        columns = len(search.space.searched)
        if search.taken == 0:
            return np.full((1, columns), 0.5)
        if len(self._design) <= search.taken:
            from scipy.stats import qmc

            sobol = qmc.Sobol(columns, rng=search.seed)
            self._design = sobol.random_base2(search.taken.bit_length() + 1)
        return self._design[search.taken - 1 : search.taken]

    def _ranked(self, search: SearchState) -> Array:
        from parbo.bayes.running import scorer

        with self._belief(search) as belief:
            layout = self._layout
            rng, scales = search.rng, belief.posterior.factor.covariance.length_scales
            score = scorer(belief, search.running, self._acquisition, self._method, layout, rng)
            return ranked_candidates(score, belief.leaders, scales, layout, rng)

    @contextmanager
    def _belief(self, search: SearchState) -> Iterator[Belief]:
        from parbo.bayes.model import Model

        if self._model is None or self._model[0] is not search:
            self._model = search, Model(self._layout, self._kernel)
        with _blas().limit(limits=1):  # at these sizes more threads are slower
            yield self._model[1].update(search.points, search.losses, search.failed)
