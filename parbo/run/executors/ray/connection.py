"""Finds the Ray that a run uses: one already joined, a cluster's address, or a private one."""

from __future__ import annotations

import logging
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError, RayError
from ray.util import client
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from parbo import __version__
from parbo.run.executors.ray import FIXED_CLUSTER, cluster, local
from parbo.run.worker import processes

logger = logging.getLogger("parbo")

_ANSWER_SECONDS = 5  # a head that is up answers in milliseconds
_VERSION_SECONDS = 30  # a node that is slower than this to start a worker goes unchecked
_FROM_OUTSIDE = "to use a cluster from outside, run `parbo submit ray`"
# An HTTP/2 greeting with empty settings. gRPC answers with its own; a web server does not.
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


@contextmanager
def connect(
    address: str | None,
    needs: Mapping[str, float],
    workers: int | None,
    meanwhile: Callable[[], None] | None,
) -> Iterator[None]:
    """Join or start Ray, and leave it as it was found. `meanwhile` uses the wait."""
    if client.ray.is_connected():
        raise ValueError(
            "this process is a Ray Client (ray://), which cannot follow running trials; "
            f"call ray.shutdown() first, and {_FROM_OUTSIDE}"
        )
    threading.Thread(target=meanwhile).start()
    if address in (None, "auto") and not ray.is_initialized():
        address = os.environ.get("RAY_ADDRESS") or address
    with ExitStack() as stack:
        if ray.is_initialized():
            _check_same_cluster(address)
            _check_nodes(needs)
        elif not address or address == "local":
            _warn_of_idle_nodes()
            stack.enter_context(local.private_ray(needs, workers))
        else:
            stack.callback(local.shutdown)
            _join(address)
            _check_nodes(needs)
        yield


def _warn_of_idle_nodes() -> None:
    if (nodes := os.environ.get("SLURM_JOB_NUM_NODES", "1")) != "1":
        logger.warning(
            "this run uses 1 of the Slurm job's %s nodes; "
            "put `parbo with-ray` before the command to use them all",
            nodes,
        )


def _endpoint(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and "/" not in address:
            return parts.hostname, parts.port
    raise ValueError(
        f"address: expected the head's host:port, got {address!r}; write it as 'head:6379'; "
        + _FROM_OUTSIDE
    )


def _check_same_cluster(address: str | None) -> None:
    joined = ray.get_runtime_context().gcs_address
    if address in (None, "auto", "local"):
        return
    (host, port), (joined_host, joined_port) = _endpoint(str(address)), _endpoint(joined)
    if port != joined_port or not _ips(host) & _ips(joined_host):
        raise ValueError(
            f"address is {address!r}, but this process has joined the Ray at {joined}; "
            "drop address, or call ray.shutdown() first"
        )


def _ips(host: str) -> set[str]:
    with suppress(OSError, UnicodeError):
        found = {str(entry[4][0]) for entry in socket.getaddrinfo(host, None)}
        # Ray goes by this machine's outward address, even where it was given loopback.
        return found | {ray.util.get_node_ip_address()} if found & {"127.0.0.1", "::1"} else found
    return {host}


def _check_head(address: str) -> None:
    """Ray itself would try for many minutes."""
    endpoint = _endpoint(address)
    try:
        with socket.create_connection(endpoint, timeout=_ANSWER_SECONDS) as head:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            head.sendall(_GREETING)
            if head.recv(4)[3:] == _GREETING[-6:-5]:
                return
        cause = "another kind of server is there"
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise ValueError(
        f"no Ray head answers at {address} ({cause}); check that it is up, "
        "and give the port of `ray start --head`, usually 6379"
    )


def _join(address: str) -> None:
    is_a_node = processes.matching(lambda process: process.name() == "raylet")
    if address != "auto":
        _check_head(address)
    elif not is_a_node:
        raise ValueError(
            "address is 'auto', but no Ray runs on this host; give the head's host:port, "
            "or drop address to start a private Ray"
        )
    if not is_a_node:  # Ray would end this process, from C++
        raise ValueError(
            f"this host is no node of the Ray cluster at {address}; run on its head, or join it "
            f"with `ray start --address={address} --num-cpus=0`; {_FROM_OUTSIDE}"
        )
    try:
        local.init(address=address)
    except AuthenticationError:
        raise ValueError(
            f"the Ray cluster at {address} needs its token, and this process has none or another; "
            "set RAY_AUTH_TOKEN_PATH to a file that holds it, or RAY_AUTH_MODE=disabled "
            "if the cluster has none"
        ) from None
    except (OSError, RuntimeError) as error:
        raise ValueError(_refusal(address, f"{error} {error.__cause__ or ''}")) from None


def _refusal(address: str, error: str) -> str:
    match re.findall(r"Ray: (\S+)\s+Python: (\S+)", error):
        case [theirs, ours]:
            return (
                f"the cluster at {address} has Ray {theirs[0]} and Python {theirs[1]}, and this "
                f"process Ray {ours[0]} and Python {ours[1]}; use the same versions in both"
            )
    return (
        f"cannot join the Ray cluster at {address} ({' '.join(error.split())[:300]}); "
        f"check the address, and that this host is one of its nodes; {_FROM_OUTSIDE}"
    )


def _check_nodes(needs: Mapping[str, float]) -> None:
    nodes = ray.nodes()
    able = [node for node in nodes if cluster.trials_on(node, needs)]
    if FIXED_CLUSTER not in os.environ:
        here = ray.get_runtime_context().get_node_id()
        _check_versions([node for node in able if node["NodeID"] != here])
    elif not cluster.capacity_of(nodes, needs):
        raise ValueError(
            f"resources: {cluster.shortage(nodes, needs)}; ask for less, or allocate more per node"
        )


def _check_versions(nodes: list[cluster.Node]) -> None:
    """Ray compares its own version and Python's as a node joins, but not parbo's."""

    def version() -> str:  # nested, so that it travels by value
        try:
            import parbo
        except ImportError:
            return "no parbo"
        return f"parbo {parbo.__version__}"

    ask, hosts = ray.remote(num_cpus=0, max_retries=0)(version), {}
    for node in nodes:
        strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        hosts[ask.options(scheduling_strategy=strategy).remote()] = node["NodeManagerHostname"]
    for answer in ray.wait(list(hosts), num_returns=len(hosts), timeout=_VERSION_SECONDS)[0]:
        with suppress(RayError):  # a node that is going down runs no trial
            if (found := ray.get(answer)) != f"parbo {__version__}":
                raise ValueError(
                    f"the Ray node {hosts[answer]} has {found}, and this process parbo "
                    f"{__version__}; install the same version on every node"
                )
