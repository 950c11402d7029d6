"""How large a job is: the default that fits a sweep, and whether a trial fits what is asked for."""

from __future__ import annotations

import math
import re
from contextlib import suppress

from parbo.submit.needs import Needs, Size
from parbo.submit.slurm.controller import SETS_MEMORY, Options, ask

RAY_GB = 0.75  # beside the trials: a node's Ray and the driver take about 0.5 GB at their start

# The beginnings of the names of the options that set each amount.
SETS_CPUS = ("cpus-per-", "ntasks", "mincpus", "exclusive", "cores-per-", "sockets-per-")
SETS_GPUS = ("gpus", "gres", "tres-per-task")

_GENERIC = re.compile(r"(?:^|,)(?:gres[:/])?(gpu|mps|shard)(?=[:=,(]|$)([^,(]*)")
_GIGABYTES = {"K": 2**-20, "M": 2**-10, "": 2**-10, "G": 1, "T": 2**10}


def generic_resources(text: str) -> dict[str, int]:
    """The counts of gpu, mps and shard in a list such as "gpu:a100:2(IDX:0,2),nvme:5"."""
    counts: dict[str, int] = {}
    for kind, rest in _GENERIC.findall(text):
        count = re.search(r"[:=](\d+)$", rest)
        counts[kind] = counts.get(kind, 0) + (int(count[1]) if count else 1)
    return {kind: count for kind, count in counts.items() if count}


def _gpus(options: Options, name: str) -> int:
    """How many GPUs an option asks for. Shards and MPS shares are pieces of one GPU."""
    text = options.get(name) or ""
    if name.startswith("gpus"):  # such as "2" or "a100:2,t4:1"
        return sum(map(int, re.findall(r"(?:^|[:,])(\d+)(?=,|$)", text)))
    counts = generic_resources(text)
    return counts.get("gpu", int(bool(counts)))


def _gpus_per_node(options: Options) -> int:
    return _gpus(options, "gpus-per-node") or _gpus(options, "gres")


def _number(options: Options, name: str) -> int | None:
    """The option's number, or the first of a range."""
    found = re.match(r"\d+", options.get(name) or "")
    return int(found[0]) if found else None


def _gigabytes(options: Options, name: str) -> float:
    """Infinite unless it is given. Slurm reads 0 as all that the node has."""
    found = re.fullmatch(r"(\d+)([KMGT]?)B?", (options.get(name) or "").upper())
    return (int(found[1]) * _GIGABYTES[found[2]] if found else 0) or math.inf


def _sets(options: Options, beginnings: tuple[str, ...]) -> bool:
    return any(name.startswith(beginnings) for name in options)


def _megabytes(gigabytes: float) -> str:
    return f"{math.ceil(gigabytes * 1024)}M"


def default_size(given: Options, needs: Needs, trials: int | None) -> Options:
    """The options that `given` lacks for a job that holds `trials` at once."""
    size: Options = {}
    if _sets(given, SETS_CPUS):
        if needs.nodes > 1:
            size["nodes"] = f"{needs.nodes}-{max(_number(given, 'ntasks') or 0, needs.nodes)}"
    elif needs.gpu and _gpus_per_node(given):
        size = _by_nodes(given, needs, trials)
    else:
        size = _by_tasks(given, needs, trials or 1)
    if needs.memory_gb and not given.keys() & {*SETS_MEMORY, "exclusive"}:
        size |= _memory(size | given, needs)
    return size


def _by_nodes(given: Options, needs: Needs, trials: int | None) -> Options:
    """With a given number of GPUs on each node: enough nodes, and CPUs for their trials."""
    holds = needs.trials_in(Size(math.inf, _gpus_per_node(given), math.inf))
    per_node = max(min(holds, trials or holds), 1)
    nodes = math.ceil((trials or 1) / per_node) * needs.nodes
    return {"nodes": str(nodes), "cpus-per-task": str(max(math.ceil(per_node * needs.cpu), 1))}


def _by_tasks(given: Options, needs: Needs, trials: int) -> Options:
    """A Slurm task for each trial, or for those that share a GPU or CPU. Slurm picks the nodes."""
    gpus, cpus = math.ceil(needs.gpu), max(math.ceil(needs.cpu), 1)
    sharing = min(needs.trials_in(Size(math.inf if gpus else cpus, gpus, math.inf)), trials)
    groups = math.ceil(trials / sharing)
    tasks = groups * needs.nodes
    if gpus and (total := _gpus(given, "gpus")):
        tasks = max(total // gpus, 1)
    tasks = max(tasks, _number(given, "nodes") or 1)
    size: Options = {"cpus-per-task": str(max(math.ceil(sharing * needs.cpu), 1))}
    if tasks > 1 or gpus:
        size["ntasks"] = str(tasks)
    if gpus and not _sets(given, ("gpus",)) and not _gpus(given, "tres-per-task"):
        size["gpus-per-task"] = str(gpus)
    if needs.nodes > 1:  # Slurm would otherwise pack the parts of one trial onto one node
        size |= {"nodes": f"{needs.nodes}-{max(tasks, needs.nodes)}", "spread-job": None}
    return size


def _memory(options: Options, needs: Needs) -> Options:
    """Enough for as many trials as the CPUs and GPUs hold, and for Ray."""
    if "ntasks" not in options:  # then all nodes are alike
        trials = needs.trials_in(largest_node(options))
        if trials < math.inf:
            return {"mem": _megabytes(trials * needs.memory_gb + RAY_GB)}
    cpus = _number(options, "cpus-per-task") or 1
    task = Size(cpus, _gpus(options, "gpus-per-task") or math.inf, math.inf)
    trials = needs.trials_in(task) or cpus / needs.cpu  # a trial may span several tasks
    return {"mem-per-cpu": _megabytes((trials * needs.memory_gb + RAY_GB) / cpus)}


def largest_node(options: Options) -> Size:
    """The most that a job with these options can have on one node."""
    others = (_number(options, "nodes") or 1) - 1  # each takes at least one task and one GPU
    total_gpus = _gpus(options, "gpus")
    per_task = _gpus(options, "gpus-per-task") or _gpus(options, "tres-per-task")
    tasks: float = _number(options, "ntasks-per-node") or 1
    if "ntasks" in options and "ntasks-per-node" not in options:
        tasks = (_number(options, "ntasks") or 1) - others
    elif per_task and (total_gpus or _gpus_per_node(options)):  # Slurm counts the tasks from these
        tasks = math.inf

    cpus = tasks * (_number(options, "cpus-per-task") or 1)
    plain = ("cpus-per-task", "ntasks", "ntasks-per-node")
    if any(name.startswith(SETS_CPUS) and name not in plain for name in options):
        cpus = math.inf

    gpus: float = math.inf
    if _gpus_per_node(options):
        gpus = _gpus_per_node(options)
    elif total_gpus:
        gpus = total_gpus - others
    elif per_task:
        gpus = per_task * tasks
    if "exclusive" in options:
        gpus = math.inf

    memory = min(
        _gigabytes(options, "mem"),
        _gigabytes(options, "mem-per-cpu") * cpus,
        _gigabytes(options, "mem-per-gpu") * gpus,
    )
    return Size(cpus, gpus, memory)


def trials_in_job(options: Options, needs: Needs) -> int:
    """About how many trials a job holds; one, if only Slurm can tell."""
    parts = needs.trials_in(largest_node(options)) * (_number(options, "nodes") or 1)
    return 1 if parts == math.inf else max(int(parts // needs.nodes), 1)


def check_job(options: Options, needs: Needs) -> None:
    """Refuse now what would waste the allocation after its wait in the queue."""
    asking = [name for name in options if name.startswith(SETS_GPUS) and _gpus(options, name)]
    if asking and not needs.gpu:
        raise ValueError(
            f"{asking[0]} allocates GPUs, but the trials ask for none and would leave them idle; "
            f"add resources = {{ gpu = 1 }} at the top of the file, or drop {asking[0]}"
        )
    if needs.gpu and not asking and "exclusive" not in options:
        raise ValueError(
            f"a trial needs gpu = {needs.gpu:g}, but the job has no GPUs; "
            f"add gpus-per-node = {math.ceil(needs.gpu)}"
        )
    most_nodes = re.search(r"\d+$", options.get("nodes") or "")
    nodes = min(int(most_nodes[0]), needs.nodes) if most_nodes else needs.nodes
    needs.check_fit([largest_node(options)] * nodes, "the job")


def check_partition(options: Options, needs: Needs) -> None:
    """Refuse a trial that no nodes of the partition could hold. Slurm may queue it for ever."""
    where = [f"--{name}={options[name]}" for name in ("partition", "clusters") if name in options]
    sizes = {}
    with suppress(OSError):  # a site may forbid sinfo; the job checks again when it starts
        listing = ask("sinfo", "--noheader", "--all", "--Node", *where, "--format=%N %c %m %G")
        for host, cpus, megabytes, generic in re.findall(r"(\S+) (\d+) (\d+) (\S+)", listing):
            gpus = generic_resources(generic).get("gpu", 0)
            # Where memory is not allocated, Slurm lists 1 MB.
            memory = int(megabytes) / 1024 if int(megabytes) > 1 else math.inf
            sizes[host] = Size(int(cpus), gpus, memory)
    if sizes:  # sbatch itself says when there is no such partition
        name = f"the partition {options['partition']}" if "partition" in options else "the cluster"
        needs.check_fit(sizes.values(), name)
