"""`parbo dashboard`."""

from __future__ import annotations

import functools
import time
from pathlib import Path

import click

from parbo.cli.arguments import study_argument

_CLOCK_SECONDS = 10  # how often a running study's times move on, while nothing else changes


@click.command()
@study_argument
@click.option("-o", "--output", type=Path, help="Write the page to this file, and serve nothing.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
def dashboard(folder: Path, output: Path | None, port: int) -> None:
    """Show a study in the browser. The page is live while it runs, or one offline file.

    \b
    Examples:
      parbo dashboard runs/svm
      parbo dashboard runs/svm --output svm.html
      parbo dashboard runs/svm --port 8642    # behind ssh -L 8642:localhost:8642
    """
    from parbo.record.claim import Claim
    from parbo.record.journal import find, read_history
    from parbo.views.dashboard import page, page_data
    from parbo.views.dashboard.server import Server

    @functools.lru_cache(maxsize=1)
    def read_at(writer: str | None, *version: object) -> bytes:
        return page_data(folder.name, read_history(folder), writer)

    def read() -> bytes:
        writer, journal = Claim(folder).writer(), find(folder).stat()
        tick = writer and time.time() // _CLOCK_SECONDS
        return read_at(writer, journal.st_size, journal.st_mtime, tick)

    if output is not None and output.exists() and output.samefile(find(folder)):
        raise ValueError(f"--output {output} is the study's journal; name an .html file")
    data = read()
    try:
        if output is not None:
            output.write_bytes(page(data, live=False))
            click.echo(f"Wrote {output}", err=True)
            return
        server = Server(port, read)
    except OSError as error:
        place = f"write {output}" if output else f"serve on port {port}"
        raise ValueError(f"cannot {place} ({error.strerror}); choose another") from None
    with server:
        click.echo(f"http://127.0.0.1:{server.server_address[1]}/")
        click.echo("Open that in a browser; Ctrl-C ends the server.", err=True)
        server.serve_forever()
