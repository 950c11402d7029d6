"""`parbo submit slurm` and `parbo with-ray` on a real Slurm."""

import os
import re
import shutil
import sys

import pytest

import parbo
from tests.cluster.slurm import NODES, await_end, await_state, field, submit
from tests.cluster.support import Project, on, run
from tests.support import states, wait_until

TWO_NODES = "[slurm]\nnodes = 2\ncpus-per-task = 1\n"
ONE_STEP = """
import time, parbo

def score(params):
    parbo.report(1, 0.5)
    time.sleep(1000)
"""
GREEDY = """
import os, time, parbo, ray

def score(params):
    if parbo.current_trial().id == 0:
        hoard = b"x" * 1_600_000_000
        time.sleep(1000)
    address = ray.util.get_node_ip_address()
    return {"value": 0, "address": address, "hip": os.environ["HIP_VISIBLE_DEVICES"]}
"""
# Its first answer to each kind of question is a timeout.
BUSY_CONTROLLER = """#!/bin/sh
if [ -n "$SLURM_JOB_ID" ] && mkdir "$0.$1" 2>/dev/null; then
    echo "error: Socket timed out on send/recv operation" >&2
    exit 1
fi
exec {} "$@"
"""

pytestmark = pytest.mark.usefixtures("leaves_nothing_behind")


def test_a_job_that_outlasts_its_time_limit_requeues_itself_and_finishes(tmp_path):
    folder = tmp_path / 'it\'s $HOME, 100%j "sure"'
    table = TWO_NODES + 'time = 1\ncomment = "a \\\\ b # \'c\' $d"\nsetup = ["echo set up"]'
    project = Project.create(folder, "trials = 10", table, held_from=4)
    job = submit(project.file)
    assert "Comment=a \\ b # 'c' $d" in run("scontrol", "show", "job", job)
    assert "has slurm job" in run("parbo", "submit", "slurm", project.file, expect=2)

    wait_until(lambda: field(job, "Restarts") == "1", 240)
    run("scontrol", "update", f"JobId={job}", "TimeLimit=10")
    (folder / "model/loss.py").write_text("def loss(x):\n    return -1\n")  # it must not be run
    project.file.write_text("no longer a sweep file")
    project.await_running_on(*NODES)
    project.release()

    log = run("parbo", "logs", project.study, "--follow")
    assert await_end(job) == ("COMPLETED", "0:0")
    project.assert_complete(10)
    assert parbo.load(project.study).best.value >= 0
    assert log.count("set up") == 2
    assert "the job is requeued" in log
    assert f"{project.study}/slurm.log" in run("parbo", "status", project.study)


def test_two_jobs_share_nodes_and_cancelling_one_spares_the_other(tmp_path):
    first, second = (
        Project.create(tmp_path / name, "trials = 6", TWO_NODES, held_from=2) for name in "ab"
    )
    jobs = [submit(first.file), submit(second.file)]
    for project in (first, second):
        project.await_running_on(*NODES)
        wait_until(lambda project=project: len(project.trials("done")) == 2)
        project.await_running_on(*NODES)
    tokens = run(*on("node2", "sh", "-c", "awk 1 /run/scratch/*/token")).split()
    assert len(set(tokens)) == 2
    assert run(*on("node2", "sh", "-c", "stat -c %a /run/scratch/*/token")).split() == ["600"] * 2
    assert run(*on("node2", "sh", "-c", "stat -c %a /run/scratch/*")).split() == ["700"] * 2
    public = run("ps", "-eww", "-o", "args") + run("parbo", "logs", first.study)
    assert not any(token in public for token in tokens)

    run("scancel", jobs[0])
    assert await_end(jobs[0])[0] == "CANCELLED"
    assert states(parbo.load(first.study)) == ["done", "done", "waiting", "waiting"]
    assert first.status()["stop_reason"] == "terminated"
    second.release()
    assert await_end(jobs[1]) == ("COMPLETED", "0:0")
    second.assert_complete(6)


def test_pre_emption_and_stop_lose_nothing_and_each_trial_gets_its_own_gpu(tmp_path):
    top = "trials = 7\nresources = { gpu = 1, memory_gb = 2 }\nworkers = 3"
    project = Project.create(tmp_path / "a", top, held_from=0)
    job = submit(project.file)
    wait_until(lambda: len(project.running_on()) == 3, 240)
    shape = ["--partition=urgent", "--nodes=2", "--exclusive"]
    urgent = run("sbatch", "--parsable", *shape, "--wrap=sleep 1000").strip()
    await_state(urgent, "RUNNING")
    await_state(job, "PENDING")
    assert project.trials("failed") == []
    assert "Stopped slurm job" in run("parbo", "stop", project.study)
    assert field(job, "JobState") == "CANCELLED"
    run("scancel", urgent)

    job = submit(project.file)
    wait_until(lambda: len(project.running_on()) == 3 and project.status()["state"] == "running")
    project.release()
    assert await_end(job) == ("COMPLETED", "0:0")
    project.assert_complete(7)
    assert len({(trial.node, trial.metrics["gpu"]) for trial in project.trials("done")[:3]}) == 3


def test_requeues_without_progress_end_the_job_as_failed(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 1", "[slurm]\nidle-requeues = 0")
    (project.folder / "train.py").write_text(ONE_STEP)
    job = submit(project.file)
    for runs in (1, 2):  # the step is new in the first run only
        wait_until(lambda n=runs: project.journal().count('"event":"report"') == n, 240)
        run("scancel", "--batch", "--signal=USR1", job)
    assert await_end(job) == ("FAILED", "1:0")
    assert "no trial has finished in the job's last 1 runs" in run("parbo", "logs", project.study)


def test_a_job_that_may_not_be_requeued_fails_when_its_time_is_up(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", "[slurm]\nrequeue = false", held_from=0)
    job = submit(project.file)
    wait_until(project.running_on, 240)
    run("scancel", "--batch", "--signal=USR1", job)
    assert await_end(job) == ("FAILED", "1:0")
    assert "submit again to resume" in run("parbo", "logs", project.study)


def test_stop_ends_a_running_job_cleanly(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", "[slurm]\nntasks = 3", held_from=0)
    job = submit(project.file)
    wait_until(project.running_on, 240)
    assert "room for 3 trials at once, and this run uses 2" in run("parbo", "logs", project.study)
    assert f"slurm job {job}: RUNNING (on node" in run("parbo", "status", project.study)
    run("parbo", "stop", project.study)
    assert (field(job, "JobState"), project.status()["stop_reason"]) == ("COMPLETED", "stopped")


def test_a_node_keeps_to_the_jobs_memory_and_interface_and_takes_amds_gpus(tmp_path):
    table = '[slurm]\nmem = 1500\ninterface = "cable:1"\n'
    table += 'setup = ["export ROCR_VISIBLE_DEVICES=2,5"]'  # as Slurm does on a node with AMD's
    project = Project.create(tmp_path / "a", "trials = 2", table)
    (project.folder / "train.py").write_text(GREEDY)
    assert await_end(submit(project.file)) == ("COMPLETED", "0:0")
    greedy, modest = parbo.load(project.study).trials
    assert greedy.cause.kind == "memory"
    assert modest.metrics["address"].startswith("192.168.98.")
    assert modest.metrics["hip"] == "0,1"


def test_shards_a_busy_controller_and_the_users_variables_do_no_harm(tmp_path, write):
    for name in ("squeue", "scontrol"):
        write(f"bin/{name}", BUSY_CONTROLLER.format(shutil.which(name))).chmod(0o755)
    table = '[slurm]\nnodes = 2\ngres = "shard:2"\npartition = "batch"\ntime = 30'
    project = Project.create(tmp_path / "a", "trials = 4\nresources = { gpu = 0.5 }", table, 0)
    hostile = os.environ | {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "SBATCH_PARTITION": "urgent",
        "SBATCH_TIMELIMIT": "5",
        "SBATCH_ARRAY_INX": "1-3",
        "SQUEUE_PARTITION": "urgent",
    }
    job = submit(project.file, env=hostile)
    assert (field(job, "Partition"), field(job, "TimeLimit")) == ("batch", "00:30:00")
    assert "has slurm job" in run("parbo", "submit", "slurm", project.file, expect=2, env=hostile)
    project.await_running_on(*NODES, *NODES)
    project.release()
    assert await_end(job) == ("COMPLETED", "0:0")
    assert {trial.metrics["gpu"] for trial in project.trials("done")} <= {"0", "1"}


def test_a_wrong_interface_is_named_with_those_that_there_are(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", '[slurm]\ninterface = "ib0"')
    log = run("parbo", "submit", "slurm", project.file, "--follow", expect=1)
    assert "no interface 'ib0' with an IPv4 address; use one of: lo, cable, cable:1" in log


def test_a_script_of_ones_own_gets_the_whole_allocation_and_its_exit_status(tmp_path, write):
    search = write(
        "search.py",
        """
        import ray, parbo
        ray.init()
        have = ray.cluster_resources()
        print("has", have["CPU"], have["GPU"], have["memory"] / 2**20)
        try:
            parbo.minimize(len, {"x": parbo.Float(0, 1)}, trials=1, resources={"cpu": 5})
        except ValueError as error:
            print(error)
        raise SystemExit(7)
        """,
    )
    script = write("job.sh", f"#!/bin/sh\nparbo with-ray {sys.executable} {search}\n")
    shape = ["--ntasks=3", "--cpus-per-task=2", "--gpus-per-task=1", "--mem-per-gpu=2000"]
    job = run("sbatch", "--parsable", "--output=log", *shape, script).strip()
    assert await_end(job) == ("FAILED", "7:0")
    log = (tmp_path / "log").read_text()
    assert "has 6.0 3.0 6000.0" in log
    assert "(cpu = 5; the most on a node is cpu = 4); ask for less" in log


def test_a_failing_setup_line_fails_the_job_and_status_shows_why(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", '[slurm]\nsetup = ["no-such-module"]')
    assert "FAILED" in run("parbo", "submit", "slurm", project.file, "--follow", expect=1)
    assert "no-such-module: command not found" in run("parbo", "status", project.study)


@pytest.mark.parametrize(
    ("top", "table", "words"),
    [
        ("", 'partition = "nowhere"', "invalid partition"),
        ("resources = { gpu = 3 }", "gpus = 4", "the most is gpu = 2"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_no_folder(tmp_path, top, table, words):
    project = Project.create(tmp_path / "a", f"trials = 2\n{top}", f"[slurm]\n{table}")
    message = run("parbo", "submit", "slurm", project.file, expect=2)
    assert re.fullmatch(rf"parbo: .*\[slurm\]: .*{words}.*\n", message)
    assert not project.study.parent.exists()


@pytest.mark.parametrize("name", ["back\\slash %j", "line\nbreak"])
def test_the_log_is_found_under_any_path(tmp_path, name):
    project = Project.create(tmp_path / name, "trials = 2", '[slurm]\nsetup = ["echo hi; exit"]')
    assert run("parbo", "submit", "slurm", project.file, "--follow").endswith("\nhi\n")
