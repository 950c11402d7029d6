"""`parbo submit`, and `parbo with-ray` and `parbo join` for a batch script of one's own."""

from __future__ import annotations

import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parbo import checks
from parbo.cli.arguments import study_argument
from parbo.cli.jobs import places
from parbo.cli.run import run

if TYPE_CHECKING:
    from parbo.submit.job import Job
    from parbo.submit.request import Request

_ONLY_FOR_A_RUN = ("address", "as_json", "progress")
_interface_option = click.option("--interface", help="The network interface for Ray, such as ib0.")

Plan = tuple[str, Callable[[], "Job"]]  # what a dry run prints, and what a real one does


@click.group()
def submit() -> None:
    """Run a sweep on a cluster.

    \b
    Examples:
      parbo submit slurm sweep.toml --dry-run
      parbo submit ray sweep.toml --address http://head:8265 --follow
      parbo submit kuberay sweep.toml --trials 500
    """


def _scheduler(name: str, *own: click.Option) -> Callable[[Callable[..., Plan]], click.Command]:
    """Make a command of a function that plans a request. It takes the options of `parbo run`."""

    def make(plan: Callable[..., Plan]) -> click.Command:
        def command(file: Path, dry_run: bool, follow: bool, **given: Any) -> None:
            from parbo.cli.follow import print_job_log
            from parbo.submit.request import read

            extra = {str(option.name): given.pop(str(option.name)) for option in own}
            request = read(file, name, {k: v for k, v in given.items() if v not in (None, ())})
            with checks.at(request.place):
                text, send = plan(request, **extra)
            if dry_run:
                click.echo(text.encode(errors="surrogateescape"), nl=False)
                return
            with request.free_folder():
                with checks.at(request.place):
                    job = send()
                job.save(request.folder)
            _announce(job, request.folder)
            if follow:
                print_job_log(request.folder, follow=True)

        params = [
            *(param for param in run.params if param.name not in _ONLY_FOR_A_RUN),
            *own,
            click.Option(["--dry-run"], is_flag=True, help="Print what would be submitted."),
            click.Option(["-f", "--follow"], is_flag=True, help="Show the log until the job ends."),
        ]
        made = click.Command(name, callback=command, params=params, help=plan.__doc__)
        submit.add_command(made)
        return made

    return make


def _announce(job: Job, folder: Path) -> None:
    from parbo.record import journal
    from parbo.views.text import table

    if job.scheduler != "slurm" and (folder / journal.NAME).exists():
        note = f"the job has the trials in {folder} only if it sees them in {job.study}"
        click.echo(f"parbo: {note}", err=True)
    status = f"parbo status {shlex.quote(str(folder))}"
    click.echo(table(("Job", f"{job}: submitted"), *places(job, folder), ("Next", status)))


@_scheduler("slurm")
def slurm(request: Request) -> Plan:
    """Submit the sweep in FILE as a Slurm job, as its [slurm] table says."""
    from parbo.submit.slurm import submission

    return submission.preview(request), lambda: submission.submit(request)


@_scheduler("ray", click.Option(["--address"], help="The cluster's dashboard: http://head:8265."))
def ray(request: Request, address: str | None) -> Plan:
    """Submit the sweep in FILE as a job to a running Ray cluster, as its [ray] table says."""
    from parbo.submit.ray_jobs import submission

    planned = submission.render(request, address)
    text = json.dumps(vars(planned), indent=2, default=str) + "\n"
    return text, lambda: submission.submit(planned, request)


@_scheduler("kuberay")
def kuberay(request: Request) -> Plan:
    """Submit the sweep in FILE to Kubernetes as a RayJob, as its [kuberay] table says."""
    from parbo.submit.kuberay import kubectl, manifest

    planned = manifest.render(request)
    return planned.text, lambda: kubectl.submit(planned.job, planned.text)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--study", type=Path, help="COMMAND's study. With it, the job requeues itself.")
@click.option(
    "--idle-requeues",
    type=click.IntRange(0),
    default=2,
    show_default=True,
    help="The most requeues in a row in which no trial finishes or reports a new step.",
)
@_interface_option
def with_ray(
    command: tuple[str, ...], study: Path | None, idle_requeues: int, interface: str | None
) -> None:
    """Inside a Slurm job: run COMMAND with Ray started on all the job's nodes.

    \b
    Examples:
      parbo with-ray python search.py
      parbo with-ray --study runs/svm parbo run sweep.toml
    """
    from parbo.record.journal import check_path
    from parbo.submit.slurm.launch import launch

    sys.exit(launch(command, study and check_path(study), idle_requeues, interface))


@click.command()
@study_argument
@_interface_option
def join(folder: Path, interface: str | None) -> None:
    """Inside a Slurm job: lend its nodes to the sweep that runs STUDY under Slurm.

    \b
    Example:
      sbatch --gpus=1 --time=8:00:00 --wrap "parbo join runs/svm"
    """
    from parbo.submit.slurm.join import join as lend

    sys.exit(lend(folder, interface))
