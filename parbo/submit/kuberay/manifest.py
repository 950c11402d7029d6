"""The RayJob of a sweep and the ConfigMap with its code, from its `[kuberay]` table."""

from __future__ import annotations

import base64
import hashlib
import importlib.metadata
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
import yaml

from parbo.submit.job import Job
from parbo.submit.kuberay import archive
from parbo.submit.ray_jobs.submission import TIME_TO_SAVE, entrypoint
from parbo.submit.request import Request, check_variables

VOLUME = PurePosixPath("/mnt/parbo")
CODE = PurePosixPath("/mnt/code/code.zip")

_DEFAULT_WORKERS = 4
_DEFAULT_TRIAL_GB = 2
_RAY_GB = 1  # what a pod needs besides its trials

Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?\Z")]
Table = dict[str, Any]


class Settings(msgspec.Struct):
    image: Annotated[str, msgspec.Meta(pattern=r"^\S+\Z")]
    volume: Name
    shared_volume: bool = False
    namespace: Name | None = None
    context: str | None = None
    working_dir: str = "."
    include: list[str] = []
    env_vars: dict[str, str] = {}
    secrets: list[Name] = []
    restarts: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 3
    head_memory_gb: Annotated[float, msgspec.Meta(gt=0, le=10**6)] = 4
    pod: Table = {}
    worker_pod: Table = {}


@dataclass(frozen=True)
class Manifest:
    job: Job
    text: str


def render(request: Request) -> Manifest:
    for key, remedy in (
        ("image", "name a container image that has parbo and your libraries"),
        ("volume", "name a PersistentVolumeClaim, so that the study outlives its pods"),
    ):
        if key not in request.table:
            raise ValueError(f"{key!r} is missing; {remedy}")
    settings = request.settings(Settings)
    check_variables(settings.env_vars)
    root = request.shipped_folder(settings.working_dir)
    code = archive.pack(root, request.needed, settings.include)
    study = VOLUME / request.relative_folder
    # One name for one study, so that Kubernetes itself can tell that it is in use.
    digest = hashlib.sha256(os.fsencode(f"{settings.volume}:{study}")).hexdigest()
    name = f"{request.name}-{digest[:6]}"
    metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": "parbo"}}
    if settings.namespace:
        metadata["namespace"] = settings.namespace
    command = entrypoint("python", request.arguments(request.file.relative_to(root), study))
    runtime_env = {"working_dir": f"file://{CODE}", "env_vars": TIME_TO_SAVE}
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "binaryData": {CODE.name: base64.b64encode(code).decode()},
    }
    ray_job = {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": metadata,
        "spec": {
            "entrypoint": _literal(command),
            "runtimeEnvYAML": _yaml(runtime_env),
            "backoffLimit": settings.restarts,
            "shutdownAfterJobFinishes": True,
            "submitterPodTemplate": _submitter(settings),
            "rayClusterSpec": {
                "rayVersion": importlib.metadata.version("ray"),
                "authOptions": {"mode": "token"},  # the operator makes one, and keeps it a Secret
                "headGroupSpec": _head(settings, name),
                "workerGroupSpecs": [_workers(settings, name, request)],
            },
        },
    }
    where = {"namespace": settings.namespace, "context": settings.context}
    job = Job("kuberay", name, str(study), {key: text for key, text in where.items() if text})
    return Manifest(job, f"{_yaml(config_map)}---\n{_yaml(ray_job)}")


def _head(settings: Settings, name: str) -> Table:
    container = _container("ray-head", settings, 2, settings.head_memory_gb)
    return {
        "rayStartParams": {"num-cpus": "0"},  # a trial must not starve the driver
        "template": _ray_pod(settings, name, container, settings.pod, with_volume=True),
    }


def _workers(settings: Settings, name: str, request: Request) -> Table:
    """A pod for each trial, or for as many as share one GPU."""
    needs = dict(request.run.resources)
    gpu = needs.pop("gpu", 0)
    wanted = request.run.workers or _DEFAULT_WORKERS
    trials = min(math.floor(1 / gpu + 1e-6), wanted) if 0 < gpu < 1 else 1
    cpus = max(math.ceil(trials * needs.pop("cpu", 0)), 1)
    gigabytes = trials * needs.pop("memory_gb", _DEFAULT_TRIAL_GB) + _RAY_GB
    container = _container("ray-worker", settings, cpus, gigabytes)
    if gpu:
        container["resources"]["limits"]["nvidia.com/gpu"] = str(math.ceil(gpu))
    pod, pods = settings.pod | settings.worker_pod, math.ceil(wanted / trials)
    custom = {resource: str(math.ceil(trials * amount)) for resource, amount in needs.items()}
    return {
        "groupName": "trials",
        **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), pods),
        "rayStartParams": {},
        **({"resources": custom} if custom else {}),
        "template": _ray_pod(settings, name, container, pod, with_volume=settings.shared_volume),
    }


def _submitter(settings: Settings) -> Table:
    """KubeRay's own would lack the pull secrets and tolerations in `pod`."""
    container = _container("ray-job-submitter", settings, 1, _RAY_GB)
    return {"spec": _merged({"containers": [container], "restartPolicy": "Never"}, settings.pod)}


def _container(name: str, settings: Settings, cpus: int, gigabytes: float) -> Table:
    amounts = {"cpu": str(cpus), "memory": f"{math.ceil(gigabytes * 1024)}Mi"}
    resources = {"requests": amounts, "limits": dict(amounts)}
    return {"name": name, "image": settings.image, "resources": resources}


def _ray_pod(
    settings: Settings, name: str, container: Table, extra: Table, *, with_volume: bool
) -> Table:
    volumes: list[Table] = [{"name": "code", "configMap": {"name": name}}]
    mounts = [{"name": "code", "mountPath": str(CODE.parent)}]
    if with_volume:
        volumes.append({"name": "study", "persistentVolumeClaim": {"claimName": settings.volume}})
        mounts.append({"name": "study", "mountPath": str(VOLUME)})
    additions = {
        "env": [{"name": key, "value": _literal(text)} for key, text in settings.env_vars.items()],
        "envFrom": [{"secretRef": {"name": secret}} for secret in settings.secrets],
        "volumeMounts": mounts,
    }
    spec = {
        "containers": [container | {key: items for key, items in additions.items() if items}],
        "volumes": volumes,
        # A new volume belongs to root, and Ray's images run as another user.
        "securityContext": {"fsGroup": 100, "fsGroupChangePolicy": "OnRootMismatch"},
    }
    return {"spec": _merged(spec, extra)}


def _merged(spec: Table, extra: Mapping[str, Any]) -> Table:
    """Lists grow, as by a sidecar or a volume; other fields are replaced."""
    both = spec.keys() & extra.keys()
    grown = {
        key: spec[key] + extra[key] for key in both if type(spec[key]) is list is type(extra[key])
    }
    return spec | dict(extra) | grown


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME) in a container's command and variables."""
    return text.replace("$", "$$")


def _yaml(data: Table) -> str:
    copy = msgspec.json.decode(msgspec.json.encode(data))  # or shared parts would become aliases
    return yaml.safe_dump(copy, sort_keys=False, width=math.inf)
