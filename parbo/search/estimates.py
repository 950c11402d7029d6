"""What the results say of a point, with an honest interval, and which tried point is best."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from parbo.record.trial import Trial
from parbo.search.gp.layout import Layout
from parbo.search.gp.settings import KernelLike, check_kernel
from parbo.search.state import SearchState
from parbo.space.space import Params

if TYPE_CHECKING:
    from parbo.search.gp.ensemble import Ensemble

_CAUTION = 0.5  # standard deviations: of two points that look alike, take the better known one
# Part of what the GP takes for noise belongs to the point. So a point's own results move its score,
# by this many of the GP's deviations for one of the noise. That fades as the GP becomes sure.
_OWN_WEIGHT = 0.4
_FINALISTS = 500  # points that every GP is asked about, of those that one GP likes best


class Estimator:
    """Answers from the results of a search as they now stand. It never alters the search."""

    def __init__(self, search: SearchState, kernel: KernelLike | None) -> None:
        self.search = search
        self._kernel = check_kernel(kernel)
        self._ensembles: dict[int, Ensemble] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ensembles": {}}

    def predict(self, params: Params, goal: int) -> list[float]:
        """The expected loss of the goal with this index, and the ends of its 95% interval."""
        point = np.array([self.search.space.encode(params)])
        losses: list[float] = self._ensemble(goal).estimate(point)[:, 0].tolist()
        return losses

    def recommend(self) -> Trial | None:
        """Of the trials that may lead, the one whose expected loss is likeliest to be low."""
        search = self.search
        rows = np.flatnonzero(search.contenders)
        if not len(rows):
            return None
        members = self._ensemble(0).members
        rows = rows[np.argsort(search.losses[rows], kind="stable")]  # the best of any repeats first
        rows = rows[np.argsort(members[0].mean(search.points[rows]), kind="stable")[:_FINALISTS]]
        _, point, repeats = np.unique(
            search.points, axis=0, return_inverse=True, return_counts=True
        )
        point = point.ravel()
        scores = np.zeros(len(rows))
        for member in members:
            mean, deviation = member.predict(search.points[rows])
            own = (np.bincount(point, member.draw.warp.apply(search.losses)) / repeats)[point[rows]]
            luck = (own - mean) / np.sqrt(member.draw.noise / repeats[point[rows]] + deviation**2)
            scores += mean + deviation * (_CAUTION + _OWN_WEIGHT * luck)
        return search.result_trial(rows[np.argmin(scores)])

    def _ensemble(self, goal: int) -> Ensemble:
        from parbo.search.gp.ensemble import Ensemble  # it loads GPy, which takes a second or two

        points, losses = self.search.points, self.search.results.values(goal)
        last = self._ensembles.get(goal)
        if last is None or last.results != len(losses):
            layout = Layout.of(self.search.space)
            self._ensembles[goal] = Ensemble(layout, self._kernel, points, losses, last)
        return self._ensembles[goal]
