"""`parbo run`."""

from __future__ import annotations

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from parbo.interrupts import EXIT_CODES


@click.command()
@click.argument("file", type=Path)
@click.option("--trials", type=int, help="Stop when the study has this many trials.")
@click.option("--time-limit", type=float, help="Stop when it has run for this many seconds.")
@click.option("--workers", type=int, help="Trials at once; 0 runs them in this process.")
@click.option("--path", type=Path, help="The study's folder; a study there is resumed.")
@click.option("--seed", type=int, help="Seed of the search.")
@click.option("--address", help="A Ray cluster's host:port.")
@click.option("--allow-changes", is_flag=True, default=None, help="Resume a changed objective.")
def run(file: Path, **overrides: Any) -> None:
    """Run or resume the sweep that FILE describes. Options override the file's."""
    from parbo import sweep
    from parbo.views.text import status_text

    with redirect_stdout(sys.stderr):  # standard output is for the result
        study = sweep.read(file).run(**{k: v for k, v in overrides.items() if v is not None})
    click.echo(status_text(study.history, None, time.time()))
    sys.exit(EXIT_CODES.get(study.stop_reason or "", 0))
