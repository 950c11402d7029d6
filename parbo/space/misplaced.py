"""Refuses what was meant to be searched, and would reach the objective as a fixed value."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from parbo import checks
from parbo.space.parameters import Choice, Ordinal, Parameter

# The modules in which other tuners define their ranges.
_OTHER_TUNERS = (
    *("optuna.distributions", "ray.tune.search.sample", "hyperopt.pyll", "skopt.space"),
    *("ConfigSpace.hyperparameters", "ax.core.parameter", "ax.api.configs", "flaml.tune.sample"),
    *("nevergrad.parametrization", "keras_tuner.src.engine.hyperparameters", "scipy.stats"),
)
_SCALARS = (type(None), bool, int, float, str, bytes)


def holds_parameter(value: object) -> bool:
    return any(isinstance(part, Parameter) for part in _parts(value, set(), into_objects=True))


def refuse_misplaced(entry: object) -> None:
    """Check one entry of a space, after its nested dicts have been taken apart."""
    if isinstance(entry, type) and issubclass(entry, Parameter):
        raise TypeError(f"{entry.__name__} is a class; call it")
    if isinstance(entry, Choice | Ordinal):
        if holds_parameter(entry.values):
            raise TypeError(
                "a listed value holds a parameter, which would not be searched; list plain names, "
                "and give that parameter an entry of its own with when={...}"
            )
        # A choice between distributions to draw from is meant as it is written.
        if not all(hasattr(value, "rvs") for value in entry.values):
            _refuse_distributions(entry.values)
    elif not isinstance(entry, Parameter):
        if holds_parameter(entry):
            raise TypeError(
                f"a parameter inside a {type(entry).__name__} would not be searched; give it a "
                f"name of its own or put it in a dict, and build the {type(entry).__name__} in "
                "the objective (or remove stray brackets or a comma)"
            )
        _refuse_distributions(entry)


def _refuse_distributions(value: object) -> None:
    for part in _parts(value, set(), into_objects=False):
        library = str(type(part).__module__)
        is_range = library.startswith(_OTHER_TUNERS)
        if library.startswith("scipy.stats"):  # which also has test results and estimators
            is_range = hasattr(part, "rvs") or hasattr(part, "icdf")
        if is_range or (isinstance(part, Mapping) and list(part) == ["grid_search"]):
            raise TypeError(
                f"{checks.show(part)} is another library's distribution, and would not be "
                "searched; write parbo.Float(low, high), or parbo's Int, Ordinal or Choice"
            )


def _parts(value: object, seen: set[int], into_objects: bool) -> Iterator[object]:
    """The value and all that it holds, but for plain scalars."""
    if id(value) in seen:
        return
    seen.add(id(value))
    yield value
    for part in _contents(value, into_objects):
        if type(part) not in _SCALARS:
            yield from _parts(part, seen, into_objects)


def _contents(value: Any, into_objects: bool) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | Set):
        return value
    if not into_objects or isinstance(value, type | Parameter):
        return ()
    # Only the objects that people write settings in: any other may hold a space for good reason.
    if isinstance(value, functools.partial):
        return [*value.args, *value.keywords.values()]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    is_estimator = hasattr(type(value), "get_params")
    if is_estimator or isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return list(getattr(value, "__dict__", {}).values())
    return ()
