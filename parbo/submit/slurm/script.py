"""The batch scripts of a sweep, from its `[slurm]` table."""

from __future__ import annotations

import datetime
import math
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from parbo import checks
from parbo.record.runs import JOB_VARIABLE
from parbo.submit.needs import Needs
from parbo.submit.request import Request
from parbo.submit.slurm import size, template
from parbo.submit.slurm.controller import SETS_MEMORY, Options
from parbo.submit.slurm.template import WorkerTemplate

Table = Mapping[str, Any]

_MOST_JOBS = 1000  # sites rarely let one user queue more
_DRIVER_MEMORY = "2G"
_OWN_KEYS = ("setup", "idle-requeues", "interface", "jobs", "driver")
_UNUSABLE = {
    "array": "its jobs would all write to one study; for many small jobs, write jobs = 20",
    **dict.fromkeys(
        ("help", "parsable", "quiet", "test-only", "usage", "version", "wait", "wrap"),
        "parbo calls sbatch itself; drop it, or give the script from --dry-run to sbatch",
    ),
}
# These say what the trials need, so the driver's job does not take them from the table.
_FOR_TRIALS = (
    *(*size.SETS_CPUS, *size.SETS_GPUS, "gpu-", "mem", "nodes", "nodelist", "nodefile"),
    *("spread-job", "licenses", "tmp"),
)


@dataclass(frozen=True)
class Batch:
    """The job that runs the driver."""

    script: str
    options: Options
    trials_options: Options  # of the jobs that run the trials, which may be this one
    workers: WorkerTemplate | None


def render(request: Request, file: Path, key: str | None) -> Batch:
    """The job that runs the sweep in `file`. Without a `key`, its Slurm id stands for one."""
    table: Table = _with_dashes(request.table)
    needs = Needs.of(request.run.resources)
    variables = {JOB_VARIABLE: key} if key else {}
    workers = None
    if "jobs" in table:
        workers = _worker_template(request, table, needs)
        trials_options = workers.options
        variables[template.VARIABLE] = workers.encode()
        with checks.at("driver"):
            table, own = _driver_table(table)
            given = _options(table)
        defaults: Options = {"cpus-per-task": "1"} | own
    elif "driver" in table:
        raise ValueError("driver describes a job that exists only with jobs; add jobs = 20")
    else:
        given = _options(table)
        defaults = size.default_size(given, needs, request.run.workers)
        trials_options = defaults | given
        size.check_job(trials_options, needs)
    if "no-requeue" not in given:
        defaults["requeue"] = None
    options = {"job-name": request.name, "open-mode": "append"} | defaults | given

    launch = ["with-ray", f"--study={request.folder}", *_interface(table)]
    if "idle-requeues" in table:
        launch.append(f"--idle-requeues={checks.whole('idle-requeues', table['idle-requeues'], 0)}")
    commands = [launch, request.arguments(file, request.folder)]
    script = _script(table, options, variables, commands)
    return Batch(script, options, trials_options, workers)


def _worker_template(request: Request, table: Table, needs: Needs) -> WorkerTemplate:
    jobs = checks.whole("jobs", table["jobs"], 1, _MOST_JOBS)
    given = _options(table)
    wanted = request.run.workers
    options = size.default_size(given, needs, wanted and math.ceil(wanted / jobs)) | given
    size.check_job(options, needs)
    for name in ("requeue", "dependency"):  # the driver replaces workers, and has itself waited
        options.pop(name, None)
    # Workers are found by their name, which is theirs alone. squeue splits names at commas.
    name = f"{given.get('job-name') or request.name}-worker-{request.key[:6]}".replace(",", "-")
    options |= {"job-name": name, "no-requeue": None, "open-mode": "append"}
    script = _script(table, options, {}, [["join", str(request.folder), *_interface(table)]])
    trials = size.trials_in_job(options, needs)
    amounts = dict(request.run.resources)
    return WorkerTemplate(str(request.folder), jobs, trials, amounts, options, script.split("\n"))


def _driver_table(table: Table) -> tuple[Table, Options]:
    """The table of the driver's small job, and the defaults that go with it."""
    if not isinstance(own := table.get("driver", {}), dict):
        raise TypeError(f'expected a table, got {checks.show(own)}; write {{ time = "7-0" }}')
    own = _with_dashes(own)
    for key in own.keys() & {"jobs", "driver"}:
        raise ValueError(f"{key} is not a key of the driver's job; move it up, into [slurm]")
    # Where the table has to ask for memory, the site's default may be too little.
    asks_for_memory = table.keys() & SETS_MEMORY and not own.keys() & SETS_MEMORY
    shared = {key: value for key, value in table.items() if not key.startswith(_FOR_TRIALS)}
    return shared | own, {"mem": _DRIVER_MEMORY} if asks_for_memory else {}


def _with_dashes(table: Table) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in table.items()}


def _interface(table: Table) -> list[str]:
    if "interface" not in table:
        return []
    if not isinstance(name := table["interface"], str) or not name:
        raise TypeError(f'interface must be a name such as "ib0", got {checks.show(name)}')
    return [f"--interface={name}"]


def _script(
    table: Table, options: Options, variables: Mapping[str, str], commands: list[list[str]]
) -> str:
    """Each of `commands` is the arguments of a `parbo`, which starts the next."""
    setup = table.get("setup", [])
    setup = [setup] if isinstance(setup, str) else setup
    if not isinstance(setup, list) or not all(isinstance(line, str) for line in setup):
        raise TypeError(f'setup must be lines of shell, got {checks.show(setup)}; write ["..."]')
    # By name, so that the job uses the environment that `setup` activates, and else this one.
    scripts = sysconfig.get_path("scripts")
    is_installed = shutil.which("parbo", path=scripts) is not None
    parbo = ["parbo"] if is_installed else [sys.executable, "-m", "parbo"]
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["quote"] = lambda text: shlex.quote(str(text))
    source = resources.files(__package__).joinpath("job.sh.j2").read_text()
    return environment.from_string(source).render(
        directives=[_directive(name, value) for name, value in options.items()],
        directory=None if "chdir" in options else Path.cwd(),
        scripts=scripts if is_installed else None,
        setup=setup,
        variables=variables,
        commands=[shlex.join([*parbo, *arguments]) for arguments in commands],
    )


def _directive(name: str, value: str | None) -> str:
    # sbatch reads quotes as a shell does, but a backslash escapes even between single ones.
    return f"--{name}" if value is None else f"--{name}={shlex.quote(value)}".replace("\\", "\\\\")


def _options(table: Table) -> Options:
    options: Options = {}
    for name, value in table.items():
        if name not in _OWN_KEYS:
            with checks.at(checks.show(name)):
                options |= _option(name, value)
    return options


def _option(name: str, value: Any) -> Options:
    if not re.fullmatch("[a-z][a-z0-9-]+", name):
        raise ValueError("expected the long name of an sbatch option, such as nodes or mem")
    if name in _UNUSABLE:
        raise ValueError(_UNUSABLE[name])
    if value is False:
        return {"no-requeue": None} if name == "requeue" else {}
    if value is True:
        return {name: None}
    items = value if isinstance(value, list) else [value]
    if not all(
        isinstance(item, str | int | float | datetime.date | datetime.time) for item in items
    ):
        raise TypeError(f"expected text, a number or true, got {checks.show(value)}")
    text = ",".join(x.isoformat() if hasattr(x, "isoformat") else str(x) for x in items)
    if not text or re.search("[\0\n\r]", text):
        raise ValueError(f"an sbatch option takes one line of text, got {checks.show(text)}")
    return {name: text}
