"""`parbo run`."""

from __future__ import annotations

import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from parbo.cli import jobs
from parbo.cli.arguments import flags
from parbo.run.interrupts import EXIT_CODES


@click.command()
@click.argument("file", type=Path)
@flags()
@click.option("-q", "--quiet", "progress", flag_value=False, default=None, help="No progress.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, for scripts.")
def run(file: Path, as_json: bool, **overrides: Any) -> None:
    """Run or resume the sweep that FILE describes. Options override the file's.

    \b
    Examples:
      parbo run sweep.toml
      parbo run sweep.toml --trials 200 --workers 8
      parbo run sweep.toml --workers 0 --trials 1 --path /tmp/debug
      parbo run sweep.toml --quiet --json | jq .best.params
    """
    from parbo.sweep import file as sweep
    from parbo.views.summary import status_data
    from parbo.views.text import status_text

    given = {name: value for name, value in overrides.items() if value not in (None, ())}
    with redirect_stdout(sys.stderr):  # standard output is for the result
        study = sweep.read(file).run(companions=jobs.companions(), **given)
    facts = study.history, None, time.time()
    if as_json:
        click.echo(json.dumps(status_data(*facts) | {"path": str(study.path)}, indent=2))
    else:
        click.echo(status_text(*facts))
    sys.exit(EXIT_CODES.get(study.stop_reason or "", 0))
