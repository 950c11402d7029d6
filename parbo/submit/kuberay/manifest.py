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

from parbo.record.runs import JOB_VARIABLE
from parbo.submit.job import Job
from parbo.submit.kuberay import archive
from parbo.submit.needs import Needs, Size
from parbo.submit.ray_jobs.submission import TIME_TO_SAVE, entrypoint
from parbo.submit.request import Request, check_variables

VOLUME = PurePosixPath("/mnt/parbo")
CODE = PurePosixPath("/mnt/code/code.zip")

_DEFAULT_WORKERS = 4  # few, since pods may be paid for and the user has named no number
_DEFAULT_TRIAL_GB = 2  # a pod must have some limit, and this holds a small model
_HEAD_CPUS = 2  # one for the driver, and one for Ray's own processes
_RAY_GB = 1  # what a pod needs besides its trials

Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?\Z")]
Table = dict[str, Any]


class Settings(msgspec.Struct):
    """The `[kuberay]` table."""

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
    """The YAML to apply, and the job that it makes."""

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
    command = entrypoint("python", request.arguments(request.file.relative_to(root), study, root))
    variables = TIME_TO_SAVE | {JOB_VARIABLE: request.key}
    runtime_env = {"working_dir": f"file://{CODE}", "env_vars": variables}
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
                # KubeRay starts a job only when all its pods run. So there are no workers at first,
                # and the autoscaler adds those that the driver asks for.
                "enableInTreeAutoscaling": True,
                "headGroupSpec": _head(settings, name),
                "workerGroupSpecs": [_workers(settings, name, request)],
            },
        },
    }
    places = {"namespace": settings.namespace, "context": settings.context}
    where = {key: text for key, text in places.items() if text}
    job = Job("kuberay", name, str(study), where, key=request.key)
    return Manifest(job, f"{_yaml(config_map)}---\n{_yaml(ray_job)}")


def _head(settings: Settings, name: str) -> Table:
    container = _container("ray-head", settings, _HEAD_CPUS, settings.head_memory_gb)
    return {
        "rayStartParams": {"num-cpus": "0"},  # a trial must not starve the driver
        "template": _ray_pod(settings, name, container, settings.pod, with_volume=True),
    }


def _workers(settings: Settings, name: str, request: Request) -> Table:
    """A pod for each trial, for each of a trial's nodes, or for the trials that share one GPU."""
    needs = Needs.of(request.run.resources)
    wanted = request.run.workers or _DEFAULT_WORKERS
    gpus = math.ceil(needs.gpu)
    trials = int(min(needs.trials_in(Size(math.inf, gpus, math.inf)), wanted)) if gpus else 1
    cpus = max(math.ceil(trials * needs.cpu), 1)
    gigabytes = trials * (needs.memory_gb or _DEFAULT_TRIAL_GB) + _RAY_GB
    container = _container("ray-worker", settings, cpus, gigabytes)
    if gpus:
        container["resources"]["limits"]["nvidia.com/gpu"] = str(gpus)
    custom = {
        resource: str(math.ceil(trials * amount))
        for resource, amount in request.run.resources.items()
        if resource not in Needs._fields
    }
    pod = settings.pod | settings.worker_pod
    return {
        "groupName": "trials",
        "replicas": 0,
        "minReplicas": 0,
        "maxReplicas": math.ceil(wanted / trials) * needs.nodes,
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
