"""A Ray job for a sweep, from its `[ray]` table."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import msgspec

from parbo.submit.job import Job
from parbo.submit.programs import Refused
from parbo.submit.ray_jobs import api
from parbo.submit.request import Request, check_variables

# Ray's default leaves a driver 3 s between SIGTERM and SIGKILL.
TIME_TO_SAVE = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}


class Settings(msgspec.Struct):
    address: str | None = None
    storage: str | None = None
    python: str = "python"
    working_dir: str = "."
    excludes: list[str] = []
    env_vars: dict[str, str] = {}
    runtime_env: dict[str, Any] = {}


@dataclass(frozen=True)
class Submission:
    address: str
    study: str
    entrypoint: str
    runtime_env: dict[str, Any]


def entrypoint(python: str, arguments: list[str]) -> str:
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
        "env_vars": TIME_TO_SAVE | settings.env_vars,
    }
    for key in ours.keys() & settings.runtime_env.keys():
        raise ValueError(f"runtime_env has {key}; move it up, into [ray] itself")
    return Submission(
        _address(address or settings.address),
        str(study),
        entrypoint(settings.python, request.arguments(request.file.relative_to(root), study)),
        settings.runtime_env | ours,
    )


def _excludes(request: Request, root: Path, users: list[str]) -> list[str]:
    from ray._private.runtime_env import packaging

    def pattern(path: Path) -> str:
        return "/" + re.sub(r"([][*?\\ ])", r"\\\1", str(path.relative_to(root)))

    excludes = ["parbo-runs/"]
    for file in request.needed:
        if "parbo-runs" in file.parent.relative_to(root).parts:  # a warm start, without its trials
            excludes += [f"!{pattern(file.parent)}", f"{pattern(file.parent)}/*"]
            excludes.append(f"!{pattern(file)}")
    kept = (request.folder, Path(os.path.abspath(api.token_file())))
    excludes += [*users, *(pattern(path) for path in kept if root in path.parents)]

    sent: set[Path] = set()
    wanted = {path for file in request.needed for path in (file, *file.parents)}
    rules = [lambda path: path not in wanted, packaging._get_excludes(root, excludes)]
    reads_gitignore = os.environ.get("RAY_RUNTIME_ENV_IGNORE_GITIGNORE") != "1"
    packaging._dir_travel(root, rules, sent.add, include_gitignore=reads_gitignore)
    for file in sorted({*request.needed} - sent):
        raise ValueError(
            f"the job needs {file}, which .gitignore, .rayignore or excludes keeps from being "
            "sent; change that rule, or use a copy that it does not match"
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


def submit(submission: Submission, name: str) -> Job:
    address = submission.address
    if importlib.util.find_spec("aiohttp") is None:
        raise ValueError("Ray's Jobs client is not installed; run pip install 'ray[default]'")
    try:
        api.ask(address, "version")  # Ray's client would wait for ever, and explain less
    except Refused as error:
        raise ValueError(str(error)) from None

    from ray.job_submission import JobSubmissionClient

    from parbo.run.executors.ray import local

    logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
    job_id = f"{name}-{secrets.token_hex(3)}"
    try:
        with local.environment({"RAY_API_SERVER_ADDRESS": address}):  # it overrides an argument
            JobSubmissionClient().submit_job(
                entrypoint=submission.entrypoint,
                runtime_env=submission.runtime_env,
                submission_id=job_id,
            )
    except RuntimeError as error:
        raise ValueError(f"Ray refuses the job: {' '.join(str(error).split())[:600]}") from None
    return Job("ray", job_id, submission.study, {"address": address})
