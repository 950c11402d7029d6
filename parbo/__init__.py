"""Distributed, batch-parallel Bayesian optimization."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parbo.api import maximize as maximize
    from parbo.api import minimize as minimize
    from parbo.api import optimize as optimize
    from parbo.bayes.settings import Acquisition as Acquisition
    from parbo.bayes.settings import BatchMethod as BatchMethod
    from parbo.errors import Pruned as Pruned
    from parbo.errors import RunFailed as RunFailed
    from parbo.errors import SpaceExhausted as SpaceExhausted
    from parbo.errors import StudyInUse as StudyInUse
    from parbo.optimizer import Optimizer as Optimizer
    from parbo.parameters import Choice as Choice
    from parbo.parameters import Float as Float
    from parbo.parameters import Int as Int
    from parbo.parameters import Ordinal as Ordinal
    from parbo.samplers.state import Sampler as Sampler
    from parbo.samplers.state import SearchState as SearchState
    from parbo.study import Prediction as Prediction
    from parbo.study import Recommendation as Recommendation
    from parbo.study import Study as Study
    from parbo.study import load as load
    from parbo.trial import Trial as Trial
    from parbo.views.notebook import figures as figures
    from parbo.worker.evaluation import current_trial as current_trial
    from parbo.worker.evaluation import report as report

__version__ = "0.1.0"

# Names load on first use, so that the command line and Ray's workers import only what they need.
_NAMES = {
    "api": ["maximize", "minimize", "optimize"],
    "bayes.settings": ["Acquisition", "BatchMethod"],
    "errors": ["Pruned", "RunFailed", "SpaceExhausted", "StudyInUse"],
    "optimizer": ["Optimizer"],
    "parameters": ["Choice", "Float", "Int", "Ordinal"],
    "samplers.state": ["Sampler", "SearchState"],
    "study": ["Prediction", "Recommendation", "Study", "load"],
    "trial": ["Trial"],
    "views.notebook": ["figures"],
    "worker.evaluation": ["current_trial", "report"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'parbo' has no attribute {name!r}")
    return getattr(importlib.import_module(f"parbo.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
