"""Follows a cluster's nodes: how many trials they hold, which have died, and what is missing."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping
from typing import Any

import ray

from parbo.executors.ray.local import GIGABYTE

logger = logging.getLogger("parbo")

_REFRESH_SECONDS = 1.0
_RAY_NAMES = {"cpu": "CPU", "gpu": "GPU", "memory_gb": "memory"}


def _in_ray_units(needs: Mapping[str, float]) -> dict[str, float]:
    return {
        _RAY_NAMES.get(name, name): int(amount * GIGABYTE) if name == "memory_gb" else amount
        for name, amount in needs.items()
    }


def task_options(needs: Mapping[str, float]) -> dict[str, Any]:
    custom = _in_ray_units(needs)
    return {
        "num_cpus": custom.pop("CPU", 0),
        "num_gpus": custom.pop("GPU", 0),
        "memory": custom.pop("memory", None),
        "resources": custom,
    }


class Cluster:
    def __init__(self, needs: Mapping[str, float]) -> None:
        self._needs = needs
        self._refreshed = -math.inf
        self._alive: set[str] = set()
        self._dead: set[str] = set()
        self._capacity: int | None = None
        self._wanted = 0
        self._demand: list[Any] = []
        self._placeholder = ray.remote(**task_options(needs))(lambda: None)

    def capacity(self, wanted: int) -> int:
        self._wanted = wanted
        self._refresh()
        return self._capacity or 0

    def newly_dead(self) -> set[str]:
        self._refresh()
        dead, self._dead = self._dead, set()
        return dead

    def withdraw_demand(self) -> None:
        for placeholder in self._demand:
            ray.cancel(placeholder)

    def _refresh(self) -> None:
        if time.monotonic() - self._refreshed < _REFRESH_SECONDS:
            return
        self._refreshed = time.monotonic()
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        self._dead |= self._alive - set(nodes)
        self._alive = set(nodes)
        capacity = sum(map(self._trials_on, nodes.values()))
        if capacity == 0 and self._capacity != 0:
            asked = ", ".join(f"{name} = {amount:g}" for name, amount in self._needs.items())
            logger.warning("no node has the resources of a trial (%s); waiting for one", asked)
        self._capacity = capacity
        self._show_demand(min(self._wanted - capacity, max(capacity, 1)))

    def _trials_on(self, node: Mapping[str, float]) -> int:
        needs = _in_ray_units(self._needs) or {"CPU": 1}
        return min(int(node.get(name, 0) / amount + 1e-6) for name, amount in needs.items())

    def _show_demand(self, missing: int) -> None:
        """An autoscaler acts on waiting tasks. These are empty: a proposal would go stale."""
        if self._demand:
            self._demand = ray.wait(self._demand, num_returns=len(self._demand), timeout=0)[1]
        self._demand += [self._placeholder.remote() for _ in range(missing - len(self._demand))]
