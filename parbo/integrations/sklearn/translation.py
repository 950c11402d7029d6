"""Between a space as `RandomizedSearchCV` takes it, and one of parbo's."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from parbo import checks
from parbo.space.parameters import Choice, Float, Int, Ordinal, Parameter, changed
from parbo.space.space import Params, Space
from parbo.space.values import identity, stored

_TAIL = 0.001  # the share at each end of a distribution that is not searched, since it has no bound
_DRAWS = 200  # from a distribution that can only be drawn from; more than most searches can try
_BRANCH = "(dict)"  # the parameter that picks from a list of dicts


class Translation:
    """Builds `space`, with the estimator's own values as defaults wherever they lie in it.

    Each dict of a list is a branch: its names get a prefix, and a condition on `_BRANCH`.
    """

    def __init__(self, given: Any, estimator: Any) -> None:
        self._names: dict[str, str] = {}  # the estimator's name for each prefixed one
        self._quantiles: dict[str, _Quantile] = {}
        if isinstance(given, list) and all(isinstance(e, dict) and "domain" in e for e in given):
            listed, own = Space(given), estimator.get_params()  # parbo's own list of dicts
            known = {n: _with_default(p, own[n]) for n, p in listed.searched.items() if n in own}
            self.space = Space(listed.nest(listed.entries | known))
            self.space.grid_points = listed.grid_points
            return
        branches = given if isinstance(given, list) else [given]
        has_branches = len(branches) > 1 or not branches[0]
        entries: dict[str, Any] = {}
        for index, branch in enumerate(branches):
            if not isinstance(branch, Mapping):
                raise TypeError(f"the space must be a dict or a list of dicts, got {branch!r}")
            entries |= self._entries(branch, estimator, index if has_branches else None)
        if has_branches:
            entries = {_BRANCH: _branch_choice(branches, estimator)} | entries
        self.space = Space(entries)

    def _entries(self, branch: Mapping[str, Any], estimator: Any, index: int | None) -> Params:
        entries = {}
        own = _own_values(estimator, branch)
        for name, values in branch.items():
            key = name if index is None else f"{index}:{name}"
            self._names[key] = name
            with checks.at(f"parameter {name!r}"):
                entry = _entry(values)
            if isinstance(entry, _Quantile):
                self._quantiles[key] = entry
                entry = entry.parameter(own.get(name))
            elif name in own:
                entry = _with_default(entry, own[name])
            entries[key] = entry if index is None else _within(entry, index)
        return entries

    def first_points(self) -> list[Params]:
        """A point in each branch, so that no dict is judged without a trial."""
        if _BRANCH not in self.space.searched:
            return []
        typical = {name: kind.from_unit(0.5) for name, kind in self.space.searched.items()}
        indices = range(int(self.space.searched[_BRANCH].size))
        return [self.space.check(typical | self.space.defaults | {_BRANCH: i}) for i in indices]

    def candidate(self, params: Params) -> Params:
        """A trial's params, as the estimator takes them."""
        candidate = {}
        for key, value in params.items():
            if key != _BRANCH:
                quantile = self._quantiles.get(key)
                name = self._names.get(key, key)
                candidate[name] = quantile.value_at(value) if quantile else value
        return candidate


class _Quantile:
    """A continuous distribution, searched by the share of it that lies below the value."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        self._exact: dict[float, Any] = {}  # the default, which `ppf` would give back rounded

    def parameter(self, own: object) -> Float:
        share = float(self._distribution.cdf(own)) if _is_number(own) else 0.0
        if not _TAIL <= share <= 1 - _TAIL:
            return Float(_TAIL, 1 - _TAIL)
        self._exact[share] = own
        return Float(_TAIL, 1 - _TAIL, default=share)

    def value_at(self, share: float) -> Any:
        return self._exact[share] if share in self._exact else float(self._distribution.ppf(share))


def _entry(values: Any) -> Any:
    if isinstance(values, Sequence | np.ndarray) and not isinstance(values, str):
        return _listed(values)
    if not hasattr(values, "rvs"):
        return values  # one of parbo's parameters, or a fixed value
    if not hasattr(values, "dist"):  # it is not one of SciPy's families, so its range is unknown
        random = np.random.RandomState(0)
        return _listed([values.rvs(random_state=random) for _ in range(_DRAWS)])
    name, (low, high) = values.dist.name, values.support()
    if name in ("uniform", "loguniform", "reciprocal"):
        return Float(low, high, log=name != "uniform")
    if hasattr(values, "pmf"):
        return Int(*((low, high) if name == "randint" else values.ppf([_TAIL, 1 - _TAIL])))
    return _Quantile(values)


def _listed(values: Any) -> Parameter:
    values = values.tolist() if isinstance(values, np.ndarray) and values.ndim == 1 else values
    distinct = list({identity(stored(value)): value for value in values}.values())
    # 1 and 1.0 are one feature and all of them, so a list that has both has no order.
    is_ordered = all(map(_is_number, distinct)) and len(set(distinct)) == len(distinct)
    return Ordinal(sorted(distinct)) if is_ordered else Choice(distinct)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and value == value


def _pinned(branch: Mapping[str, Any]) -> Params:
    """The values that a dict leaves no choice of."""
    lists = {name: [v] if isinstance(v, str) else v for name, v in branch.items()}
    return {n: v[0] for n, v in lists.items() if isinstance(v, list | tuple) and len(v) == 1}


def _own_values(estimator: Any, branch: Mapping[str, Any]) -> Params:
    """The estimator's params, once any step that the dict replaces has been put in."""
    steps = {name: v for name, v in _pinned(branch).items() if hasattr(v, "get_params")}
    if steps:
        estimator = clone(estimator).set_params(**clone(steps, safe=False))
    return dict(estimator.get_params())


def _with_default(entry: Any, own: Any) -> Any:
    if not isinstance(entry, Parameter) or entry.has_default or entry.size == 1:
        return entry
    with contextlib.suppress(TypeError, ValueError):  # such as gamma="scale" for a range
        default = entry.check(own)
        # The estimator's max_features=1.0 is not the 1 of a range of whole numbers.
        if not (isinstance(own, float) and isinstance(default, int) and own == 1):
            return changed(entry, default=default)
    return entry


def _branch_choice(branches: Sequence[Mapping[str, Any]], estimator: Any) -> Choice:
    """Its default is the first dict that pins nothing to another value than the estimator's."""
    own = estimator.get_params()
    for index, branch in enumerate(branches):
        if all(stored(own.get(name)) == stored(v) for name, v in _pinned(branch).items()):
            return Choice(range(len(branches)), default=index)
    return Choice(range(len(branches)))


def _within(entry: Any, index: int) -> Parameter:
    parameter = entry if isinstance(entry, Parameter) else Choice([entry])
    when = {f"{index}:{parent}": values for parent, values in parameter.when.items()}
    return changed(parameter, when=when | {_BRANCH: [index]})
