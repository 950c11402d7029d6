"""What each Slurm job has lent to the driver's Ray cluster, and which loans it can do without."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import ray

from parbo.run.executors.ray import private
from parbo.run.executors.ray.cluster import capacity_of
from parbo.submit.needs import Size
from parbo.submit.slurm.allocation import JOB_LABEL

Amounts = Mapping[str, float]


class Loan(NamedTuple):
    """The live Ray nodes of one job. It has none once the job has left."""

    nodes: dict[str, str]  # Ray's id to the host's name
    trials: int  # how many it holds
    is_busy: bool


def current(resources: Amounts) -> dict[str, Loan]:
    """By the id of each job that has ever joined."""
    free = private.free_resources()
    by_job = defaultdict(list)
    for node in ray.nodes():
        by_job[node["Labels"].get(JOB_LABEL, "")].append(node)
    return {
        job_id: _loan([node for node in nodes if node["Alive"]], free, resources)
        for job_id, nodes in by_job.items()
    }


def _loan(nodes: list[Any], free: Mapping[str, Amounts], resources: Amounts) -> Loan:
    hosts = {node["NodeID"]: node["NodeManagerHostname"] for node in nodes}
    # A node that has only just joined may be missing from `free`.
    is_busy = any(
        Size.of_ray_node(free[node["NodeID"]]) != Size.of_ray_node(node["Resources"])
        for node in nodes
        if node["NodeID"] in free
    )
    return Loan(hosts, capacity_of(nodes, resources), is_busy)


def drain(loan: Loan) -> None:
    """Let the job's trials finish, and give it no more. It then ends by itself."""
    for node_id in loan.nodes:
        private.drain(node_id)
