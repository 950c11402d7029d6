"""The calls to Slurm that the pool of worker jobs makes, away from the driver's thread."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from parbo.submit.slurm import controller
from parbo.submit.slurm.template import WorkerTemplate

logger = logging.getLogger("parbo")

LOGS = "jobs"  # the folder, in the study's, with a log for each worker job

_QUOTED_LINES = 15  # of a failed job's log: enough for the end of a traceback


class Errand(NamedTuple):
    """What is to be done in one round."""

    cancel: list[str]  # job ids
    submit: int
    avoid: set[str]  # hosts
    look: bool  # whether to list the jobs


@dataclass
class Answer:
    """What has come of an errand."""

    submitted: list[str] = field(default_factory=list)
    listing: dict[str, controller.Listed] | None = None  # taken after the submissions
    refusal: str | None = None  # of a submission
    is_in_doubt: bool = False  # sbatch has timed out, and Slurm may have taken the job


def run(errand: Errand, template: WorkerTemplate) -> Answer:
    answer = Answer()
    try:
        for _ in range(errand.submit):
            answer.submitted.append(_submit(template, errand.avoid))
    except TimeoutError:
        answer.is_in_doubt = True
        return answer
    except OSError as error:
        answer.refusal = str(error)
    try:
        if errand.cancel:
            controller.ask("scancel", "--quiet", *errand.cancel)
        if errand.look:
            answer.listing = controller.workers(template.name)
    except OSError as error:
        logger.warning("cannot ask Slurm about the worker jobs (%s); trying again later", error)
    return answer


def _submit(template: WorkerTemplate, avoid: set[str]) -> str:
    options = dict(template.options)
    if avoid:
        options["exclude"] = ",".join(filter(None, [options.get("exclude"), *sorted(avoid)]))
    logs = Path(template.study, LOGS)
    logs.mkdir(exist_ok=True)
    log = None if "output" in options else controller.literal(f"{logs}/") + "%j.log"
    return controller.sbatch("\n".join(template.script), options, log)[0]


def end_of_log(template: WorkerTemplate, job_id: str) -> str:
    """The last lines of a worker job's log, to add to a sentence. Empty if it is elsewhere."""
    log = Path(template.study, LOGS, f"{job_id}.log")
    # Listing makes NFS forget that there was no such file.
    if not log.parent.exists() or log.name not in os.listdir(log.parent):
        return ""
    lines = log.read_text(errors="replace").splitlines()[-_QUOTED_LINES:]
    return "\n".join([f". Its log, {log}, ends:", *lines])
