"""A real `torchrun` on two of Slurm's nodes for each trial."""

import pytest

import parbo
from tests.cluster.slurm import NODES, await_end, submit
from tests.cluster.support import run

pytestmark = pytest.mark.usefixtures("leaves_nothing_behind")

SWEEP = """
command = [
    "torchrun", "--nnodes={node.count}", "--node-rank={node.rank}",
    "--master-addr={node.first}", "--master-port={node.port}", "train.py", "{x}", "{trial.folder}",
]
metrics = { total = 'total: (\\S+)' }
goals = { total = "min" }
trials = 2
workers = 2
resources = { nodes = 2, gpu = 1 }
path = "study"

[space]
x = { float = [0, 1] }
"""
# No trial ends before both have begun, which shows that they run at once.
TRAIN = """
import pathlib, socket, sys, time
import torch, torch.distributed as group

group.init_process_group("gloo")
print("rank", group.get_rank(), "on", socket.gethostname(), flush=True)
folder = pathlib.Path(sys.argv[2])
(folder / "begun").touch()
while len(list(folder.parent.glob("*/begun"))) < 2:
    time.sleep(0.2)
total = torch.tensor([float(sys.argv[1]) * (group.get_rank() + 1)], dtype=torch.float64)
group.all_reduce(total)
print("total:", total.item())
group.destroy_process_group()
"""


def test_two_trials_run_at_once_on_the_default_allocation(write, tmp_path):
    pytest.importorskip("torch")
    write("train.py", TRAIN)
    assert await_end(submit(write("sweep.toml", SWEEP))) == ("COMPLETED", "0:0")
    trials = parbo.load("study").trials
    assert [trial.value for trial in trials] == [pytest.approx(3 * t.params["x"]) for t in trials]
    for trial in trials:
        log = run("parbo", "logs", "study", "--trial", trial.id)
        assert all(f" on {node}" in log for node in NODES)
