"""A digest of any object, which is the same in every process for an object that means the same.

Each object's hash is made from the hashes of what it holds. So it does not matter whether two equal
objects are one and the same, which a pickle would show.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import warnings
from collections.abc import Generator
from typing import Any

from parbo.usercode.contents import Contents, contents
from parbo.usercode.kinds import PLAIN, is_instance, is_open_file

_MARSHAL_VERSION = 2  # later ones show which strings are shared
_DEEPEST = 100_000  # an object can make up new parts for ever as it is pickled
# Objects of these packages serve one process, and hold its ids, clocks and handles.
_MACHINERY = {"asyncio", "concurrent", "multiprocessing", "queue", "subprocess", "threading"}
_MACHINERY |= {"logging", "loguru", "socket", "tempfile", "tqdm", "weakref", "_weakrefset"}
_GENERATORS = (
    "random.Random",
    "numpy.random.Generator",
    "numpy.random.RandomState",
    "numpy.random.BitGenerator",
    "numpy.random.SeedSequence",
    "torch.Generator",
)


def digest(value: object, *, is_exact: bool = False) -> str:
    """Sixteen hex digits. The user's classes and named functions count by name, not by code.

    Random generators, files, loggers and the like count by type alone, unless `is_exact`.
    """
    with warnings.catch_warnings(action="ignore"):  # about pickling, which nobody asked for
        return Digester(is_exact).digest(value)


class Digester:
    """Digests objects, and remembers each one so that shared data are read once."""

    def __init__(self, is_exact: bool = False) -> None:
        self._is_exact = is_exact
        # By id. The object is kept beside its hash, so that its id cannot go to another.
        self._known: dict[int, tuple[object, bytes]] = {}

    def take_apart(self, value: object) -> Contents:
        if (
            not self._is_exact
            and type(value) not in (list, tuple, dict, Contents)
            and _is_passing(value)
        ):
            return Contents([type(value)])
        return contents(value)

    def plain(self, items: list[Any]) -> bytes:
        """The bytes that stand for a list of plain values and hashes."""
        return marshal.dumps(items, _MARSHAL_VERSION)

    def digest(self, value: object, outer: tuple[object, ...] = ()) -> str:
        """`outer` are objects that hold `value`, and are not followed if it leads back to them."""
        # A stack of its own, since objects can be nested deeper than Python's allows.
        stack = [(0, self._hash_of([value]))]
        depths = dict.fromkeys(map(id, outer), 0)  # of the objects on the stack, by id
        answer: Any = None
        while stack:
            try:
                held = stack[-1][1].send(answer)
            except StopIteration as finished:
                depths.pop(stack.pop()[0], None)
                answer = finished.value
                continue
            if id(held) in depths:  # a cycle stands as the number of steps back
                answer = b"back %d" % (len(stack) - depths[id(held)])
            elif id(held) in self._known:
                answer = self._known[id(held)][1]
            elif len(stack) > _DEEPEST:
                answer = b"too deep"
            else:
                depths[id(held)], answer = len(stack), None
                stack.append((id(held), self._hash_object(held)))
        return str(answer.hex()[:16])

    def _hash_object(self, value: Any) -> Generator[object, bytes, bytes]:
        """Yields each object whose hash it needs, and is sent that hash."""
        if type(value) in (set, frozenset):
            hashed = yield from self._hash_set(value)
        else:
            inside = self.take_apart(value)
            labels = "".join(inside.fields)
            hashed = yield from self._hash_of([labels, *inside.core, *inside.fields.values()])
        self._known[id(value)] = value, hashed
        return hashed

    def _hash_of(self, items: list[Any]) -> Generator[object, bytes, bytes]:
        if not PLAIN.issuperset(map(type, items)):
            for index, item in enumerate(items):
                if type(item) not in PLAIN:
                    items[index] = yield item
        return hashlib.sha256(self.plain(items)).digest()

    def _hash_set(self, items: set[Any]) -> Generator[object, bytes, bytes]:
        if set(map(type, items)) in ({str}, {int}):
            return (yield from self._hash_of(["set", *sorted(items)]))
        # Items may lead to each other, and the hash of a cycle depends on where it is entered.
        ordered = sorted(items, key=_surface)
        hashes = []
        for item in ordered:
            hashes.append(self.plain([item]) if type(item) in PLAIN else (yield item))
        return hashlib.sha256(self.plain(["set", *sorted(hashes)])).digest()


def _is_passing(value: object) -> bool:
    """Whether an object's state may differ between two runs of one script on the same data."""
    if is_instance(value, *_GENERATORS) or is_open_file(value) or value is os.environ:
        return True
    return str(type(value).__module__).partition(".")[0] in _MACHINERY


def _surface(value: object, levels: int = 2) -> str:
    """The plain values near the top of an object, by which objects can be put in order."""
    if type(value) in PLAIN:
        return str(marshal.dumps(value, _MARSHAL_VERSION))  # type: ignore[arg-type]
    if levels == 0 or type(value) in (set, frozenset):
        return ""
    inside = Digester().take_apart(value)
    return "".join(_surface(item, levels - 1) for item in (*inside.core, *inside.fields.values()))
