"""Every option, declared once. Signatures, the sweep file and the flags all come from here."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, Self, get_type_hints

from msgspec import UNSET, Struct, UnsetType

from parbo import checks
from parbo.record.goals import check_constraints, check_goals
from parbo.record.trial import MOST_TRIALS, Trial
from parbo.search.gp.settings import AcquisitionLike, BatchMethodLike, KernelLike

PathLike = str | os.PathLike[str]

MOST_WORKERS = 10_000
# Left out, these keep their stored value in a `Study`; in a run they become None.
WHOLE_QUESTION = ("valid", "constraints", "max_step", "learn_from")

_LONGEST_TIMEOUT = 10**8  # seconds; the watchdog's timer overflows not far above


class Option(NamedTuple):
    """What an option means. `check` gets its name and its value, if one is given, and tidies it."""

    help: str
    check: Callable[[str, Any], Any] | None = None  # None where the search checks it
    flag: Any = None  # the type of its flag of `parbo run`, or a tuple of choices
    names_code: bool = False  # whether a sweep file may give it as "train.py:name"
    shapes_search: bool = False  # whether the journal keeps it, for `parbo ask`


def _count(least: int, most: float = float("inf")) -> Callable[[str, Any], int]:
    return partial(checks.whole, least=least, most=most)


def _seconds(name: str, value: object) -> float:
    return checks.positive(f"{name} (seconds)", value)


def _timeout(name: str, value: object) -> float:
    return min(_seconds(name, value), _LONGEST_TIMEOUT)


def _paths(name: str, value: Any) -> list[PathLike]:
    paths = list(value) if isinstance(value, list | tuple) else [value]
    return [checks.path(name, path) for path in paths]


def _list_of_params(name: str, value: object) -> Any:
    if not isinstance(value, list | tuple):
        raise TypeError(
            f"{name}: expected a list of params, got {checks.show(value)}; put it in [ ]"
        )
    return value


def _search(help: str, check: Any = None, **more: Any) -> Option:
    return Option(help, check, shapes_search=True, **more)


class StudyOptions(Struct, kw_only=True):
    """The options of `Study`. One that is `UNSET` keeps the value that the study has stored."""

    goals: Annotated[
        str | Mapping[str, str] | UnsetType,
        Option('"min", "max", or one of them for each metric.', lambda _, v: check_goals(v)),
    ] = UNSET
    seed: Annotated[int | None, Option("Seed of the search.", _count(0), int)] = None
    path: Annotated[
        PathLike | None, Option("The study's folder; a study there is resumed.", flag=os.PathLike)
    ] = None
    sampler: Annotated[
        str | Any, _search("How to search.", flag=("bayes", "random", "grid"), names_code=True)
    ] = "bayes"
    initial_trials: Annotated[int | None, _search("The size of the space-filling start.")] = None
    grid_points: Annotated[int | None, _search("Points per range, for the grid.")] = None
    acquisition: Annotated[AcquisitionLike | None, _search("What makes a point promising.")] = None
    batch_method: Annotated[
        BatchMethodLike | None, _search("How proposals keep away from running trials.")
    ] = None
    kernel: Annotated[KernelLike | None, _search("The GP's kernel.", names_code=True)] = None
    valid: Annotated[
        Callable[[dict[str, Any]], object] | UnsetType | None,
        Option("A rule on params; what it refuses never runs.", checks.function, names_code=True),
    ] = UNSET
    constraints: Annotated[
        Mapping[str, Any] | UnsetType | None,
        Option("Bounds on metrics.", lambda _, value: check_constraints(value)),
    ] = UNSET
    max_step: Annotated[
        float | UnsetType | None,
        Option("The last step of a full trial. Turns on early stopping.", checks.positive),
    ] = UNSET
    allow_repeats: Annotated[bool, _search("A point may be proposed again.", checks.flag)] = False
    warm_start: Annotated[
        PathLike | None, Option("Results of the same objective: a study or a CSV file.")
    ] = None
    learn_from: Annotated[
        PathLike | Sequence[PathLike] | UnsetType | None,
        Option("A study or CSV file of a related objective; may be repeated.", _paths, list),
    ] = UNSET
    allow_changes: Annotated[
        bool, Option("Resume a changed objective, and keep its results.", checks.flag, bool)
    ] = False
    objective_version: Annotated[
        str | None, Option("Text that stands for the objective, in place of a digest.", checks.text)
    ] = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """As the constructor, but a misspelt name gets a suggestion."""
        checks.all_of("option", given, cls.__struct_fields__)
        return cls(**given)

    def __post_init__(self) -> None:
        for name, option in declared(type(self)).items():
            value = getattr(self, name)
            is_absent = value is UNSET or (value is None and option.check is not checks.flag)
            if option.check is not None and not is_absent:
                setattr(self, name, option.check(name, value))


class RunOptions(StudyOptions, kw_only=True):
    """The options of `optimize` and of a sweep file, which state the whole question."""

    trials: Annotated[
        int | None, Option("Stop when the study has this many trials.", _count(1, MOST_TRIALS), int)
    ] = None
    time_limit: Annotated[
        float | None, Option("Stop when it has run for this many seconds.", _seconds, float)
    ] = None
    target: Annotated[
        float | None, Option("Stop when a result is this good.", checks.number, float)
    ] = None
    patience: Annotated[
        int | None, Option("Stop after this many trials without improvement.", _count(1), int)
    ] = None
    workers: Annotated[
        int | None,
        Option("Trials at once; 0 runs them in this process.", _count(0, MOST_WORKERS), int),
    ] = None
    resources: Annotated[Mapping[str, float], Option("What one trial needs.")] = {}
    trial_timeout: Annotated[
        float | None, Option("Kill a trial after this many seconds.", _timeout, float)
    ] = None
    retries: Annotated[int, Option("Run a failed trial again this many times.", _count(0), int)] = 0
    synchronous: Annotated[bool, Option("Wait for a whole batch each time.", checks.flag)] = False
    address: Annotated[str | None, Option("A Ray cluster's host:port.", checks.text, str)] = None
    enqueue: Annotated[
        Sequence[Mapping[str, Any]], Option("Params to try first.", _list_of_params)
    ] = ()
    callback: Annotated[
        Callable[[Trial], object] | None,
        Option("Called with each finished trial.", checks.function, names_code=True),
    ] = None
    progress: Annotated[bool, Option("Show progress on standard error.", checks.flag)] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in WHOLE_QUESTION:
            if getattr(self, name) is UNSET:
                setattr(self, name, None)
        self.retries = checks.whole("retries", self.retries)  # refuses None
        with checks.at("resources"):
            self.resources = _check_resources(self.resources)
        for name in ("trial_timeout", "address"):
            if self.workers == 0 and getattr(self, name) is not None:
                raise ValueError(
                    f"{name} needs Ray, and workers=0 runs in this process; "
                    f"set workers to 1 or more, or drop {name}"
                )
        if self.workers == 0 and self.resources.get("nodes", 1) > 1:
            raise ValueError("resources: several nodes need Ray; set workers to 1 or more")
        if self.target is not None and isinstance(self.goals, dict) and len(self.goals) > 1:
            raise ValueError("target needs one goal; stop by trials, time_limit or patience")


@cache
def declared(kind: type[StudyOptions] = RunOptions) -> dict[str, Option]:
    """The options of a `Study` or of a run, by name."""
    hints = get_type_hints(kind, include_extras=True)
    return {name: hints[name].__metadata__[0] for name in kind.__struct_fields__}


def show_keywords(function: Any, kind: type[StudyOptions], without: str = "") -> None:
    """Put the options in place of a function's `**options`, for `help` and for notebooks."""
    signature, types = inspect.signature(function), get_type_hints(kind)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    options = [
        parameter.replace(annotation=types[name])
        for name, parameter in inspect.signature(kind).parameters.items()
        if name != without
    ]
    function.__signature__ = signature.replace(parameters=[*own, *options])


_OTHER_SPELLINGS = {
    "cpu": ("cpu", "cpus", "num_cpus", "cores"),
    "gpu": ("gpu", "gpus", "num_gpus"),
    "memory_gb": ("memory_gb", "memory", "mem", "ram", "mem_gb", "memory_mb"),
    "nodes": ("nodes", "node", "num_nodes", "nnodes"),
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
    if checks.whole("nodes", checked.get("nodes", 1), 1) == 1:
        checked.pop("nodes", None)
    return {name: amount for name, amount in checked.items() if amount}
