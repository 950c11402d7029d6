"""Applies a RayJob with kubectl, asks after it, and suspends it."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from parbo.submit.job import Job, State
from parbo.submit.programs import Refused, call

_APPLY = ("apply", "--server-side", "--force-conflicts", "--field-manager=parbo", "--filename=-")
_ENDED = ("Complete", "Failed", "Suspended", "ValidationFailed")
_STARTING = ("ContainerCreating", "PodInitializing")  # a container that waits for these is fine
_LONGEST_DETAIL = 400  # characters: the scheduler gives a reason for each kind of node


def _kubectl(job: Job, *arguments: str, text: str = "") -> str:
    where = [f"--{key}={job.where[key]}" for key in ("context", "namespace") if key in job.where]
    return call("kubectl", *where, *arguments, text=text, seconds=120)


def submit(job: Job, manifest: str) -> Job:
    """Apply `manifest`, and return the job with the place where it is found again."""
    try:
        job = _pinned(job)
        job.check_ended()  # it may have been submitted from another host
        # A finished RayJob never runs again, so it is replaced, if the new one would be accepted.
        _kubectl(job, *_APPLY, "--dry-run=server", text=manifest)
        _kubectl(job, "delete", f"rayjob/{job.id}", "--ignore-not-found", "--cascade=foreground")
        _kubectl(job, *_APPLY, text=manifest)
    except Refused as error:
        raise ValueError(
            f"kubectl: {error}; check the context, and that the cluster has KubeRay's operator"
        ) from None
    return job


def _pinned(job: Job) -> Job:
    """With today's context and namespace, so that the job is found after they are switched."""
    with suppress(Refused, LookupError, ValueError):  # inside a pod there is no context
        config = json.loads(_kubectl(job, "config", "view", "--minify", "--output=json"))
        current = config["contexts"][0]
        namespace = current["context"].get("namespace", "default")
        return replace(job, where={"context": current["name"], "namespace": namespace} | job.where)
    return job


def state(job: Job) -> State:
    found = _kubectl(job, "get", f"rayjob/{job.id}", "--ignore-not-found", "--output=json")
    if not found.strip():
        return State("Deleted", False)
    status = json.loads(found).get("status", {})
    name = status.get("jobDeploymentStatus") or "New"
    if name == "Complete" and status.get("jobStatus") not in (None, "SUCCEEDED"):
        return State(name, False, status["jobStatus"])
    detail = status.get("message", "").partition("\n")[0] if "Failed" in name else ""
    if name not in _ENDED and (cluster := status.get("rayClusterName")):
        detail = _stuck_pods(job, cluster)
    return State(name, name not in _ENDED, detail[:_LONGEST_DETAIL], name == "Complete")


def _stuck_pods(job: Job, cluster: str) -> str:
    """How many of a Ray cluster's pods cannot start, and why the first cannot."""
    try:
        found = _kubectl(
            job, "get", "pods", f"--selector=ray.io/cluster={cluster}", "--output=json"
        )
    except Refused as error:  # a user may be allowed to see jobs and not pods
        return f"cannot list its pods: {error}"
    pods = json.loads(found).get("items", [])
    reasons = [reason for pod in pods if (reason := _why_stuck(pod.get("status", {})))]
    return f"{len(reasons)} of {len(pods)} pods cannot start: {reasons[0]}" if reasons else ""


def _why_stuck(status: dict[str, Any]) -> str:
    problems = [
        condition
        for condition in status.get("conditions", [])
        if (condition["type"], condition["status"]) == ("PodScheduled", "False")
    ]
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container.get("state", {}).get("waiting", {})
        if waiting and waiting.get("reason") not in _STARTING:
            problems.append(waiting)
    return "; ".join(f"{found.get('reason')}: {found.get('message', '')}" for found in problems)


def cancel(job: Job) -> None:
    """Suspended, its pods go and the RayJob stays."""
    patch = json.dumps({"spec": {"suspend": True}})
    _kubectl(job, "patch", f"rayjob/{job.id}", "--type=merge", f"--patch={patch}")


def read_log(job: Job) -> str:
    """The submitter's, which follows the driver's and outlives the cluster."""
    try:
        return _kubectl(job, "logs", f"job/{job.id}", "--pod-running-timeout=1s")
    except Refused as error:
        if (found := state(job)).active:  # it has not started yet
            return ""
        raise Refused(f"{job} is {found.name}, and its log is gone ({error})") from None
