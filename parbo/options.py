"""The options of a run, checked where they are given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from parbo import checks
from parbo.record.history import History
from parbo.record.trial import Trial
from parbo.study.study import MOST_TRIALS

MOST_WORKERS = 10_000

_LONGEST_TIMEOUT = 10**8


@dataclass
class RunOptions:
    trials: int | None = None
    time_limit: float | None = None
    target: float | None = None
    patience: int | None = None
    workers: int | None = None
    resources: Mapping[str, float] = field(default_factory=dict)
    trial_timeout: float | None = None
    retries: int = 0
    synchronous: bool = False
    address: str | None = None
    callback: Callable[[Trial], object] | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.trials is not None:
            self.trials = checks.whole("trials", self.trials, 1, MOST_TRIALS)
        if self.time_limit is not None:
            self.time_limit = checks.positive("time_limit (seconds)", self.time_limit)
        if self.target is not None:
            self.target = checks.number("target", self.target)
        if self.patience is not None:
            self.patience = checks.whole("patience", self.patience, 1)
        if self.workers is not None:
            self.workers = checks.whole("workers", self.workers, 0, MOST_WORKERS)
        if self.trial_timeout is not None:
            seconds = checks.positive("trial_timeout (seconds)", self.trial_timeout)
            self.trial_timeout = min(seconds, _LONGEST_TIMEOUT)
        self.retries = checks.whole("retries", self.retries, 0)
        with checks.at("resources"):
            self.resources = _check_resources(self.resources)
        checks.flag("synchronous", self.synchronous)
        checks.flag("progress", self.progress)
        if not isinstance(self.address, str | None):
            raise TypeError(f"address must be 'host:port', got {checks.show(self.address)}")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function, got {checks.show(self.callback)}")
        for name in ("trial_timeout", "address"):
            if self.workers == 0 and getattr(self, name) is not None:
                raise ValueError(
                    f"{name} needs Ray, and workers=0 runs in this process; "
                    f"set workers to 1 or more, or drop {name}"
                )

    @property
    def has_limit(self) -> bool:
        return any(
            x is not None for x in (self.trials, self.time_limit, self.target, self.patience)
        )

    def reached(self, history: History, now: float | None = None) -> str | None:
        """The limit, if any, that ends the run even while trials are running."""
        best = None if history.best is None else history.best.value
        target = self.target
        if best is not None and target is not None and history.loss(best) <= history.loss(target):
            return "target"
        if history.finished >= (self.trials or MOST_TRIALS):
            return "trials"
        if self.time_limit is not None and history.seconds(now) >= self.time_limit:
            return "time_limit"
        return None

    def out_of_patience(self, history: History) -> bool:
        return self.patience is not None and history.since_best >= self.patience


_OTHER_SPELLINGS = {
    "cpu": ("cpu", "cpus", "num_cpus", "cores"),
    "gpu": ("gpu", "gpus", "num_gpus"),
    "memory_gb": ("memory_gb", "memory", "mem", "ram", "mem_gb", "memory_mb"),
}


def _check_resources(resources: object) -> dict[str, float]:
    if not isinstance(resources, Mapping | None):
        raise TypeError(
            f"expected amounts by name, got {checks.show(resources)}; write {{'cpu': 2}}"
        )
    checked = {"cpu": 1.0}
    for name, amount in (resources or {}).items():
        # Any other name is one of Ray's custom resources, for which a slip would wait for ever.
        for right, spellings in _OTHER_SPELLINGS.items():
            if name != right and str(name).lower() in spellings:
                raise ValueError(f"unknown resource {name!r}; did you mean {right!r}?")
        checked[str(name)] = checks.number(str(name), amount, 0)
        if name != "memory_gb" and amount > 1 and amount % 1:
            raise ValueError(f"{name} above 1 must be whole, got {amount:g}; round it up")
    return {name: amount for name, amount in checked.items() if amount}
