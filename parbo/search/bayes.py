"""Bayesian search: a space-filling start, then the point that the model's score favours."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import ThreadpoolController

from parbo import checks
from parbo.search.gp import settings
from parbo.search.gp.layout import Array, Layout
from parbo.search.gp.maximiser import Maximiser
from parbo.search.random import RandomSampler
from parbo.search.state import SearchState
from parbo.space.space import Params, Space

if TYPE_CHECKING:
    from parbo.search.hints import Hints
    from parbo.search.surrogates import Surrogates

_DEFAULT_INITIAL = 5  # few, since with several workers the design goes on until a result is in
_LEADERS = 10  # the best points, near which candidates are drawn
_HINTED_LEADERS = 2  # so that a hint that is given in mid-study still has its region searched
_MOST_TO_RANK = 2_000  # recent results from which leaders are taken, while none is feasible

# Shares of the proposals. The others search the whole space, for a better basin.
_SHARE_OF_BOX = 0.3
_SHARE_OF_TURNED = 0.7
_SHARE_OF_CLOUD = 0.4  # beside the box, where the objective is too rough for a turned region
_SHARE_OF_RESTART = 0.5  # while the first search is stalled; the others may yet get it going

_DRAWS = 64  # random points; enough that some are valid, untried and likely to succeed

# The design's first points keep to the middle of each range, as its ends are often terrible.
_INNER_TRIALS = 10
_INNER_SHARE = 0.7


@cache
def _blas() -> Any:
    BayesSampler.preload()  # the controller knows only the libraries that are loaded
    return ThreadpoolController().select(user_api="blas")


def _first_allowed(search: SearchState, points: Iterable[Array]) -> Params:
    """The first of the points that may be proposed, or else a random one."""
    allowed = filter(search.is_allowed, map(search.space.decode, points))
    return next(allowed, None) or RandomSampler().propose(search)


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
        self._hints: Hints | None = None
        self._surrogates: Surrogates | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_hints": None, "_surrogates": None}

    @staticmethod
    def preload() -> None:
        """Import SciPy and GPy, which takes a second or two."""
        importlib.import_module("parbo.search.surrogates")

    def propose(self, search: SearchState) -> Params:
        is_starting = self._is_starting(search)
        if is_starting and not (search.space.defaults or search.history.earlier):
            # This needs no model, so GPy need not load yet.
            return _first_allowed(search, self._from_design(search))
        with _blas().limit(limits=1):  # at these sizes more threads are slower
            if is_starting:
                return _first_allowed(search, self._from_hints(search))
            surrogates = self._current_surrogates(search)
            if self._is_turn_of_restart(search, surrogates):
                return self._from_restart(search, surrogates)
            return _first_allowed(search, self._ranked(search, surrogates))

    def _is_starting(self, search: SearchState) -> bool:
        """Whether it is too early for a model."""
        if search.taken < self._initial:
            return True
        if search.goals.bounds:  # any result shows where they may be met
            return not len(search.results)
        _, losses, eligible = search.model_data(0)
        if not eligible.any():
            return True
        is_plain = len(search.goals) == 1 and not search.failures.values(0).any()
        return is_plain and bool(losses.min() == losses.max())  # nothing to learn

    def _from_hints(self, search: SearchState) -> list[Array]:
        """The hints' untried points, or else the plain design."""
        start = self._current_hints(search).start(search)
        untried = [point for point in start if search.trial_at(search.space.decode(point)) is None]
        return untried or self._from_design(search)

    def _from_design(self, search: SearchState) -> list[Array]:
        """The next point of the design: the centre, then a Sobol sequence."""
        if search.taken == 0:
            return [np.full(self._layout.columns, 0.5)]
        if len(self._design) <= search.taken:
            from scipy.stats import qmc

            sobol = qmc.Sobol(self._layout.columns, seed=np.random.default_rng(search.seed))
            self._design = sobol.random_base2(search.taken.bit_length() + 1)
        point = self._design[search.taken - 1]
        if search.taken < _INNER_TRIALS:
            point = np.where(self._layout.is_choice, point, 0.5 + _INNER_SHARE * (point - 0.5))
        return [point]

    def _is_turn_of_restart(self, search: SearchState, first: Surrogates) -> bool:
        """Never on a rough objective, where a record is luck and its absence shows nothing."""
        if not first.region.is_turned or not first.has_stalled():
            return False
        return search.rng.random() < _SHARE_OF_RESTART

    def _from_restart(self, search: SearchState, first: Surrogates) -> Params:
        """The next point of the second search, which begins again whenever it stalls too."""
        if first.restarted is None or first.restarted.has_stalled():
            first.restarted = first.begun_afresh()
        second, rng = first.restarted, search.rng
        if second.goal_data().eligible.sum() >= _DEFAULT_INITIAL:
            points = self._ranked(search, second)
        else:  # the first search knows where trials fail or break a constraint
            anywhere = self._layout.snap(rng.random((_DRAWS, self._layout.columns)))
            points = first.criteria(is_local=False).lightly_ranked(anywhere, rng)
        params = _first_allowed(search, points)
        second.note_proposal(params)
        return params

    def _ranked(self, search: SearchState, surrogates: Surrogates) -> Array:
        """Candidates by their score, best first: of the whole space, or of the region."""
        from parbo.search.gp.score import scorer

        rng, running = search.rng, surrogates.running()
        region, lot = surrogates.region, rng.random()
        share = _SHARE_OF_TURNED if region.is_turned else _SHARE_OF_BOX
        is_local = lot < share and self._has_region(search, surrogates)
        criteria = surrogates.criteria(is_local)
        layout = region.layout if is_local else self._layout
        running = running[layout.contains(running)]
        score = scorer(criteria, running, self.acquisition, self.method, layout, rng)
        maximiser = Maximiser(score, layout, rng, search.is_valid_point)

        if is_local and region.is_turned:
            return maximiser.in_all_directions(criteria.contenders, region.spread)
        if not is_local and region.is_rough and lot > 1 - _SHARE_OF_CLOUD:
            return criteria.lightly_ranked(region.cloud.draw(_DRAWS, rng), rng)
        leaders = criteria.contenders[: _LEADERS if len(criteria.goals) == 1 else None]
        if not len(leaders):
            recent = search.points[-_MOST_TO_RANK:]
            leaders = recent[np.argsort(-criteria.log_feasible(recent))[:_LEADERS]]
        if not is_local:
            leaders = np.vstack([leaders, surrogates.hints.start(search)[:_HINTED_LEADERS]])
        return maximiser.along_axes(leaders, criteria.goals[0].length_scales)

    def _has_region(self, search: SearchState, surrogates: Surrogates) -> bool:
        """Whether the options allow a region of the better results, and there are enough."""
        if self.acquisition.name != "ei" or callable(self._kernel) or len(search.goals) > 1:
            return False
        return bool(surrogates.goal_data().eligible.sum() >= 2 * self._layout.columns + 10)

    def _current_surrogates(self, search: SearchState) -> Surrogates:
        from parbo.search.surrogates import Surrogates

        hints = self._current_hints(search)
        if self._surrogates is None or not self._surrogates.are_those_of(search, hints):
            self._surrogates = Surrogates(search, self._layout, self._kernel, hints)
        return self._surrogates

    def _current_hints(self, search: SearchState) -> Hints:
        from parbo.search.hints import Hints

        if self._hints is None or not self._hints.are_those_of(search):
            self._hints = Hints(search, self._layout)
        self._hints.weigh(search)
        return self._hints
