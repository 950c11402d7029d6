"""Follows a cluster's nodes: how many trials they hold, which have died, and what is missing."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import ray

from parbo.run.executors.ray import FIXED_CLUSTER
from parbo.run.executors.ray.local import GIGABYTE

logger = logging.getLogger("parbo")

Node = Mapping[str, Any]  # an item of `ray.nodes()`

_REFRESH_SECONDS = 1.0
_ANSWER_SECONDS = 0.1
_SILENT_HEAD_SECONDS = 20.0
_FIRST_DEMAND = 64  # trials that an empty cluster is asked for; after that it doubles
_ROUNDING = 1e-6  # 0.3 / 0.1 is a little less than 3
_RAY_NAMES = {"cpu": "CPU", "gpu": "GPU", "memory_gb": "memory"}


def _in_ray_units(needs: Mapping[str, float]) -> dict[str, float]:
    return {
        _RAY_NAMES.get(name, name): int(amount * GIGABYTE) if name == "memory_gb" else amount
        for name, amount in needs.items()
        if name != "nodes"
    }


def task_options(needs: Mapping[str, float]) -> dict[str, Any]:
    custom = _in_ray_units(needs)
    return {
        "num_cpus": custom.pop("CPU", 0),
        "num_gpus": custom.pop("GPU", 0),
        "memory": custom.pop("memory", None),
        "resources": custom,
    }


def trials_on(node: Node, needs: Mapping[str, float]) -> int:
    """How many trials, or parts of trials on several nodes, fit on one node."""
    have = node["Resources"] if node["Alive"] else {}
    amounts = _in_ray_units(needs) or {"CPU": 1}
    return min(_times(name, amount, have.get(name, 0)) for name, amount in amounts.items())


def _times(name: str, amount: float, supply: float) -> int:
    if name == "GPU" and amount < 1:  # Ray never joins what is left of two GPUs
        return int(supply) * int(1 / amount + _ROUNDING)
    return int(supply / amount + _ROUNDING)


def capacity_of(nodes: Iterable[Node], needs: Mapping[str, float]) -> int:
    """How many trials fit at once. No trial has two of its parts on one node."""
    rooms, parts = [trials_on(node, needs) for node in nodes], int(needs.get("nodes", 1))
    trials = sum(rooms) // parts
    while sum(min(room, trials) for room in rooms) < trials * parts:
        trials -= 1
    return trials


def shortage(nodes: Iterable[Node], needs: Mapping[str, float]) -> str:
    """In words: what a trial needs, beside the most that a node has."""
    have = [node["Resources"] for node in nodes if node["Alive"]]

    def most(name: str) -> float:
        amount: float = max((node.get(_RAY_NAMES.get(name, name), 0) for node in have), default=0)
        return amount / GIGABYTE if name == "memory_gb" else amount

    asked = ", ".join(f"{name} = {amount:g}" for name, amount in needs.items())
    found = ", ".join(f"{name} = {most(name):.3g}" for name in needs)
    return f"no node has the resources of a trial ({asked}; the most on a node is {found})"


class Cluster:
    def __init__(self, needs: Mapping[str, float]) -> None:
        self._needs = needs
        self._asked = -math.inf
        self._question: threading.Thread | None = None
        self._answer: list[Node] | None = None
        self._alive: set[str] = set()
        self._dead: set[str] = set()
        self._capacity: int | None = None
        self._wanted = 0
        self._demand: list[Any] = []
        self._placeholder = ray.remote(max_calls=0, **task_options(needs))(lambda: None)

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
        if self._question is not None:
            self._question.join(_REFRESH_SECONDS)  # it must not meet ray.shutdown

    def _refresh(self) -> None:
        """Asks in a thread, so that a driver whose head is gone can still save and stop."""
        waited = time.monotonic() - self._asked
        if self._question is not None and self._question.is_alive():
            if waited > _SILENT_HEAD_SECONDS:
                logger.warning(
                    "Ray's head does not answer. If it stays so, Ray ends this process; "
                    "all finished trials are saved"
                )
                self._asked = math.inf
        elif self._answer is None and abs(waited) >= _REFRESH_SECONDS:
            self._asked = time.monotonic()
            self._question = threading.Thread(target=self._ask, daemon=True)
            self._question.start()
            self._question.join(_SILENT_HEAD_SECONDS if self._capacity is None else _ANSWER_SECONDS)
        if self._answer is not None:
            nodes, self._answer = self._answer, None
            self._follow(nodes)

    def _ask(self) -> None:
        with suppress(ray.exceptions.RayError):  # the next question may be answered
            self._answer = ray.nodes()

    def _follow(self, nodes: list[Node]) -> None:
        alive = {node["NodeID"] for node in nodes if node["Alive"]}
        self._dead |= self._alive - alive
        self._alive = alive
        capacity = sum(trials_on(node, self._needs) for node in nodes)
        if capacity == 0 and self._capacity != 0:
            logger.warning("%s; waiting for one", shortage(nodes, self._needs))
        if FIXED_CLUSTER not in os.environ:
            self._show_demand(min(self._wanted - capacity, capacity or _FIRST_DEMAND))
        elif self._capacity is None and 0 < self._wanted < capacity:
            logger.warning(
                "the job has room for %d trials at once, and this run uses %d; "
                "raise workers or trials, or allocate less",
                capacity,
                self._wanted,
            )
        self._capacity = capacity

    def _show_demand(self, missing: int) -> None:
        """An autoscaler acts on waiting tasks. These are empty: a proposal would go stale.

        Unlike `request_resources`, they end with a killed driver and override no one's request.
        """
        if self._demand:
            self._demand = ray.wait(self._demand, num_returns=len(self._demand), timeout=0)[1]
        self._demand += [self._placeholder.remote() for _ in range(missing - len(self._demand))]
