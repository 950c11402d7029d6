"""What several commands take."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from parbo.options import declared

Function = TypeVar("Function", bound=Callable[..., Any])

_FLAG_SETTINGS: dict[Any, dict[str, Any]] = {
    bool: {"is_flag": True, "default": None},
    os.PathLike: {"type": Path},
    list: {"type": Path, "multiple": True},
}


def flags(*names: str) -> Callable[[Function], Function]:
    """Gives a command the flags of these options, or of all that have one."""

    def add(command: Function) -> Function:
        for name, option in reversed(declared().items()):
            if option.flag is not None and (name in names or not names):
                kind = click.Choice(option.flag) if isinstance(option.flag, tuple) else option.flag
                settings = _FLAG_SETTINGS.get(kind, {"type": kind})
                click.option(f"--{name.replace('_', '-')}", help=option.help, **settings)(command)
        return command

    return add


def is_sweep_file(path: Path) -> bool:
    return path.suffix == ".toml" and not path.is_dir()


def study_folder(path: Path) -> Path:
    """A study's folder, given itself or a sweep file that names it."""
    from parbo.record.journal import check_path

    if is_sweep_file(path):
        from parbo.sweep import file as sweep

        options = sweep.read(path, needs_objective=False).options
        if "path" not in options:
            raise ValueError(f'{path} names no folder for its study; add path = "runs/first"')
        path = options["path"]
    return check_path(path)


study_argument = click.argument(
    "folder", metavar="STUDY", type=Path, callback=lambda _, __, path: study_folder(path)
)
