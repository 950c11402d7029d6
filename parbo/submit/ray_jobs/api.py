"""Asks after a Ray job, by plain HTTP: importing Ray's client would take a second."""

from __future__ import annotations

import json
import os
import re
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from parbo.submit.job import Job, State
from parbo.submit.needs import Size
from parbo.submit.programs import Refused

_SECONDS = 10  # a dashboard that is up answers at once
_MOST_NODES = 10_000  # the most that Ray lists


class _NotFound(Refused):
    """The server knows no such path."""


def token_file() -> Path:
    return Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()


def _token() -> str | None:
    """From the places where Ray looks, in its order."""
    if os.environ.get("RAY_AUTH_MODE", "token").lower() == "disabled":
        return None
    token = os.environ.get("RAY_AUTH_TOKEN")
    try:
        if not token and (os.environ.get("RAY_AUTH_TOKEN_PATH") or token_file().exists()):
            token = token_file().read_text(errors="replace")
    except OSError as error:
        raise Refused(
            f"cannot read the token in {error.filename} ({error.strerror}); "
            "set RAY_AUTH_TOKEN_PATH to a file that holds it"
        ) from None
    if token and not re.fullmatch("[!-~]*", token.strip()):  # urllib's own error would quote it
        raise Refused("the Ray token is not one word of ASCII; copy it from the cluster again")
    return token and token.strip()


def ask(address: str, path: str, method: str = "GET") -> dict[str, Any]:
    """The answer of the dashboard at `address`, to a request with the cluster's token."""
    request = Request(f"{address}/api/{path}", method=method)
    if token := _token():
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urlopen(request, timeout=_SECONDS) as response:
            return dict(json.load(response))
    except HTTPError as error:
        if error.code in (401, 403):
            raise Refused(
                f"the Ray cluster at {address} {'refuses the' if token else 'needs its'} token; "
                "set RAY_AUTH_TOKEN_PATH to a file that holds it, or RAY_AUTH_MODE=disabled "
                "if the cluster has none"
            ) from None
        kind = _NotFound if error.code == 404 else Refused
        raise kind(
            f"{address} answers {error.code} {error.reason}; is it Ray's dashboard?"
        ) from None
    except (OSError, HTTPException, ValueError, TypeError) as error:
        cause = getattr(error, "reason", None) or type(error).__name__
        raise Refused(
            f"no Ray Jobs API answers at {address} ({cause}); check that the cluster is up, "
            "and that this is its dashboard's port, usually 8265"
        ) from None


def fixed_nodes(address: str) -> list[Size]:
    """The live nodes that can run trials. Empty if an autoscaler might add others."""
    try:
        listed = ask(address, f"v0/nodes?limit={_MOST_NODES}")["data"]["result"]["result"]
        report = ask(address, "cluster_status?format=1")["data"]["clusterStatus"]
    except Refused:  # a gateway may pass on just the Jobs API; the driver then says what is missing
        return []
    nodes = [node for node in listed if node["state"] == "ALIVE"]
    # With no autoscaler to name the kinds of node, Ray's report names each node by its id.
    if not any(f"node_{node['node_id']}" in report for node in nodes):
        return []
    sizes = [Size.of_ray_node(node["resources_total"]) for node in nodes]
    return [size for size in sizes if size.cpu]


def _ask_about(job: Job, action: str = "", method: str = "GET") -> dict[str, Any]:
    return ask(job.where["address"], f"jobs/{quote(job.id, safe='')}{action}", method)


def state(job: Job) -> State:
    try:
        details = _ask_about(job)
    except _NotFound:
        return State("ENDED", False, "the cluster no longer lists it")
    name, status = details["status"], details.get("driver_exit_code")
    detail = ""
    if name == "FAILED":
        message = " ".join((details.get("message") or "").split())[:300]
        detail = message if status is None else f"exit status {status}"
    return State(name, name in ("PENDING", "RUNNING"), detail, name == "SUCCEEDED")


def cancel(job: Job) -> None:
    _ask_about(job, "/stop", "POST")


def read_log(job: Job) -> str:
    return str(_ask_about(job, "/logs")["logs"])
