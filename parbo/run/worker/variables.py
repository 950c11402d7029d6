"""Changes to the process's environment that are undone afterwards."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# These describe the task that runs Ray or the driver. A framework would take them for the trial's
# own rank and size. SLURM_JOB_ID and the other facts about the whole job stay.
_SLURM_TASK_PREFIXES = (
    *("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASK", "SLURM_NNODES", "SLURM_DISTRIBUTION"),
    *("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS"),
    *("SLURM_STEP", "SLURM_SRUN_", "SLURM_LAUNCH_", "SLURM_CPU_BIND", "PMI_", "PMIX_"),
)


@contextmanager
def changed(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set these variables for a while. None removes one."""
    before = {name: os.environ.get(name) for name in changes}
    assign(changes)
    try:
        yield
    finally:
        assign(before)


def assign(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def without_slurm_task() -> dict[str, str | None]:
    """The changes that hide Slurm's task and step from a trial."""
    if "SLURM_JOB_ID" not in os.environ:
        return {}
    return dict.fromkeys(name for name in os.environ if name.startswith(_SLURM_TASK_PREFIXES))
