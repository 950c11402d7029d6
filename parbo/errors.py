"""The exceptions that parbo adds to Python's own."""

from __future__ import annotations

from typing import Any


class SpaceExhausted(Exception):
    """Every point that the sampler can propose has been tried or is running."""


class Pruned(Exception):
    """Raised by `report` inside an objective whose trial should end."""


class TrialFailed(Exception):
    """Fails a trial with this very text, where a traceback would say nothing."""


class StudyInUse(ValueError):
    """Another writer holds the study's folder."""


class RunFailed(RuntimeError):
    """No trial of a run gave a result. The failed trials are in `study`."""

    study: Any = None
