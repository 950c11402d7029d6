"""`Optimizer(...).search(...)`: an object-style front end to `optimize`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from parbo import checks
from parbo.api import new_folder, optimize
from parbo.options import StudyOptions, declared
from parbo.record.trial import FINISHED
from parbo.run.worker.evaluation import Objective
from parbo.search.state import Sampler
from parbo.space.space import Params, Space, SpaceLike
from parbo.study.opening import sampler_for
from parbo.study.study import Study


class Optimizer:
    """`r_min` is `initial_trials` and `num_grid` is `grid_points`; `optimize` gets the rest."""

    def __init__(
        self,
        score_func: Objective,
        space: SpaceLike,
        sampler: str | Sampler = "bayes",
        *,
        r_min: int | None = None,
        num_grid: int | None = None,
        maximize: bool = False,
        **options: Any,
    ) -> None:
        checks.all_of("option", options, declared())
        self.study: Study | None = None
        self._objective = score_func
        self._space = Space(space)
        search: dict[str, Any] = {
            "goals": "max" if checks.flag("maximize", maximize) else "min",
            "sampler": sampler,
            "initial_trials": r_min,
            "grid_points": num_grid,
        }
        sampler_for(self._space, StudyOptions(**search))  # so that a mistake fails on this line
        if "seed" not in options:  # lets np.random.seed(0) beforehand fix the search
            search["seed"] = int(np.random.randint(2**31))  # noqa: NPY002
        self._options: dict[str, Any] = search | {"path": new_folder(Path())} | options

    def search(self, num_iter: int = 10, **options: Any) -> tuple[Params, float | None]:
        """Evaluate `num_iter` points, or that many more, and return the best params and score."""
        trials = checks.whole("num_iter", num_iter, 1)
        trials += self.study.history.finished if self.study else 0
        self.study = optimize(
            self._objective, self._space, trials=trials, **self._options | options
        )
        return dict(self.study.best.params), self.study.best.value

    @property
    def results(self) -> tuple[list[Params], list[float]]:
        """The best params and the best score so far, after each evaluation that gave one."""
        params: list[Params] = []
        scores: list[float] = []
        if self.study is not None:
            loss = self.study.history.loss
            for trial in sorted(self.study.trials, key=lambda trial: trial.ended or 0.0):
                value = trial.value if self.study.history.may_lead(trial) else None
                if value is not None and (not scores or loss(value) < loss(scores[-1])):
                    params.append(dict(trial.params))
                    scores.append(value)
                elif scores and trial.state in FINISHED:
                    params.append(params[-1])
                    scores.append(scores[-1])
        return params, scores
