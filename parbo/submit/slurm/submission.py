"""Submits a sweep to Slurm, with a copy of its code as it is now."""

from __future__ import annotations

from msgspec.structs import replace

from parbo.submit.job import Job
from parbo.submit.needs import Needs
from parbo.submit.request import Request
from parbo.submit.slurm import controller, script, size


def preview(request: Request) -> str:
    """The batch script. It names the sweep file itself, so that it works when given to sbatch."""
    return script.render(request, request.file, key=None).script


def submit(request: Request) -> Job:
    batch = script.render(request, request.found.keep_copy(request.folder), request.key)
    size.check_partition(batch.trials_options, Needs.of(request.run.resources))
    job = controller.submit(batch.script, batch.options, request.folder)
    return replace(job, key=request.key, workers=batch.workers.name if batch.workers else None)
