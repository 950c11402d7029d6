"""The exceptions that parbo adds to Python's own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parbo.record.cause import Cause


class SpaceExhausted(Exception):
    """Every point that the sampler can propose has been tried or is running."""


class Pruned(Exception):
    """Raised by `report` inside an objective whose trial should end."""


class TrialFailed(Exception):
    """Fails a trial with this very text, where a traceback would say nothing."""

    def __init__(self, text: str, cause: Cause | None = None) -> None:
        super().__init__(text)
        self.cause = cause


class Stop(Exception):
    """Raised by a callback, it ends the run cleanly, as `parbo stop` does."""


class StudyInUse(ValueError):
    """Another writer holds the study's folder."""


class RunFailed(RuntimeError):
    """A run gave up, because its trials all fail. What it has done is in `study`."""

    study: Any = None
