"""`parbo status` and `parbo stop`."""

from __future__ import annotations

import json
import time
from pathlib import Path

import click

from parbo.cli import jobs
from parbo.cli.arguments import study_argument
from parbo.run.interrupts import STOP_FILE

_STOP_WAIT_SECONDS = 60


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
    from parbo.views.text import status_data, status_text

    text, data = jobs.report(folder)
    if data.get("state") != "submitted":  # else its journal is yet to come, or on the cluster
        writer = Claim(folder).writer()  # first, or a run that ends just now would look killed
        facts = read_history(folder), writer, time.time()
        text, data = f"{status_text(*facts)}\n{text}".rstrip(), status_data(*facts) | data
    click.echo(json.dumps(data, indent=2) if as_json else text)


@click.command()
@study_argument
def stop(folder: Path) -> None:
    """End a study's run. It works from any host that sees the folder, and can be resumed.

    \b
    Example:
      parbo stop runs/svm
    """
    from parbo.record.claim import Claim
    from parbo.record.journal import find

    claim = Claim(folder)
    if claim.writer() is None:
        if not jobs.cancel(folder):
            click.echo(f"The study in {find(folder).parent} is not running.")
        return
    deadline = time.monotonic() + _STOP_WAIT_SECONDS
    while (writer := claim.writer()) is not None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{writer} has not stopped within {_STOP_WAIT_SECONDS} s; kill it")
        (folder / STOP_FILE).touch()  # each time: a driver that is starting clears old requests
        time.sleep(0.1)
    (folder / STOP_FILE).unlink(missing_ok=True)
    jobs.await_end(folder)
    click.echo(f"Stopped; all is saved. To resume, run it again with the path {folder}")
