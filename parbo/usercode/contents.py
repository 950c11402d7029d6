"""Takes one object apart, into what it holds. A digest is made by doing that all the way down.

Most objects are taken apart as pickle would do it. The exceptions are those whose pickle differs
while their meaning does not: code, dicts, arrays and tables.
"""

from __future__ import annotations

import copyreg
import enum
import functools
import hashlib
import inspect
import sys
from collections.abc import Mapping, MappingView, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, is_dataclass
from itertools import chain
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from parbo.usercode.arrays import array_contents
from parbo.usercode.kinds import (
    PLAIN,
    is_anonymous,
    is_importable,
    is_instance,
    is_open_file,
    is_users,
)
from parbo.usercode.modules import is_user_path
from parbo.usercode.source import code_digest

# Special methods that are generated: by attrs around a random number, by Python for annotations.
_GENERATED = ("__hash__", "__annotate__")
_MOST_FIELDS = 256  # a dict with more entries is data rather than settings
_MOST_ITEMS = 8  # and so is a longer list


@dataclass(eq=False)
class Contents:
    """`fields` are what a person would ask for by name, each under a label such as `.epochs` or
    `['lr']`. A label in round brackets is a step with no name. `core` is all the rest."""

    core: list[Any]
    fields: dict[str, Any] = field(default_factory=dict)


def contents(value: Any) -> Contents:
    """What `value` holds. That is nothing but its type, if it cannot be pickled."""
    kind = type(value)
    if kind is Contents:
        return value  # type: ignore[no-any-return]
    if kind in (list, tuple):
        if len(value) > _MOST_ITEMS:
            return Contents([kind.__name__, *(_as_table(value) or value)])
        return Contents([kind.__name__], {f"[{i}]": item for i, item in enumerate(value)})
    if kind in (dict, MappingProxyType):
        return _mapping(value)
    for way in (_code, _data, _pickled, _own_attributes):
        with suppress(Exception):  # whatever the object's own methods raise
            if inside := way(value):
                return inside
    return Contents([kind])


def class_contents(cls: type) -> Contents:
    """A class's bases, methods and attributes, without those that Python adds to it."""
    members = {
        name: member
        for name, member in vars(cls).items()
        if not (name.startswith("_") and name.endswith("_")) or _is_written_method(member)
    }
    if issubclass(cls, tuple) and "_fields" in members:  # these differ between Pythons
        members = {k: v for k, v in members.items() if k not in ("__new__", *members["_fields"])}
    if issubclass(cls, enum.Enum):
        members |= {name: member.value for name, member in cls.__members__.items()}
    for table in ("__dataclass_fields__", "__pydantic_fields__"):
        for name, entry in vars(cls).get(table, {}).items():
            has_factory = entry.default_factory not in (None, MISSING)
            members[name] = entry.default_factory if has_factory else entry.default
    return Contents([*cls.__bases__], _attributes(members))


def _is_written_method(member: Any) -> bool:
    """Whether a special method was written by the user, and not generated as by `dataclass`."""
    if not isinstance(member, FunctionType | classmethod | staticmethod):
        return False
    code = getattr(inspect.unwrap(member), "__code__", None)  # type: ignore[arg-type]
    if code is None or code.co_name in _GENERATED:
        return False
    return is_user_path(code.co_filename) and not code.co_qualname.startswith("__create_fn__")


def _mapping(value: Mapping[Any, Any]) -> Contents:
    """The order of a dict's keys does not count, as it does not for `==`."""
    kinds = set(map(type, value))
    if kinds <= {str} and len(value) <= _MOST_FIELDS:
        return Contents(["dict"], {_key_label(key): value[key] for key in sorted(value)})
    if kinds in ({str}, {int}):
        keys = sorted(value)
        return Contents(["dict", keys, [value[key] for key in keys]])
    return Contents(["dict", {Contents([key, item]) for key, item in value.items()}])


def _as_table(rows: Sequence[Any]) -> list[Any] | None:
    """Rows of plain values as one flat list, which is many times quicker to digest."""
    kinds = set(map(type, rows))
    if kinds == {dict} and set(map(type, chain.from_iterable(rows))) == {str}:
        cells = [x for row in rows for key in sorted(row) for x in (key, row[key])]
    elif kinds in ({list}, {tuple}):
        cells = list(chain.from_iterable(rows))
    else:
        return None
    is_plain = PLAIN.issuperset(map(type, cells))
    return [Contents(["table", *kinds, list(map(len, rows)), cells])] if is_plain else None


def _key_label(key: str) -> str:
    """Labels are stored, so a key that may be data rather than a name is not shown."""
    if key.isidentifier() and len(key) <= 30:
        return f"[{key!r}]"
    return f"({hashlib.sha256(ascii(key).encode()).hexdigest()[:16]})"


def _attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {f".{name}": attributes[name] for name in sorted(attributes)}


def _code(value: Any) -> Contents | None:
    kind = type(value)
    if issubclass(kind, type):
        if is_users(value):  # with its members only where another class may have the same name
            members = None if is_importable(value) else class_contents(value)
            return Contents([value.__module__, value.__qualname__, members])
        return Contents([_public_name(value)])
    if issubclass(kind, ModuleType):
        return Contents(["module", value.__name__])
    if kind is CodeType:
        return Contents([code_digest(value)])
    if kind is FunctionType:
        return _function(value)
    if kind is MethodType:
        return Contents([value.__func__], {"(self)": value.__self__})
    if kind in (classmethod, staticmethod):
        return Contents([kind, value.__func__])
    if kind is property:
        return Contents([kind, value.fget, value.fset])
    if kind is functools.cached_property:
        return Contents([kind, value.func])
    if callable(value) and not is_users(kind) and not issubclass(kind, functools.partial):
        wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
        if wrapped is not None:  # a cache or a compiler, which does not change the answer
            return Contents([kind], {"(wrapped)": wrapped})
    return None


def _function(function: FunctionType) -> Contents:
    code = function.__code__
    if is_user_path(code.co_filename):
        module = function.__globals__.get("__name__")
        core: list[Any] = [module, code if is_anonymous(code) else code.co_qualname]
    else:
        core = [_public_name(function)]
        if is_importable(function) and not is_users(function):  # else it wraps the user's code
            return Contents(core)
    # A function also holds its defaults, its attributes, and the variables that it closes over.
    arguments = code.co_varnames[: code.co_argcount]
    held = dict(zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False))
    held |= function.__kwdefaults__ or {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            held[name] = cell.cell_contents
    return Contents(core, _attributes(vars(function) | held))


def _public_name(thing: Any) -> str:
    """Without the private modules on the way to it, which libraries rename between releases."""
    modules = [name for name in str(thing.__module__).split(".") if not name.startswith("_")]
    return ".".join([*modules, thing.__qualname__])


def _data(value: Any) -> Contents | None:
    kind = type(value)
    if issubclass(kind, set | frozenset):  # a subclass, whose pickle has the items in any order
        return Contents([kind, set(value)], _attributes(getattr(value, "__dict__", {})))
    if issubclass(kind, MappingView):
        return Contents([kind, *value])
    if issubclass(kind, PurePath):
        return Contents(["path", str(value)])
    if is_instance(value, "omegaconf.Container"):  # Hydra's config; a value may cite its parent's
        plain = sys.modules["omegaconf"].OmegaConf.to_container(value)
        return Contents([kind], {"(values)": plain, "(parent)": vars(value)["_parent"]})
    held = array_contents(value)
    return None if held is None else Contents(held)


def _pickled(value: Any) -> Contents:
    kind: Any = type(value)
    if is_open_file(value):
        return Contents([kind, value.name])
    reducer = copyreg.dispatch_table.get(kind)
    reduced: Any = reducer(value) if reducer else kind.__reduce_ex__(value, 4)
    if isinstance(reduced, str):  # it is pickled by its name
        return Contents([kind, getattr(value, "__module__", None), reduced])
    build, arguments, *rest = reduced
    state, items, entries = (*rest, None, None, None)[:3]
    if is_dataclass(kind) and type(state) is list:  # frozen with slots; this has the fields' names
        state = object.__getstate__(value)
    made = _instance(value, [build], state)
    if arguments != () and not (len(arguments) == 1 and arguments[0] is kind):
        made.fields["(arguments)"] = arguments
    if items is not None:
        made.fields["(items)"] = list(items)
    if entries is not None:  # in order, which matters to an OrderedDict
        pairs = dict(entries)
        made.fields["(entries)"] = pairs
        made.core.append(list(pairs) if is_instance(value, "collections.OrderedDict") else None)
    return made


def _own_attributes(value: Any) -> Contents | None:
    """An object of the user's may refuse to be pickled, and still run with `workers=0`."""
    return _instance(value, [], object.__getstate__(value)) if is_users(type(value)) else None


def _instance(value: object, core: list[Any], state: Any) -> Contents:
    """`state` is a dict of attributes, a pair of them for a class with slots, or anything else."""
    tables = state if type(state) is tuple and len(state) == 2 else (state,)
    if all(table is None or type(table) is dict for table in tables):
        attributes = {name: item for table in tables for name, item in (table or {}).items()}
        if all(type(name) is str and name.isidentifier() for name in attributes):
            return Contents([type(value), *core], _attributes(attributes))
    return Contents([type(value), *core], {"(state)": state})
