"""Distributed, batch-parallel Bayesian optimization."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parbo.api import maximize as maximize
    from parbo.api import minimize as minimize
    from parbo.api import optimize as optimize
    from parbo.errors import Pruned as Pruned
    from parbo.errors import RunFailed as RunFailed
    from parbo.errors import SpaceExhausted as SpaceExhausted
    from parbo.errors import Stop as Stop
    from parbo.errors import StudyInUse as StudyInUse
    from parbo.integrations.optimizer import Optimizer as Optimizer
    from parbo.record.trial import Trial as Trial
    from parbo.run.worker.current import current_trial as current_trial
    from parbo.run.worker.current import report as report
    from parbo.search.gp.settings import Acquisition as Acquisition
    from parbo.search.gp.settings import BatchMethod as BatchMethod
    from parbo.search.state import Sampler as Sampler
    from parbo.search.state import SearchState as SearchState
    from parbo.space.parameters import Choice as Choice
    from parbo.space.parameters import Float as Float
    from parbo.space.parameters import Int as Int
    from parbo.space.parameters import Ordinal as Ordinal
    from parbo.study.study import Prediction as Prediction
    from parbo.study.study import Recommendation as Recommendation
    from parbo.study.study import Study as Study
    from parbo.study.study import load as load
    from parbo.views.notebook import figures as figures

__version__ = "0.2.0"

# Names load on first use, so that the command line and Ray's workers import only what they need.
_NAMES = {
    "api": ["maximize", "minimize", "optimize"],
    "search.gp.settings": ["Acquisition", "BatchMethod"],
    "errors": ["Pruned", "RunFailed", "SpaceExhausted", "Stop", "StudyInUse"],
    "integrations.optimizer": ["Optimizer"],
    "space.parameters": ["Choice", "Float", "Int", "Ordinal"],
    "search.state": ["Sampler", "SearchState"],
    "study.study": ["Prediction", "Recommendation", "Study", "load"],
    "record.trial": ["Trial"],
    "views.notebook": ["figures"],
    "run.worker.current": ["current_trial", "report"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'parbo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"parbo.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
