"""What needs no running Ray: counting trials, joining outcomes, and Ray's private names."""

import itertools
import os
from unittest import mock

import pytest
import ray

import parbo
from parbo.run.executors.ray import cluster, local, private
from parbo.run.executors.ray.flight import Flight, Part
from parbo.run.worker.evaluation import Outcome
from tests.support import PLANE, bowl


@pytest.mark.parametrize(
    ("sizes", "needs", "trials"),
    [
        ([8], {"gpu": 0.6}, 8),
        ([1, 2], {"gpu": 0.1}, 30),
        ([4, 4], {"gpu": 8}, 0),
        ([8], {"gpu": 1, "nodes": 2}, 0),
        ([8, 1, 1], {"gpu": 1, "nodes": 2}, 2),
        ([2, 2, 2], {"gpu": 1, "nodes": 2}, 3),
    ],
)
def test_capacity(sizes, needs, trials):
    nodes = [{"Alive": True, "Resources": {"GPU": size}} for size in sizes]
    assert cluster.capacity_of(nodes, needs) == trials


RESULT, OTHER, PRUNED = Outcome(0, {"value": 1}), Outcome(0, {"value": 0}), Outcome(0, pruned=True)
FAILED, LOST = Outcome.failed(0, "exit", "exit code 1"), Outcome.failed(0, "lost", "gone")


@pytest.mark.parametrize(
    ("by_rank", "whole"),
    [
        ([RESULT, OTHER], RESULT),
        ([RESULT, FAILED, OTHER], FAILED),
        ([FAILED, LOST, None], LOST),
        ([PRUNED, OTHER, None], PRUNED),
    ],
)
def test_the_parts_of_a_trial_give_one_outcome_in_whatever_order_they_end(by_rank, whole):
    for order in itertools.permutations(enumerate(by_rank)):
        flight = Flight(None, None)
        for rank, outcome in order:
            flight.parts.append(part := Part(flight, rank, None))
            flight.take(part, outcome)
        assert flight.outcome == whole


@pytest.mark.parametrize("name", private.NAMES)
def test_ray_still_has_each_private_name(name):
    assert private.find(name) is not None


def test_ray_still_has_the_private_options():
    ray.remote(**private.WAIT_FOR_READER)(lambda: (yield))
    for option in private.init_options(0, ""):
        assert option in ray.init.__doc__


def test_a_ray_that_cannot_be_kept_private_is_not_started(monkeypatch):
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with (
        mock.patch("ray.init") as init,
        pytest.raises(ValueError, match="start_api_server"),
    ):
        local.private_ray({"cpu": 1}, None).__enter__()
    init.assert_not_called()


def test_a_ray_client_is_refused(monkeypatch):
    monkeypatch.setattr(ray.util.client.ray, "is_connected", lambda: True)
    with pytest.raises(ValueError, match="is a Ray Client"):
        parbo.minimize(bowl, PLANE, trials=1, sampler="random")


def test_a_node_in_a_slurm_job_with_amd_gpus(monkeypatch):
    monkeypatch.setattr(os, "environ", {"ROCR_VISIBLE_DEVICES": "2,5", "SLURM_JOB_ID": "1"})
    needed = {"HIP_VISIBLE_DEVICES": "0,1", "RAY_memory_monitor_refresh_ms": "0"}
    assert local.node_variables() == needed
