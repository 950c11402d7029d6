"""`parbo dashboard`."""

from __future__ import annotations

from pathlib import Path

import click

from parbo.cli.arguments import study_argument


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
    from parbo.record.journal import find
    from parbo.views.dashboard.page import page
    from parbo.views.dashboard.reader import Reader
    from parbo.views.dashboard.server import Server

    if output is not None and output.exists() and output.samefile(find(folder)):
        raise ValueError(f"--output {output} is the study's journal; name an .html file")
    reader = Reader(folder)
    try:
        if output is not None:
            output.write_bytes(page(reader.data_with_trials(), live=False))
            click.echo(f"Wrote {output}", err=True)
            return
        server = Server(port, reader)
    except OSError as error:
        place = f"write {output}" if output else f"serve on port {port}"
        raise ValueError(f"cannot {place} ({error.strerror}); choose another") from None
    with server:
        click.echo(server.url)
        click.echo("Open that in a browser; Ctrl-C ends the server.", err=True)
        server.serve_forever()
