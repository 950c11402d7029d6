"""What is to be submitted, checked as far as it can be without importing the user's code."""

from __future__ import annotations

import dataclasses
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, TypeVar

import msgspec

from parbo import checks
from parbo.api import new_folder
from parbo.options import RunOptions
from parbo.record.claim import Claim
from parbo.record.journal import check_path, find
from parbo.submit.job import NAME, find_job
from parbo.sweep import file as sweep
from parbo.sweep.program import Program

Settings = TypeVar("Settings", bound=msgspec.Struct)


@dataclass(frozen=True)
class Request:
    file: Path
    folder: Path  # the study's. It is fixed now, so that a job that starts again resumes
    run: RunOptions
    overrides: Mapping[str, Any]  # options of `parbo run`
    table: dict[str, Any]  # the scheduler's part of the sweep file
    needed: list[Path]  # the sweep file and those of its objective
    place: str  # of the table, for messages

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

    def arguments(self, file: PurePath, study: PurePath) -> list[str]:
        """Those of `parbo`, for a job that sees the sweep file and the study at these paths."""
        options = {"path": study, "address": "auto", **self.overrides}
        flags = [
            f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
            for name, value in options.items()
        ]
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
        finally:
            if not any(self.folder.iterdir()):
                for folder in new:
                    folder.rmdir()


def read(file: Path, scheduler: str, overrides: Mapping[str, Any]) -> Request:
    found = sweep.read(file)
    found = dataclasses.replace(found, options=found.options | dict(overrides))
    run, table = found.check(), found.schedulers.get(scheduler, {})
    sources = _sources(found)
    with checks.at(str(file)):
        if not isinstance(table, dict):
            raise TypeError(f"{scheduler} must be a table; write [{scheduler}] above its keys")
        if run.workers == 0:
            raise ValueError("workers = 0 uses no cluster; set workers to 1 or more, or drop it")
        for source in sources:
            if not source.is_file():
                raise ValueError(f"objective: there is no file {source}; check its name")
    folder = _plain(check_path(found.options.get("path") or new_folder(file.parent)))
    overrides = {name: value for name, value in overrides.items() if name != "path"}
    needed = [_plain(file), *sources]
    if "warm_start" in found.options:
        earlier = _plain(found.options["warm_start"])
        if earlier.is_relative_to(needed[0].parent):  # any other must be on the cluster already
            needed.append(find(earlier) if earlier.is_dir() else earlier)
    return Request(needed[0], folder, run, overrides, table, needed, f"{file}: [{scheduler}]")


def check_variables(variables: Mapping[str, str]) -> None:
    if "RAY_AUTH_TOKEN" in variables:
        raise ValueError(
            "env_vars would show RAY_AUTH_TOKEN to all who can list jobs; drop it, "
            "since a job has its cluster's token already"
        )


def _sources(found: sweep.Sweep) -> list[Path]:
    """A file that is named by its absolute path is taken to be the cluster's own."""
    if isinstance(found.objective, Program):
        words, files = found.objective.words, found.objective.own_files()
        return [_plain(file) for i, file in files.items() if not words[i].startswith(("/", "~"))]
    name = str(found.objective).rpartition(":")[0]
    is_relative_file = name.endswith(".py") and not name.startswith("/")
    return [_plain(found.file.parent / name)] if is_relative_file else []


def _plain(path: Path) -> Path:
    """Absolute and without `..`. Links stay, since their targets may differ between hosts."""
    return Path(os.path.abspath(path))
