"""What a trial needs, and how many trials a node of some size holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

_ROUNDING = 1e-6  # 1 / 0.1 must count as 10


class Size(NamedTuple):
    """What a node has. Infinity stands for an amount that is not known."""

    cpu: float
    gpu: float
    memory_gb: float

    @classmethod
    def of_ray_node(cls, resources: Mapping[str, float]) -> Self:
        cpu, gpu, memory = (resources.get(name, 0) for name in ("CPU", "GPU", "memory"))
        return cls(cpu, gpu, memory / 2**30)


class Needs(NamedTuple):
    """A trial's `resources`: these amounts on each of `nodes` nodes."""

    cpu: float
    gpu: float
    memory_gb: float
    nodes: int

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> Self:
        cpu, gpu, memory_gb = (resources.get(name, 0) for name in Size._fields)
        return cls(cpu, gpu, memory_gb, int(resources.get("nodes", 1)))

    def trials_in(self, size: Size) -> float:
        """How many trials a node holds, or how many parts of trials on several nodes."""
        counts = [_whole(size.cpu / self.cpu) if self.cpu else math.inf]
        if self.memory_gb:
            counts.append(_whole(size.memory_gb / self.memory_gb))
        if self.gpu >= 1:
            counts.append(_whole(size.gpu / self.gpu))
        elif self.gpu:  # Ray never gives a trial pieces of two GPUs
            counts.append(size.gpu * _whole(1 / self.gpu))
        return min(counts)

    def check_fit(self, sizes: Iterable[Size], where: str) -> None:
        """Refuse a trial that the nodes of `where` could not hold even if they were empty."""
        sizes = list(sizes)
        able = sum(self.trials_in(size) >= 1 for size in sizes)
        if able >= self.nodes:
            return
        if able:
            raise ValueError(
                f"a trial needs nodes = {self.nodes}, and {where} has {able} that would hold it; "
                "ask for fewer in resources, or use more nodes"
            )
        names = [name for name in Size._fields if getattr(self, name)]
        most = {name: max((getattr(size, name) for size in sizes), default=0) for name in names}
        short = [name for name in names if most[name] < getattr(self, name)] or names
        asked = ", ".join(f"{name} = {getattr(self, name):g}" for name in short)
        found = ", ".join(f"{name} = {most[name]:.4g}" for name in short)
        raise ValueError(
            f"a trial needs {asked} on one node, and no node of {where} has that (the most is "
            f"{found}); ask for less in resources, use larger nodes, or spread a command over "
            "several with resources = { nodes = 2, ... }"
        )


def _whole(count: float) -> float:
    return count if count == math.inf else math.floor(count + _ROUNDING)
