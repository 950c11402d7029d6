"""`parbo run`."""

from __future__ import annotations

import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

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
    from parbo.views.text import status_data, status_text

    with redirect_stdout(sys.stderr):  # standard output is for the result
        study = sweep.read(file).run(**{k: v for k, v in overrides.items() if v not in (None, ())})
    facts = study.history, None, time.time()
    data = status_data(*facts) | {"path": str(study.path)}
    click.echo(json.dumps(data, indent=2) if as_json else status_text(*facts))
    sys.exit(EXIT_CODES.get(study.stop_reason or "", 0))
