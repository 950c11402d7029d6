"""`parbo export`."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from parbo.cli.arguments import study_argument


@click.command()
@study_argument
@click.option(
    "--format", "form", type=click.Choice(["csv", "json"]), default="csv", show_default=True
)
def export(folder: Path, form: str) -> None:
    """Print every trial of a study, as CSV or as JSON.

    \b
    Examples:
      parbo export runs/svm > trials.csv
      parbo export runs/svm --format json | jq '.[].value'
    """
    from parbo.record.journal import read_history
    from parbo.views.export import to_csv, to_json
    from parbo.views.text import printable

    text = (to_csv if form == "csv" else to_json)(read_history(folder))
    if sys.stdout.isatty():
        text = "".join(f"{printable(line)}\n" for line in text.splitlines())
    click.echo(text.encode(errors="backslashreplace"), nl=False)
