"""The command line. Each command imports what it needs, so that the others start at once.
It may import every other folder.
"""

from __future__ import annotations

import gc
import logging
import sys
import traceback
from contextlib import suppress
from typing import Any

import click

from parbo import __version__
from parbo.cli import by_hand, dashboard, export, jobs, run, status, steer, submit
from parbo.errors import RunFailed
from parbo.run.interrupts import EXIT_CODES


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # looked up each time, because the live display replaces it
            print(f"parbo: {record.getMessage()}", file=sys.stderr)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Exit 2 for the user's input, 1 for a run that failed, 128 + the signal if interrupted."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_CODES["interrupted"])
        except (ValueError, TypeError) as error:
            _reraise_if_users(error)
            click.echo(f"parbo: {' '.join(str(error).splitlines())}", err=True)
            ctx.exit(2)
        except BrokenPipeError:
            raise  # click ends quietly
        except (RunFailed, OSError) as error:
            _reraise_if_users(error)
            click.echo(f"parbo: {error}", err=True)
            ctx.exit(1)


def _reraise_if_users(error: Exception) -> None:
    """An error from the user's own code, such as a callback, needs its traceback."""
    from parbo.usercode.modules import is_user_path

    frames = traceback.extract_tb(error.__traceback__)
    if any(is_user_path(frame.filename) and frame.filename[0] != "<" for frame in frames):
        raise error


@click.group(
    cls=_Commands,
    commands=[
        run.run,
        status.status,
        steer.stop,
        steer.enqueue,
        steer.set_limits,
        steer.retry,
        dashboard.dashboard,
        export.export,
        by_hand.ask,
        by_hand.tell,
        submit.submit,
        submit.with_ray,
        submit.join,
        jobs.logs,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="parbo")
def main() -> None:
    """Distributed, batch-parallel Bayesian optimization.

    FILE is a sweep file. STUDY is a study's folder, or a sweep file whose path names one.

    \b
    Examples:
      parbo run sweep.toml
      parbo run sweep.toml --trials 200 --workers 8
      parbo submit slurm sweep.toml
      parbo status runs/svm
      parbo dashboard runs/svm
      parbo export runs/svm > trials.csv
      parbo set runs/svm --trials 400
      parbo stop runs/svm
    """
    gc.set_threshold(50_000)  # replaying a journal makes many objects and no cycles
    logging.getLogger("parbo").handlers = [_ToStandardError()]
    logging.getLogger("parbo").propagate = False
