"""A Ray job for a sweep, from its `[ray]` table."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import msgspec

from parbo.record.runs import JOB_VARIABLE
from parbo.submit.job import Job
from parbo.submit.needs import Needs
from parbo.submit.programs import Refused
from parbo.submit.ray_jobs import api
from parbo.submit.request import Request, check_variables
from parbo.submit.slurm import invitation

# Ray's default leaves a driver 3 s between SIGTERM and SIGKILL.
TIME_TO_SAVE = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}


class Settings(msgspec.Struct):
    """The `[ray]` table."""

    address: str | None = None
    storage: str | None = None
    python: str = "python"
    working_dir: str = "."
    excludes: list[str] = []
    env_vars: dict[str, str] = {}
    runtime_env: dict[str, Any] = {}


@dataclass(frozen=True)
class Submission:
    """What is sent to the Jobs API, and what a dry run prints."""

    address: str
    study: str
    entrypoint: str
    runtime_env: dict[str, Any]


def entrypoint(python: str, arguments: list[str]) -> str:
    """With exec, so that the driver itself gets the signal that stops the job."""
    return shlex.join(["exec", python, "-m", "parbo", *arguments])


def render(request: Request, address: str | None) -> Submission:
    settings = request.settings(Settings)
    check_variables(settings.env_vars)
    root = request.shipped_folder(settings.working_dir)
    study = _study_on_head(request, settings.storage)
    excludes = _excludes(request, root, settings.excludes)
    ours = {
        "working_dir": str(root),
        "excludes": excludes,
        "env_vars": TIME_TO_SAVE | settings.env_vars | {JOB_VARIABLE: request.key},
    }
    for key in ours.keys() & settings.runtime_env.keys():
        raise ValueError(f"runtime_env has {key}; move it up, into [ray] itself")
    arguments = request.arguments(request.file.relative_to(root), study, root)
    return Submission(
        _address(address or settings.address),
        str(study),
        entrypoint(settings.python, arguments),
        settings.runtime_env | ours,
    )


def _excludes(request: Request, root: Path, users: list[str]) -> list[str]:
    """What the upload leaves out. Refuses the job if that is a file which it needs."""
    from parbo.run.executors.ray import private

    def pattern(path: Path) -> str:
        return "/" + re.sub(r"([][*?\\ ])", r"\\\1", str(path.relative_to(root)))

    excludes = ["parbo-runs/", invitation.NAME]
    for file in request.needed:
        if "parbo-runs" in file.parent.relative_to(root).parts:  # a journal, without its trials
            excludes += [f"!{pattern(file.parent)}", f"{pattern(file.parent)}/*"]
            excludes.append(f"!{pattern(file)}")
    kept = (request.folder, Path(os.path.abspath(api.token_file())))
    excludes += [*users, *(pattern(path) for path in kept if root in path.parents)]

    wanted = {path for file in request.needed for path in (file, *file.parents)}
    if missing := {*request.needed} - private.uploaded(root, excludes, wanted):
        raise ValueError(
            f"the job needs {min(missing)}, which .gitignore, .rayignore or excludes keeps from "
            "being sent; change that rule, or use a copy that it does not match"
        )
    return excludes


def _address(given: str | None) -> str:
    found = [os.environ.get(name, "") for name in ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")]
    address = given or next((text for text in found if text.startswith("http")), None)
    if address is None:
        raise ValueError('no cluster is named; add address = "http://head:8265", or give --address')
    if "@" in address:
        raise ValueError("address must hold no password; set RAY_AUTH_TOKEN_PATH instead")
    url = address if "://" in address else f"http://{address}"
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError(f"address {address!r} is not a dashboard's; write 'http://head:8265'")
    return url.rstrip("/")


def _study_on_head(request: Request, storage: str | None) -> PurePosixPath:
    """Never relative: the job's directory is a copy in Ray's temporary folder."""
    study = PurePosixPath(request.folder)
    if storage is not None:
        if not re.match("/|~(/|$)", storage):
            raise ValueError(
                f"storage {storage!r} would be in Ray's temporary folder; begin it with / or ~/"
            )
        study = PurePosixPath(os.path.normpath(storage), request.relative_folder)
    if study.is_relative_to("/tmp/ray"):
        raise ValueError(
            f"the study would be in {study}, in Ray's temporary folder; "
            "set storage to a lasting folder on the cluster's head"
        )
    return study


def submit(submission: Submission, request: Request) -> Job:
    address = submission.address
    if importlib.util.find_spec("aiohttp") is None:
        raise ValueError("Ray's Jobs client is not installed; run pip install 'ray[default]'")
    try:
        api.ask(address, "version")  # Ray's client would wait for ever, and explain less
    except Refused as error:
        raise ValueError(str(error)) from None
    if sizes := api.fixed_nodes(address):
        Needs.of(request.run.resources).check_fit(sizes, f"the cluster at {address}")

    from ray.job_submission import JobSubmissionClient

    from parbo.run.executors.ray import local

    logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
    job_id = f"{request.name}-{request.key[:6]}"
    try:
        with local.environment({"RAY_API_SERVER_ADDRESS": address}):  # it overrides an argument
            JobSubmissionClient().submit_job(
                entrypoint=submission.entrypoint,
                runtime_env=submission.runtime_env,
                submission_id=job_id,
            )
    except RuntimeError as error:
        raise ValueError(f"Ray refuses the job: {' '.join(str(error).split())[:600]}") from None
    return Job("ray", job_id, submission.study, {"address": address}, key=request.key)
