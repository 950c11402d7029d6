"""What arrays, tensors and tables hold, apart from how they happen to lie in memory."""

from __future__ import annotations

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from parbo.usercode.kinds import is_instance

_CHUNK_BYTES = 1 << 20  # of an array at a time, so that a copy stays in the processor's cache
_BLOCK_BYTES = 1 << 26  # of an array for one thread


def array_contents(value: Any) -> list[Any] | None:
    """None if `value` is nothing like an array."""
    kind = type(value)
    if kind in (bytes, bytearray, memoryview):
        return [kind, _numbers(np.asarray(memoryview(value)))]
    if issubclass(kind, np.ndarray):
        return _array(value)
    if issubclass(kind, np.number | np.bool_):
        return [value.dtype.str, repr(value.item())]
    if issubclass(kind, np.dtype):
        return ["dtype", str(value)]
    if is_instance(value, "torch.Tensor"):
        return _tensor(value)
    if is_instance(value, "scipy.sparse.spmatrix", "scipy.sparse.sparray"):
        rows = value.tocsr(copy=True)
        rows.sum_duplicates()  # SciPy does this to a matrix in place, whenever it needs to
        return [kind, rows.shape, rows.indptr, rows.indices, rows.data]
    return _pandas(value)


def _array(value: np.ndarray[Any, Any]) -> list[Any]:
    array = np.asarray(value)
    if array.dtype.names:  # field by field, since the bytes between fields are arbitrary
        items: Any = {name: array[name] for name in array.dtype.names}
    else:
        items = array.ravel().tolist() if array.dtype.hasobject else _numbers(array)
    if is_instance(value, "numpy.ma.MaskedArray"):
        extra: Any = np.ma.getmaskarray(value)
    else:  # such as the unit of a quantity
        extra = None if isinstance(value, np.memmap) else getattr(value, "__dict__", None)
    return ["array", array.dtype.str, str(array.shape), items, extra]


def _numbers(array: np.ndarray[Any, Any]) -> str:
    """A hash of the items in row order, however they lie in memory."""
    if array.nbytes <= _CHUNK_BYTES:
        return hashlib.sha256(array.tobytes()).hexdigest()
    per_chunk, per_block = _CHUNK_BYTES // array.itemsize + 1, _BLOCK_BYTES // array.itemsize + 1

    def hash_block(start: int) -> str:
        flags: Any = ["external_loop", "buffered", "ranged"]
        chunks, hasher = np.nditer(array, flags, order="C", buffersize=per_chunk), hashlib.sha256()
        chunks.iterrange = start, min(start + per_block, array.size)  # type: ignore[misc]
        for chunk in chunks:
            hasher.update(np.ascontiguousarray(chunk).view(np.uint8).data)
        return hasher.hexdigest()

    with ThreadPoolExecutor() as pool:
        return "".join(pool.map(hash_block, range(0, array.size, per_block)))


def _tensor(value: Any) -> list[Any]:
    """A tensor's pickle holds its address, so take its numbers."""
    head = ["tensor", str(value.dtype), tuple(value.shape), value.requires_grad]
    tensor = value.detach().cpu()
    if tensor.layout != sys.modules["torch"].strided:
        sparse = tensor.to_sparse().coalesce()
        return [*head, sparse.indices(), sparse.values()]
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
        tensor = tensor.contiguous().reshape(-1).view(sys.modules["torch"].uint8)
    return [*head, tensor.numpy(force=True)]


def _pandas(value: Any) -> list[Any] | None:
    """A frame's pickle shows how its columns are grouped in blocks, which pandas may change."""
    if is_instance(value, "pandas.DataFrame"):
        columns = [column.array for _, column in value.items()]
        return [type(value), value.index, value.columns, columns]
    if is_instance(value, "pandas.Series"):
        return [type(value), value.index, value.name, value.array]
    if is_instance(value, "pandas.Index"):
        return ["index", list(value.names), np.asarray(value)]
    if is_instance(value, "pandas.Categorical"):
        return [type(value), value.categories, value.ordered, value.codes]
    if is_instance(value, "pandas.api.extensions.ExtensionArray"):
        return [str(value.dtype), np.asarray(value)]
    return None
