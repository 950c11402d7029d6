"""`jobs` in `[slurm]`, and `parbo join`, on a real Slurm."""

import json

import psutil
import pytest

import parbo
from tests.cluster.slurm import await_end, await_state, field, queue, submit, workers
from tests.cluster.support import Project, on, run
from tests.support import wait_until

pytestmark = pytest.mark.usefixtures("leaves_nothing_behind")

# Each trial waits for a file of its own, and counts its starts in its folder.
ONE_BY_ONE = """
import os, subprocess
import parbo

def score(params):
    trial = parbo.current_trial()
    with open(trial.folder / "jobs", "a") as file:
        print(os.environ["SLURM_JOB_ID"], file=file)
    wait = 'until [ -e "$0" -o -e "$0-$1" ]; do sleep 0.2; done'
    subprocess.run(["sh", "-c", wait, params["gate"], str(trial.id)], check=True)
    return params["x"]
"""


def create(tmp_path, top, table):
    project = Project.create(tmp_path / "a", top, f"[slurm]\n{table}")
    (project.folder / "train.py").write_text(ONE_BY_ONE)
    return project


def finish(project, *trial_ids):
    for trial_id in trial_ids:
        project.gate.with_name(f"{project.gate.name}-{trial_id}").touch()


def jobs_of(project, trial_id):
    """Those in which the trial has begun."""
    file = project.study / f"trials/{trial_id}/jobs"
    return file.read_text().split() if file.exists() else []


def await_begun(project, *trial_ids, times=1):
    wait_until(lambda: all(len(jobs_of(project, i)) == times for i in trial_ids), 240)


def test_workers_are_replaced_released_and_steered(tmp_path):
    table = 'jobs = 3\ntime = 30\ndriver = { partition = "urgent", time = 60 }'
    project = create(tmp_path, "trials = 5\nworkers = 2", table)
    driver = submit(project.file)
    await_begun(project, 0, 1)
    assert (field(driver, "Partition"), field(driver, "TimeLimit")) == ("urgent", "01:00:00")
    assert [(field(job, "Partition"), field(job, "TimeLimit")) for job in workers()] == [
        ("batch", "00:30:00")
    ] * 2

    run("scancel", *jobs_of(project, 0))
    await_begun(project, 0, times=2)  # in its old folder
    run("parbo", "set", project.study, "--workers", 9)
    await_begun(project, 2)
    assert len(workers()) == 3

    finish(project, 0, 1)
    await_begun(project, 3, 4)
    finish(project, 2, 3)
    wait_until(lambda: workers() == jobs_of(project, 4), 60)
    assert await_end(jobs_of(project, 3)[0]) == ("COMPLETED", "0:0")
    finish(project, 4)
    assert await_end(driver) == ("COMPLETED", "0:0")
    assert queue() == {}
    project.assert_complete(5)
    assert [len(jobs_of(project, i)) for i in range(5)] == [2, 1, 1, 1, 1]
    notes = parbo.load(project.study).history.notes
    assert {note.state for note in notes} == {"queued", "running", "ended"}


def test_workers_outlast_the_drivers_requeue_and_a_user_can_add_one(tmp_path):
    project = create(tmp_path, "trials = 2", "jobs = 1")
    driver = submit(project.file)
    await_begun(project, 0)
    (worker,) = workers()
    invitation = project.study / "parbo-token.json"
    assert invitation.stat().st_mode & 0o777 == 0o600

    own = run("sbatch", "--parsable", f"--wrap=parbo join {project.study}").strip()
    await_begun(project, 1)
    assert jobs_of(project, 1) == [own]
    token = json.loads(invitation.read_text())["token"]
    assert token not in run("ps", "-eww", "-o", "args") + run("scontrol", "show", "job")

    run("scontrol", "requeue", driver)
    await_begun(project, 0, 1, times=2)
    assert {jobs_of(project, 0)[1], jobs_of(project, 1)[1]} == {worker, own}
    project.release()
    assert await_end(driver) == await_end(own) == ("COMPLETED", "0:0")
    project.assert_complete(2)
    assert queue() == {}
    assert not invitation.exists()


def test_a_driver_gets_its_room_back_and_leaves_no_job_when_killed_outright(tmp_path):
    # Each fills a node, and the driver has a CPU of one, so two workers stay queued.
    project = create(tmp_path, "trials = 9\nresources = { cpu = 4 }", "jobs = 3")
    driver = submit(project.file)
    await_begun(project, 0)
    run("scancel", "--batch", "--signal=USR1", driver)  # its time is up, and a worker moves in
    await_begun(project, 0, times=2)
    wait_until(lambda: len(workers("PENDING")) == 2)
    (launcher,) = (p for p in psutil.process_iter() if f"--study={project.study}" in command(p))
    for process in [launcher, *launcher.children(recursive=True)]:
        process.kill()
    assert await_end(driver)[0] == "FAILED"
    wait_until(lambda: not queue(), 60)
    run(*on(field(driver, "BatchHost"), "sh", "-c", "rm -r /run/scratch/parbo*"))  # the head's


def command(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@pytest.mark.parametrize("stop", [["parbo", "stop", "a/runs/a"], ["scancel", "--name=parbo-a"]])
def test_a_stopped_sweep_leaves_no_queued_job(tmp_path, stop):
    project = create(tmp_path, "trials = 9", "jobs = 4\nhold = true\ndriver = { hold = false }")
    driver = submit(project.file)
    wait_until(lambda: len(workers()) == 4, 240)
    run(*stop)
    await_state(driver, "COMPLETED", "CANCELLED")
    assert queue() == {}


def test_workers_that_keep_failing_end_the_sweep_with_their_error(tmp_path):
    table = 'jobs = 2\nsetup = ["no-such-module"]\ndriver = { setup = [] }'
    project = create(tmp_path, "trials = 9", table)
    log = run("parbo", "submit", "slurm", project.file, "--follow", expect=1)
    assert "worker jobs in a row have failed to start" in log
    assert "no-such-module: command not found" in log
    assert queue() == {}
    assert len(list((project.study / "jobs").iterdir())) <= 4
