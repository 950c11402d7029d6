"""`parbo submit slurm` and `parbo with-ray` on a real Slurm."""

import re
import sys

import pytest

import parbo
from tests.cluster.support import Project, on, run
from tests.support import states, wait_until

NODES = ("node1", "node2")
TWO_NODES = "[slurm]\nnodes = 2\ncpus-per-task = 1\n"


@pytest.fixture(autouse=True)
def leaves_nothing_behind():
    yield
    left = run("squeue", "--noheader", "--format=%i").split()
    if left:
        run("scancel", *left)
    wait_until(lambda: not run("squeue", "--noheader"))
    for node in NODES:
        programs = set(run(*on(node, "ps", "-e", "-o", "comm=")).split())
        assert programs <= {"bash", "sleep", "slurmd", "slurmstepd", "ps"}
        assert run(*on(node, "ls", "-A", "/run/scratch")) == ""


def submit(project, *options):
    return re.search(r"slurm job (\d+)", run("parbo", "submit", "slurm", project.file, *options))[1]


def field(job, name):
    return re.search(rf"\b{name}=(\S*)", run("scontrol", "show", "job", job))[1]


def await_state(job, *states):
    wait_until(lambda: field(job, "JobState") in states, 240)


def await_end(job):
    await_state(job, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")
    return field(job, "JobState"), field(job, "ExitCode")


def test_a_job_that_outlasts_its_time_limit_requeues_itself_and_finishes(tmp_path):
    folder = tmp_path / 'it\'s $HOME, 100%j "sure"'
    table = TWO_NODES + 'time = 1\ncomment = "a \\\\ b # \'c\' $d"\nsetup = ["echo set up"]'
    project = Project.create(folder, "trials = 10", table, held_from=4)
    job = submit(project)
    assert "Comment=a \\ b # 'c' $d" in run("scontrol", "show", "job", job)
    assert "has slurm job" in run("parbo", "submit", "slurm", project.file, expect=2)

    wait_until(lambda: field(job, "Restarts") == "1", 240)
    run("scontrol", "update", f"JobId={job}", "TimeLimit=10")
    project.await_running_on(*NODES)
    project.release()

    log = run("parbo", "logs", project.study, "--follow")
    assert await_end(job) == ("COMPLETED", "0:0")
    project.assert_complete(10)
    assert log.count("set up") == 2
    assert "the job is requeued" in log
    assert f"{project.study}/slurm.log" in run("parbo", "status", project.study)


def test_two_jobs_share_nodes_and_cancelling_one_spares_the_other(tmp_path):
    first, second = (
        Project.create(tmp_path / name, "trials = 6", TWO_NODES, held_from=2) for name in "ab"
    )
    jobs = [submit(first), submit(second)]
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
    top, table = "trials = 7\nresources = { gpu = 1 }\nworkers = 3", "[slurm]\nnodes = 2\ngpus = 3"
    project = Project.create(tmp_path / "a", top, table, held_from=0)
    job = submit(project)
    wait_until(lambda: len(project.running_on()) == 3, 240)
    shape = ["--partition=urgent", "--nodes=2", "--exclusive"]
    urgent = run("sbatch", "--parsable", *shape, "--wrap=sleep 1000").strip()
    await_state(urgent, "RUNNING")
    await_state(job, "PENDING")
    assert project.trials("failed") == []
    assert "Stopped slurm job" in run("parbo", "stop", project.study)
    assert field(job, "JobState") == "CANCELLED"
    run("scancel", urgent)

    job = submit(project)
    wait_until(lambda: len(project.running_on()) == 3 and project.status()["state"] == "running")
    project.release()
    assert await_end(job) == ("COMPLETED", "0:0")
    project.assert_complete(7)
    assert len({(trial.node, trial.metrics["gpu"]) for trial in project.trials("done")[:3]}) == 3


def test_requeues_without_progress_end_the_job_as_failed(tmp_path):
    project = Project.create(
        tmp_path / "a", "trials = 2", "[slurm]\nidle-requeues = 1", held_from=0
    )
    job = submit(project)
    for runs in (1, 2):
        wait_until(lambda n=runs: run("parbo", "logs", project.study).count("Ray is up") == n)
        run("scancel", "--batch", "--signal=USR1", job)
    assert await_end(job) == ("FAILED", "1:0")
    assert "no trial has finished in the job's last 2 runs" in run("parbo", "logs", project.study)


def test_a_job_that_may_not_be_requeued_fails_when_its_time_is_up(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", "[slurm]\nrequeue = false", held_from=0)
    job = submit(project)
    wait_until(project.running_on, 240)
    run("scancel", "--batch", "--signal=USR1", job)
    assert await_end(job) == ("FAILED", "1:0")
    assert "submit again to resume" in run("parbo", "logs", project.study)


def test_stop_ends_a_running_job_cleanly(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", "[slurm]\nntasks = 3", held_from=0)
    job = submit(project)
    wait_until(project.running_on, 240)
    assert "room for 3 trials at once, and this run uses 2" in run("parbo", "logs", project.study)
    assert f"slurm job {job}: RUNNING (on node" in run("parbo", "status", project.study)
    run("parbo", "stop", project.study)
    assert (field(job, "JobState"), project.status()["stop_reason"]) == ("COMPLETED", "stopped")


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


def test_sbatchs_refusal_is_one_line_and_leaves_no_folder(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 2", '[slurm]\npartition = "nowhere"')
    message = run("parbo", "submit", "slurm", project.file, expect=2)
    assert re.fullmatch(r"parbo: .*\[slurm\]: .*invalid partition.*\n", message)
    assert not project.study.parent.exists()


@pytest.mark.parametrize("name", ["back\\slash %j", "line\nbreak"])
def test_the_log_is_found_under_any_path(tmp_path, name):
    project = Project.create(tmp_path / name, "trials = 2", '[slurm]\nsetup = ["echo hi; exit"]')
    assert run("parbo", "submit", "slurm", project.file, "--follow").endswith("\nhi\n")
