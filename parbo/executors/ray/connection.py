"""Finds the Ray that a run uses: one already joined, a cluster's address, or a private one."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from parbo.executors.ray import local


@contextmanager
def connect(
    address: str | None,
    needs: Mapping[str, float],
    workers: int | None,
    meanwhile: Callable[[], None] | None,
) -> Iterator[None]:
    """Join or start Ray, and leave it as it was found. `meanwhile` uses the wait."""
    threading.Thread(target=meanwhile).start()
    with ExitStack() as stack:
        if ray.is_initialized():
            _check_same_cluster(address)
        elif (address := address or os.environ.get("RAY_ADDRESS") or "local") == "local":
            stack.enter_context(local.private_ray(needs, workers))
        else:
            stack.callback(ray.shutdown)
            _join(address)
        yield


def _endpoint(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and "/" not in address:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(
        f"address: expected the head's host:port, got {address!r}; write it as 'head:6379'. "
        "To reach a cluster from outside its network, submit the sweep as a Ray job"
    )


def _check_same_cluster(address: str | None) -> None:
    joined = ray.get_runtime_context().gcs_address
    if (
        address not in (None, "auto", "local")
        and _endpoint(str(address))[1] != _endpoint(joined)[1]
    ):
        raise ValueError(
            f"address is {address!r}, but this process has joined the Ray at {joined}; "
            "drop address, or call ray.shutdown() first"
        )


def _join(address: str) -> None:
    try:
        if address != "auto":  # Ray itself would try for many minutes
            socket.create_connection(_endpoint(address), timeout=5).close()
        local.init(address=address)
    except AuthenticationError:
        raise ValueError(
            f"the Ray cluster at {address} needs its token; "
            "set RAY_AUTH_TOKEN_PATH to a file that holds it"
        ) from None
    except (OSError, RuntimeError) as error:
        raise ValueError(
            f"cannot join a Ray cluster at {address}: {' '.join(str(error).split())[:400]}; "
            "check the address, and that Ray and Python have the cluster's versions"
        ) from None
