"""Trials on two nodes of a plain Ray cluster. node3 cannot see the study's folder."""

import sys
import textwrap

import pytest

import parbo
from tests.cluster.support import Project, hide, on, run
from tests.support import wait_until

SWEEP = """
command = [{command}]
goals = "min"
sampler = "random"
path = "runs/a"
resources = {{ nodes = 2 }}
workers = 2
enqueue = [{enqueue}]
trials = {trials}
max_step = 9
[space]
case = {{ choice = {cases} }}
"""
TORCHRUN = [
    *(sys.executable, "-m", "torch.distributed.run", "--nnodes={node.count}"),
    *("--node-rank={node.rank}", "--master-addr={node.first}", "--master-port={node.port}"),
]
ALL_REDUCE = """
    import os, pathlib, socket, sys, time, torch
    os.environ["GLOO_SOCKET_IFNAME"] = "cable"
    torch.distributed.init_process_group("gloo")
    rank, gate = torch.distributed.get_rank(), pathlib.Path(sys.argv[2])
    print("rank", rank, "on", socket.gethostname())
    (gate / f"{sys.argv[1]}-{rank}").touch()
    while len(list(gate.iterdir())) < 4:  # both trials run at once
        time.sleep(0.1)
    torch.distributed.all_reduce(total := torch.tensor(float(sys.argv[1]) + rank))
    if rank == 0:
        print(total.item())
    torch.distributed.destroy_process_group()  # or gloo may abort as Python ends
    """
FAULTS = """
    echo "rank $2"
    case $1-$2 in
        fails-0) touch "$3-begun" ;;
        fails-1) until [ -e "$3-begun" ]; do sleep 0.1; done
            echo "no data" >&2; exit 3 ;;
        diverges-0) echo '{"step": 1, "value": null}' ;;
        moves-*) [ -e "$3" ] && { echo 5; exit; } ;;
    esac
    exec tail -f /dev/null
    """


@pytest.fixture(scope="module", autouse=True)
def head(start_ray):
    start_ray("node1", "--num-cpus=0", "--include-dashboard=false")


def project_of(tmp_path, start_ray, script, text, command, cases):
    project = Project(tmp_path / "a", tmp_path / "gate")
    project.folder.mkdir()
    (project.folder / script).write_text(textwrap.dedent(text))
    project.file.write_text(
        SWEEP.format(
            command=", ".join(f'"{word}"' for word in [*command, project.gate]),
            enqueue=", ".join(f"{{ case = {case!r} }}" for case in cases),
            trials=len(cases),
            cases=cases,
        )
    )
    project.study.mkdir(parents=True)
    hide(project.study.parent, "node3")
    for host in ("node2", "node3"):
        start_ray(host, "--num-cpus=2")
    return project


def logs(project, trial):
    return {path.name: path.read_text() for path in project.study.glob(f"trials/{trial}/*.log")}


def test_two_torchruns_at_once(tmp_path, start_ray, drive):
    pytest.importorskip("torch")
    command = [*TORCHRUN, "train.py", "{case}"]
    project = project_of(tmp_path, start_ray, "train.py", ALL_REDUCE, command, [10, 20])
    project.gate.mkdir()
    assert drive(project).wait() == 0
    assert [trial.value for trial in project.trials("done")] == [21, 41]
    found = logs(project, 0)
    assert "rank 0 on node" in found["output.log"]
    assert "rank 1 on node" in found["output.1.log"]
    assert all(f"on {host}" in "".join(found.values()) for host in ("node2", "node3"))


def test_a_failure_pruning_and_a_lost_node_each_end_all_parts(tmp_path, start_ray, drive):
    def waiting_on(host):
        return run(*on(host, "ps", "-e", "-o", "comm=")).split().count("tail")

    command, cases = ["sh", "part.sh", "{case}", "{node.rank}"], ["fails", "diverges", "moves"]
    project = project_of(tmp_path, start_ray, "part.sh", FAULTS, command, cases)
    driver = drive(project)
    wait_until(lambda: len(project.trials("failed")) == 2)
    wait_until(lambda: [waiting_on("node2"), waiting_on("node3")] == [1, 1])
    assert "no data" in project.trials("failed")[0].error
    assert "on node 1 of the trial" in project.trials("failed")[0].error
    assert [logs(project, 0)[name][:6] for name in ("output.log", "output.1.log")] == [
        "rank 0",
        "rank 1",
    ]

    run("testbed", "crash", "node3")
    wait_until(lambda: waiting_on("node2") == 0)
    project.release()
    start_ray("node3", "--num-cpus=2")
    assert driver.wait() == 0
    assert parbo.load(project.study).trials[2].value == 5
    assert "Unhandled error" not in (tmp_path / "log").read_text()
