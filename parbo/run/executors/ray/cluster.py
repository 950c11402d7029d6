"""Follows a cluster's nodes: how many trials they hold, which have died, and what is missing."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import ray

from parbo.run.executors.ray import FIXED_CLUSTER
from parbo.run.executors.ray.demand import Demand
from parbo.run.executors.ray.local import GIGABYTE

logger = logging.getLogger("parbo")

Node = Mapping[str, Any]  # an item of `ray.nodes()`

_REFRESH_SECONDS = 1.0
_ANSWER_SECONDS = 0.1  # the longest that the driver's loop waits for the list of nodes
_SILENT_HEAD_SECONDS = 20.0  # well before Ray ends the process, after 60
_FIRST_DEMAND = 64  # trials that an empty cluster is asked for; after that it doubles
_NODE_ID = "ray.io/node-id"  # a label that Ray gives every node
_ROUNDING = 1e-6  # 0.3 / 0.1 is a little less than 3
_RAY_NAMES = {"cpu": "CPU", "gpu": "GPU", "memory_gb": "memory"}


def _in_ray_units(needs: Mapping[str, float]) -> dict[str, float]:
    return {
        _RAY_NAMES.get(name, name): int(amount * GIGABYTE) if name == "memory_gb" else amount
        for name, amount in needs.items()
        if name != "nodes"
    }


def task_options(needs: Mapping[str, float]) -> dict[str, Any]:
    """For `ray.remote`: what a trial needs on one node."""
    custom = _in_ray_units(needs)
    return {
        "num_cpus": custom.pop("CPU", 0),
        "num_gpus": custom.pop("GPU", 0),
        "memory": custom.pop("memory", None),
        "resources": custom,
    }


def bundles(needs: Mapping[str, float]) -> list[dict[str, float]]:
    """For a placement group: what a trial needs on each of its nodes."""
    return [_in_ray_units(needs) or {"CPU": 1}] * int(needs.get("nodes", 1))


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


def shortage(nodes: Sequence[Node], needs: Mapping[str, float]) -> str:
    """In words: what a trial needs, beside the most that a node has."""
    have = [node["Resources"] for node in nodes if node["Alive"]]

    def most(name: str) -> float:
        amount: float = max((node.get(_RAY_NAMES.get(name, name), 0) for node in have), default=0)
        return amount / GIGABYTE if name == "memory_gb" else amount

    asked = ", ".join(f"{name} = {amount:g}" for name, amount in needs.items())
    if able := sum(trials_on(node, needs) > 0 for node in nodes):
        return f"too few nodes have the resources of a trial ({asked}; found on {able})"
    found = ", ".join(f"{name} = {most(name):.3g}" for name in needs if name != "nodes")
    return f"no node has the resources of a trial ({asked}; the most on a node is {found})"


class Cluster:
    """The nodes as Ray last listed them, less those that are set aside."""

    def __init__(self, needs: Mapping[str, float]) -> None:
        self.aside: set[str] = set()  # hosts
        self._needs = needs
        self._asked = -math.inf
        self._question: threading.Thread | None = None
        self._answer: list[Node] | None = None
        self._alive: list[Node] = []
        self._dead: set[str] = set()
        self._capacity: int | None = None  # with those that are set aside
        self._wanted = 0
        self._demand = Demand(task_options(needs), bundles(needs))

    def capacity(self, wanted: int) -> int:
        self._wanted = wanted
        self._refresh()
        return capacity_of(self._usable(), self._needs)

    def hosts(self) -> set[str]:
        self._refresh()
        return {_host(node) for node in self._alive if trials_on(node, self._needs)}

    def selector(self, host: str | None = None) -> dict[str, str] | None:
        """Ray's label selector for a host, or for all that may get a trial. None: no such host."""
        if host is not None:
            wanted = [node["NodeID"] for node in self._alive if _host(node) == host]
            return {_NODE_ID: f"in({','.join(wanted)})"} if wanted else None
        shunned = [
            node["NodeID"]
            for node in self._alive
            if _host(node) in self.aside or not trials_on(node, self._needs)
        ]
        return {_NODE_ID: f"!in({','.join(shunned)})"} if shunned else {}

    def _usable(self) -> list[Node]:
        return [node for node in self._alive if _host(node) not in self.aside]

    def newly_dead(self) -> set[str]:
        """The ids of the nodes that have died since the last call."""
        self._refresh()
        dead, self._dead = self._dead, set()
        return dead

    def withdraw_demand(self) -> None:
        self._demand.withdraw()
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
        before = {node["NodeID"] for node in self._alive}
        self._alive = [node for node in nodes if node["Alive"]]
        self._dead |= before - {node["NodeID"] for node in self._alive}
        capacity = capacity_of(self._alive, self._needs)
        if capacity == 0 and self._capacity != 0:
            logger.warning("%s; waiting for more nodes", shortage(nodes, self._needs))
        if FIXED_CLUSTER not in os.environ:
            usable = capacity_of(self._usable(), self._needs)
            missing = min(self._wanted - usable, usable or _FIRST_DEMAND)
            self._demand.show(missing, self.selector() if self.aside else {})
        elif self._capacity is None and 0 < self._wanted < capacity:
            logger.warning(
                "the job has room for %d trials at once, and this run uses %d; "
                "raise workers or trials, or allocate less",
                capacity,
                self._wanted,
            )
        self._capacity = capacity


def _host(node: Node) -> str:
    return str(node["NodeManagerHostname"])
