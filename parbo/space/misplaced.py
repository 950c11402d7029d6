"""Refuses what was meant to be searched, and would reach the objective as a fixed value."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import functools
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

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
    return any(isinstance(part, Parameter) for part in _parts(value, into_objects=True))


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
    for part in _parts(value, into_objects=False):
        library = str(type(part).__module__)
        is_range = library.startswith(_OTHER_TUNERS)
        if library.startswith("scipy.stats"):  # which also has test results and estimators
            is_range = hasattr(part, "rvs") or hasattr(part, "icdf")
        if is_range or (isinstance(part, Mapping) and list(part) == ["grid_search"]):
            raise TypeError(
                f"{checks.show(part)} is another library's distribution, and would not be "
                "searched; write parbo.Float(low, high), or parbo's Int, Ordinal or Choice"
            )


def _parts(value: object, into_objects: bool) -> Iterator[object]:
    """The value and all that it holds, but for plain scalars."""
    seen, waiting = {id(value)}, [value]
    while waiting:
        yield (part := waiting.pop())
        for inner in _contents(part, into_objects):
            if type(inner) not in _SCALARS and id(inner) not in seen:
                seen.add(id(inner))
                waiting.append(inner)


def _contents(value: Any, into_objects: bool) -> Iterable[object]:
    # Not any Mapping, since an HDF5 file or a shelf would load all that it holds.
    if isinstance(value, dict | collections.UserDict | types.MappingProxyType):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset | collections.deque):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.flat
    if not into_objects or isinstance(value, type | Parameter):
        return ()
    if isinstance(value, functools.partial):
        return [*value.args, *value.keywords.values()]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    attributes = list(getattr(value, "__dict__", {}).values())
    is_estimator = hasattr(type(value), "get_params")
    if is_estimator or isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return attributes
    # Any other object may hold a whole space for a good reason, so look no deeper.
    return [attribute for attribute in attributes if isinstance(attribute, Parameter)]
