"""The user's choices for the Bayesian search."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, TypeVar

from parbo import checks


def _only_for(setting: str, value: object, name: str, owner: str) -> bool:
    if value is not None and name != owner:
        raise ValueError(f"{setting} applies to {owner!r}, not to {name!r}; remove it")
    return value is not None


@dataclass(frozen=True)
class Acquisition:
    """`margin` is an improvement, in the objective's units, that "ei" treats as none.

    `beta` is the number of standard deviations in the bound of "ucb".
    """

    name: str = "ei"
    _: KW_ONLY
    margin: float | None = None
    beta: float | None = None

    def __post_init__(self) -> None:
        checks.one_of("acquisition", self.name, ["ei", "pi", "ucb", "mean", "std"])
        if _only_for("margin", self.margin, self.name, "ei"):
            checks.number("margin", self.margin, 0)
        if _only_for("beta", self.beta, self.name, "ucb"):
            checks.number("beta", self.beta, 0)


@dataclass(frozen=True)
class BatchMethod:
    """How running trials steer a proposal. `lie` is the value that the constant liar gives them."""

    name: str = "constant_liar"
    _: KW_ONLY
    lie: str | None = None

    def __post_init__(self) -> None:
        checks.one_of("batch_method", self.name, ["constant_liar", "local_penalization"])
        if _only_for("lie", self.lie, self.name, "constant_liar"):
            checks.one_of("lie", self.lie, ["mixed", "belief", "best", "mean", "worst"])


AcquisitionLike = str | Acquisition | Mapping[str, Any]
BatchMethodLike = str | BatchMethod | Mapping[str, Any]
KernelLike = str | Callable[[int], Any]

_Setting = TypeVar("_Setting", Acquisition, BatchMethod)


def read_setting(option: str, kind: type[_Setting], given: object) -> _Setting:
    """From a name, a table of a sweep file, or the object itself."""
    if isinstance(given, kind):
        return given
    if isinstance(given, Mapping):
        with checks.at(option):
            checks.all_of("key", given, [field.name for field in fields(kind)])
        return kind(**given)
    return kind() if given is None else kind(given)  # type: ignore[arg-type]


def check_kernel(kernel: KernelLike | None) -> KernelLike:
    """A built-in kernel's name, or the user's function that makes a GPy kernel."""
    if callable(kernel):
        return kernel
    if not isinstance(kernel, str | None):
        raise TypeError(
            f"kernel must be a name or a function that makes one, got a {type(kernel).__name__}; "
            "write kernel=lambda inputs: GPy.kern.Matern32(inputs, ARD=True)"
        )
    return checks.one_of("kernel", "matern52" if kernel is None else kernel, ["matern52", "rbf"])
