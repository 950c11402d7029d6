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
import io
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from parbo.usercode.modules import is_user_path
from parbo.usercode.source import code_digest

_MOST_FIELDS = 256  # a dict with more entries is data rather than settings
_MOST_ITEMS = 8  # and so is a longer list
_CHUNK_BYTES = 1 << 20  # of an array at a time, so that a copy stays in the processor's cache


@dataclass
class Contents:
    """`fields` are what a person would ask for by name, each under a label such as `.epochs` or
    `['lr']`. A label in round brackets is a step with no name. `core` is all the rest."""

    core: list[Any]
    fields: dict[str, Any] = field(default_factory=dict)


def contents(value: Any) -> Contents:
    """What `value` holds. That is nothing but its type, if it cannot be pickled."""
    kind = type(value)
    if kind in (list, tuple):
        if len(value) > _MOST_ITEMS:
            return Contents([kind.__name__, *value])
        return Contents([kind.__name__], {f"[{i}]": item for i, item in enumerate(value)})
    if kind in (dict, MappingProxyType):
        return _mapping(value)
    try:
        with warnings.catch_warnings(action="ignore"):  # about pickling, which nobody asked for
            return _code(value) or _data(value) or _pickled(value)
    except Exception:  # whatever the object's own methods raise
        with suppress(Exception):
            if is_users(kind):
                return _instance(value, [], object.__getstate__(value))
        return Contents([kind])


def is_importable(thing: Any) -> bool:
    """Whether a function's or a class's full name leads to it, and so to nothing else."""
    found = sys.modules.get(getattr(thing, "__module__", ""))
    for name in getattr(thing, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is thing


def is_users(thing: Any) -> bool:
    """Whether a module, or the home of a class or function, is the user's and no library's."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    if module is None:  # loaded from a path, or by exec
        return True
    namespace = vars(module)
    path = namespace.get("__file__") or next(iter(namespace.get("__path__") or ()), None)
    return namespace.get("__name__") == "__main__" or (path is not None and is_user_path(path))


def is_instance(value: object, *names: str) -> bool:
    """`isinstance` for classes by dotted name, which does not import their libraries."""
    return any(
        isinstance(kind, type) and issubclass(type(value), kind)
        for module, _, name in (dotted.rpartition(".") for dotted in names)
        for kind in [getattr(sys.modules.get(module), name, None)]
    )


def is_open_file(value: object) -> bool:
    return issubclass(type(value), io.IOBase) and type(value) not in (io.StringIO, io.BytesIO)


def class_contents(cls: type) -> Contents:
    """A class's bases, methods and attributes, without those that Python adds to it."""
    members = {
        name: member
        for name, member in vars(cls).items()
        if not (name.startswith("_") and name.endswith("_")) or _is_written_method(member)
    }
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
    is_generated = code is None or code.co_qualname.startswith("__create_fn__")
    return not is_generated and is_user_path(code.co_filename)  # type: ignore[union-attr]


def _mapping(value: Mapping[Any, Any]) -> Contents:
    """The order of a dict's keys does not count, as it does not for `==`."""
    kinds = set(map(type, value))
    if kinds <= {str} and len(value) <= _MOST_FIELDS:
        return Contents(["dict"], {_key_label(key): value[key] for key in sorted(value)})
    if kinds in ({str}, {int}):
        keys = sorted(value)
        return Contents(["dict", keys, [value[key] for key in keys]])
    return Contents(["dict", {_Entry(key, item) for key, item in value.items()}])


@dataclass(eq=False)
class _Entry:
    """A dict's entry that can stand in a set, whatever its value."""

    key: Any
    value: Any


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
    if kind is Contents:
        return value  # type: ignore[no-any-return]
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


def is_anonymous(code: CodeType) -> bool:
    """Whether other code may go by the same name: a lambda, or a function inside a function."""
    return "<" in code.co_qualname


def _public_name(thing: Any) -> str:
    """Without the private modules on the way to it, which libraries rename between releases."""
    modules = [name for name in str(thing.__module__).split(".") if not name.startswith("_")]
    return ".".join([*modules, thing.__qualname__])


def _data(value: Any) -> Contents | None:
    kind = type(value)
    if kind in (bytes, bytearray, memoryview):
        return Contents([kind, _numbers(np.asarray(memoryview(value)))])
    if issubclass(kind, np.ndarray):
        return _array(value)
    if issubclass(kind, np.dtype):
        return Contents(["dtype", str(value)])
    if issubclass(kind, np.number | np.bool_):
        return Contents([value.dtype.name, repr(value.item())])
    if issubclass(kind, PurePath):
        return Contents(["path", str(value)])
    if is_instance(value, "torch.Tensor"):
        return _tensor(value)
    if is_instance(value, "pandas.DataFrame"):
        columns = [column.array for _, column in value.items()]
        return Contents([kind, value.index, value.columns, columns])
    if is_instance(value, "pandas.Series"):
        return Contents([kind, value.index, value.name, value.array])
    if is_instance(value, "pandas.Index"):
        return Contents(["index", value.names, np.asarray(value)])
    if is_instance(value, "pandas.Categorical"):
        return Contents([kind, value.categories, value.ordered, value.codes])
    if is_instance(value, "pandas.api.extensions.ExtensionArray"):
        return Contents([str(value.dtype), np.asarray(value)])
    if is_instance(value, "scipy.sparse.spmatrix", "scipy.sparse.sparray"):
        rows = value.tocsr(copy=True)
        rows.sum_duplicates()  # SciPy does this to a matrix in place, whenever it needs to
        return Contents([kind, rows.shape, rows.indptr, rows.indices, rows.data])
    return None


def _array(value: np.ndarray[Any, Any]) -> Contents:
    array = np.asarray(value)
    if array.dtype.names:  # field by field, since the bytes between fields are arbitrary
        items: Any = [array[name] for name in array.dtype.names]
    else:
        items = array.ravel().tolist() if array.dtype.hasobject else _numbers(array)
    mask = np.ma.getmaskarray(value) if isinstance(value, np.ma.MaskedArray) else None
    return Contents(["array", array.dtype, array.shape, items, mask])


def _numbers(array: np.ndarray[Any, Any]) -> str:
    """A hash of the items in row order, however they lie in memory."""
    hasher = hashlib.sha256()
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    size = _CHUNK_BYTES // max(array.itemsize, 1) + 1
    for chunk in np.nditer(array, flags, order="C", buffersize=size):
        hasher.update(np.ascontiguousarray(chunk).view(np.uint8).data)
    return hasher.hexdigest()


def _tensor(value: Any) -> Contents:
    """A tensor's pickle holds its address, so take its numbers."""
    torch = sys.modules["torch"]
    core = ["tensor", str(value.dtype), tuple(value.shape), value.requires_grad]
    tensor = value.detach().cpu()
    if tensor.layout != torch.strided:
        sparse = tensor.to_sparse().coalesce()
        return Contents([*core, sparse.indices(), sparse.values()])
    if tensor.is_quantized or (tensor.is_floating_point() and tensor.element_size() < 4):
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.float()  # NumPy lacks these
    return Contents([*core, tensor.numpy(force=True)])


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


def _instance(value: object, core: list[Any], state: Any) -> Contents:
    """`state` is a dict of attributes, a pair of them for a class with slots, or anything else."""
    tables = state if type(state) is tuple and len(state) == 2 else (state,)
    if all(table is None or type(table) is dict for table in tables):
        attributes = {name: item for table in tables for name, item in (table or {}).items()}
        if all(type(name) is str and name.isidentifier() for name in attributes):
            return Contents([type(value), *core], _attributes(attributes))
    return Contents([type(value), *core], {"(state)": state})
