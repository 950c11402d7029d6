"""What is to be submitted, checked as far as it can be without importing the user's code."""

from __future__ import annotations

import dataclasses
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, TypeVar

import msgspec

from parbo import checks
from parbo.api import new_folder
from parbo.options import RunOptions
from parbo.record.claim import Claim
from parbo.record.journal import check_path, find
from parbo.study.study import Study
from parbo.submit.job import NAME, find_job
from parbo.sweep import file as sweep
from parbo.usercode import snapshot

Settings = TypeVar("Settings", bound=msgspec.Struct)

_EARLIER = ("warm_start", "learn_from")  # the options that name earlier results


@dataclass(frozen=True)
class Request:
    """A sweep file with its overrides, on its way to one scheduler."""

    found: sweep.Sweep
    file: Path
    folder: Path  # the study's. It is fixed now, so that a job that starts again resumes
    run: RunOptions
    overrides: Mapping[str, Any]  # options of `parbo run`
    table: dict[str, Any]  # the scheduler's part of the sweep file
    needed: list[Path]  # the sweep file, its scripts, and the earlier results that it names
    place: str  # of the table, for messages
    key: str = field(default_factory=lambda: secrets.token_hex(8))  # the job's PARBO_JOB

    @property
    def name(self) -> str:
        """For a scheduler's lists: a few plain characters."""
        words = re.findall("[a-z0-9]+", self.folder.name.lower())
        return "-".join(["parbo", *words])[:32].rstrip("-")

    @property
    def relative_folder(self) -> PurePath:
        """The study's folder, to put below a cluster's storage."""
        home = self.file.parent if self.folder.is_relative_to(self.file.parent) else Path("/")
        return self.folder.relative_to(home)

    def arguments(self, file: PurePath, study: PurePath, root: Path | None = None) -> list[str]:
        """Those of `parbo`, for a job that sees the sweep file and the study at these paths.

        `root` is the folder that is sent to the cluster, where a copy of it is the job's directory.
        """
        flags = []
        for name, given in {"path": study, "address": "auto", **self.overrides}.items():
            flag = f"--{name.replace('_', '-')}"
            for value in _several(given):
                is_sent = root is not None and name in _EARLIER and value.is_relative_to(root)
                text = value.relative_to(root) if is_sent else value
                flags.append(flag if value is True else f"{flag}={text}")
        return ["run", f"./{file}" if str(file).startswith("-") else str(file), *flags]

    def settings(self, kind: type[Settings]) -> Settings:
        checks.all_of("key", self.table, kind.__struct_fields__)
        return msgspec.convert(self.table, kind)

    def shipped_folder(self, given: str) -> Path:
        """The folder that travels to a cluster that has none of the user's files."""
        root = _plain(self.file.parent / given)
        for file in self.needed:
            if not file.is_relative_to(root):
                raise ValueError(
                    f"{file} is outside {root}, the folder that is sent to the cluster; "
                    'set working_dir to a folder that holds it, such as ".."'
                )
        return root

    @contextmanager
    def free_folder(self) -> Iterator[None]:
        """Make the study's folder, unless the study is in use. A refused job leaves none behind."""
        claim, job = Claim(self.folder), find_job(self.folder)
        if claim.writer() is not None:
            raise claim.refusal()
        try:
            if job is not None:
                job.check_ended()
                job.cancel_workers()
        except OSError as error:
            raise ValueError(
                f"cannot tell whether {job} still runs this study ({error}); "
                f"if it does not, delete {self.folder / NAME}"
            ) from None
        new = [folder for folder in (self.folder, *self.folder.parents) if not folder.exists()]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise ValueError(
                f"path: cannot write to {self.folder} ({error.strerror}); name another folder"
            ) from None
        try:
            yield
        except (OSError, ValueError) as error:
            if new and not isinstance(error, TimeoutError):  # after which the job may yet run
                shutil.rmtree(self.folder / snapshot.FOLDER, ignore_errors=True)
            raise
        finally:
            if not any(self.folder.iterdir()):
                for folder in new:
                    folder.rmdir()


def read(file: Path, scheduler: str, overrides: Mapping[str, Any]) -> Request:
    """Check a sweep file, with the flags of `parbo run` that override its options."""
    found = sweep.read(_plain(file))
    overrides = dict(overrides)
    if "learn_from" in overrides:  # given relative to this directory, which is not the job's
        overrides["learn_from"] = [_plain(Path(path)) for path in overrides["learn_from"]]
    found = dataclasses.replace(found, options=found.options | overrides)
    run, table = found.check(), found.schedulers.get(scheduler, {})
    sources = [_plain(script) for script in found.scripts()]
    with checks.at(str(file)):
        if not isinstance(table, dict):
            raise TypeError(f"{scheduler} must be a table; write [{scheduler}] above its keys")
        if run.workers == 0:
            raise ValueError("workers = 0 uses no cluster; set workers to 1 or more, or drop it")
        for source in sources:
            if not source.is_file():
                raise ValueError(f"objective: there is no file {source}; check its name")
    folder = _plain(check_path(found.options.get("path") or new_folder(file.parent)))
    with checks.at(str(file)):
        _check_learn_from(found, is_new=not folder.exists())
    overrides.pop("path", None)
    needed = [_plain(file), *sources, *_earlier_results(found)]
    place = f"{file}: [{scheduler}]"
    return Request(found, needed[0], folder, run, overrides, table, needed, place)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_learn_from(found: sweep.Sweep, is_new: bool) -> None:
    """Read the sources now, except those that may be in the study already or on the cluster."""
    sources = [
        path
        for path in _several(found.options.get("learn_from", []))
        if path.exists() or (is_new and path.is_relative_to(found.file.parent))
    ]
    if sources:
        Study(found.space, goals=found.options["goals"], learn_from=sources)


def _earlier_results(found: sweep.Sweep) -> Iterator[Path]:
    """The files of warm_start and learn_from that must travel with the sweep file.

    One that is named by an absolute path elsewhere is taken to be the cluster's own. One that has
    gone is in the study already.
    """
    for name in _EARLIER:
        for path in _several(found.options.get(name, [])):
            if path.is_relative_to(found.file.parent) and path.exists():
                yield _plain(find(path) if path.is_dir() else path)


def check_variables(variables: Mapping[str, str]) -> None:
    """Refuse variables that must not stand in a job's description."""
    if "RAY_AUTH_TOKEN" in variables:
        raise ValueError(
            "env_vars would show RAY_AUTH_TOKEN to all who can list jobs; drop it, "
            "since a job has its cluster's token already"
        )


def _plain(path: Path) -> Path:
    """Absolute and without `..`. Links stay, since their targets may differ between hosts."""
    return Path(os.path.abspath(path))
