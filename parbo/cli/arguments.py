"""What several commands take."""

from __future__ import annotations

from pathlib import Path

import click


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
