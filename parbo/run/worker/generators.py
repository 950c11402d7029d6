"""Gives a worker's random generators streams of their own.

Every worker has copies of the script's generators, and imports modules that seed theirs alike.
"""

from __future__ import annotations

import gc
import random
import sys
from collections.abc import Iterable
from typing import Any


def diverge(unpickled: Iterable[object], seed: int) -> None:
    """Seed each generator in this process anew, from its own next draw and from `seed`."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    tracked = gc.get_objects()
    # PyTorch's generators are not tracked, so they are looked for where a module may keep one.
    held = gc.get_referents(*gc.get_referents(*sys.modules.values())) if torch else []
    everything: dict[int, Any] = {id(thing): thing for thing in (*tracked, *held, *unpickled)}
    for thing in everything.values():
        kind = type(thing)  # isinstance would wake lazy proxies
        if issubclass(kind, random.Random):
            thing.seed(f"{thing.random()} {seed}")
        elif numpy and issubclass(kind, numpy.BitGenerator):
            thing.__init__([int(thing.random_raw()), seed])  # also for those that it will spawn
        elif torch and issubclass(kind, torch.Generator) and thing.device.type == "cpu":
            thing.manual_seed(int(torch.randint(2**62, (), generator=thing)) ^ seed)
