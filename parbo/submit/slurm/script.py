"""The batch script of a sweep, from its `[slurm]` table."""

from __future__ import annotations

import datetime
import math
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from parbo import checks
from parbo.options import RunOptions
from parbo.submit.request import Request

Options = dict[str, str | None]  # sbatch's long options; None for one that takes no value

_OWN_KEYS = ("setup", "idle-requeues")
_UNUSABLE = {
    "array": "its jobs would all write to one study; raise nodes or workers instead",
    **dict.fromkeys(
        ("help", "parsable", "quiet", "test-only", "usage", "version", "wait", "wrap"),
        "parbo calls sbatch itself; drop it, or give the script from --dry-run to sbatch",
    ),
}
_SETS_CPUS = ("cpus-per-", "ntasks", "mincpus", "exclusive", "cores-per-", "sockets-per-")


def options_of(request: Request) -> Options:
    """Those of the table, and defaults that fit the sweep."""
    given: Options = {}
    for key, value in request.table.items():
        name = key.replace("_", "-")
        if name not in _OWN_KEYS:
            with checks.at(checks.show(key)):
                given |= _option(name, value)
    _check_fit(given, request.run)
    defaults: Options = {"job-name": request.name, "open-mode": "append"}
    if "no-requeue" not in given:
        defaults["requeue"] = None
    return defaults | _size(given, request.run) | given


def render(request: Request, options: Options) -> str:
    table = {key.replace("_", "-"): value for key, value in request.table.items()}
    setup = table.get("setup", [])
    setup = [setup] if isinstance(setup, str) else setup
    if not isinstance(setup, list) or not all(isinstance(line, str) for line in setup):
        raise TypeError(f'setup must be lines of shell, got {checks.show(setup)}; write ["..."]')
    launch = ["with-ray", f"--study={request.folder}"]
    if "idle-requeues" in table:
        most = checks.whole("idle-requeues", table["idle-requeues"], 0)
        launch.append(f"--idle-requeues={most}")
    # By name, so that the job uses the environment that `setup` activates, and else this one.
    scripts = sysconfig.get_path("scripts")
    is_installed = shutil.which("parbo", path=scripts) is not None
    parbo = ["parbo"] if is_installed else [sys.executable, "-m", "parbo"]
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["quote"] = lambda text: shlex.quote(str(text))
    template = resources.files(__package__).joinpath("job.sh.j2").read_text()
    return environment.from_string(template).render(
        directives=[_directive(name, value) for name, value in options.items()],
        directory=None if "chdir" in options else Path.cwd(),
        scripts=scripts if is_installed else None,
        setup=setup,
        launcher=[*parbo, *launch],
        command=[*parbo, *request.arguments(request.file, request.folder)],
    )


def _directive(name: str, value: str | None) -> str:
    # sbatch reads quotes as a shell does, but a backslash escapes even between single ones.
    return f"--{name}" if value is None else f"--{name}={shlex.quote(value)}".replace("\\", "\\\\")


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


def _size(given: Options, run: RunOptions) -> Options:
    """Unless the table says otherwise: a Slurm task for each worker, wherever there is room."""
    if any(name.startswith(_SETS_CPUS) for name in given):
        return {}
    cpu = run.resources.get("cpu", 1)
    size: Options = {"cpus-per-task": str(math.ceil(cpu))}
    if run.workers is not None:
        nodes = re.match(r"\d+", given.get("nodes") or "")
        tasks = math.ceil(run.workers / max(math.floor(1 / cpu), 1))  # trials may share a CPU
        size["ntasks"] = str(max(tasks, int(nodes[0]) if nodes else 1))
    return size


def _check_fit(given: Options, run: RunOptions) -> None:
    """Refuse now what would waste the allocation after its wait in the queue."""
    needs: Mapping[str, float] = run.resources
    gpus = [name for name, value in given.items() if _asks_for_gpus(name, value or "")]
    if gpus and "gpu" not in needs:
        raise ValueError(
            f"{gpus[0]} allocates GPUs, but the trials ask for none and would leave them idle; "
            f"add resources = {{ gpu = 1 }} at the top of the file, or drop {gpus[0]}"
        )
    if "gpu" in needs and not gpus and "exclusive" not in given:
        raise ValueError(
            f"a trial needs gpu = {needs['gpu']:g}, but the job has no GPUs; "
            f"add gpus-per-node = {math.ceil(needs['gpu'])}"
        )
    cpus = given.get("cpus-per-task") or ""
    is_per_node = not any(name.startswith(_SETS_CPUS) for name in given.keys() - {"cpus-per-task"})
    if is_per_node and not gpus and cpus.isdecimal() and int(cpus) < needs.get("cpu", 0):
        raise ValueError(
            f"a trial needs cpu = {needs['cpu']:g}, but a node has cpus-per-task = {cpus}; raise it"
        )


def _asks_for_gpus(name: str, value: str) -> bool:
    if name.startswith("gpus"):
        return not re.fullmatch("(.*:)?0", value)
    return name in ("gres", "tres-per-task") and any(
        re.match("(gres[:/])?(gpu|mps|shard)(?!.*[:=]0$)", item) for item in value.split(",")
    )
