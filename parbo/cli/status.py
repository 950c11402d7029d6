"""`parbo status`."""

from __future__ import annotations

import json
import time
from pathlib import Path

import click

from parbo.cli import jobs
from parbo.cli.arguments import study_argument


@click.command()
@study_argument
@click.option("--json", "as_json", is_flag=True, help="For scripts.")
def status(folder: Path, as_json: bool) -> None:
    """Show the state, the trials and the best result of a study.

    \b
    Examples:
      parbo status runs/svm
      parbo status sweep.toml --json | jq .best.params
    """
    from parbo.record.claim import Claim
    from parbo.record.journal import read_history
    from parbo.views.summary import status_data
    from parbo.views.text import status_text

    text, data = jobs.report(folder)
    if data.get("state") != "submitted":  # else its journal is yet to come, or on the cluster
        writer = Claim(folder).writer()  # first, or a run that ends just now would look killed
        facts = read_history(folder), writer, time.time()
        if as_json:
            data = status_data(*facts) | data
        else:
            text = f"{status_text(*facts)}\n{text}".rstrip()
    click.echo(json.dumps(data, indent=2) if as_json else text)
