"""The calls to Slurm, with stand-ins for its programs. tests/cluster has the real ones."""

import json
import time

import pytest

from parbo.submit.job import Job, active_job, find_job
from parbo.submit.slurm import controller

RECORDING_SBATCH = """
seen = {"flags": sys.argv[1:], "variables": dict(os.environ), "script": sys.stdin.read()}
pathlib.Path("sbatch.json").write_text(json.dumps(seen))
print(7)
"""


@pytest.fixture
def sbatch(cli, sweep, program, tmp_path):
    """Submits a sweep, and gives what sbatch has got."""
    program("sbatch", RECORDING_SBATCH)
    program("sinfo", "print('a 64 500000 gpu:a100:4(S:0-1)\\nb 64 500000 gpu:4\\nc 8 1 (null)')")
    program("srun", "print('slurm 22.05.8')")
    controller.survive_oom_kills.cache_clear()

    def sbatch(table="", top=""):
        cli("submit", "slurm", sweep(f"[slurm]\n{table}", top))
        return json.loads((tmp_path / "sbatch.json").read_text())

    yield sbatch
    controller.survive_oom_kills.cache_clear()


def test_a_job_gets_its_key_and_a_copy_of_the_code(sbatch, tmp_path):
    script = sbatch()["script"]
    study = tmp_path / "runs/a"
    assert f"export PARBO_JOB={find_job(study).key}\n" in script
    (copy,) = study.rglob("sweep.toml")
    assert f" run {copy} " in script


def test_a_job_inherits_nothing_of_the_job_that_submits_it(sbatch, monkeypatch):
    inherited = {"SLURM_JOB_ID", "SLURM_MEM_PER_NODE", "CUDA_VISIBLE_DEVICES", "RAY_ADDRESS"}
    for name in (*inherited, "SLURM_CONF", "SBATCH_ACCOUNT"):
        monkeypatch.setenv(name, "1")
    variables = sbatch()["variables"].keys()
    assert not inherited & variables
    assert {"SLURM_CONF", "SBATCH_ACCOUNT"} <= variables


@pytest.mark.parametrize(("version", "has_flag"), [("24.05.4", False), ("24.11.0", True)])
def test_a_kernel_kill_ends_no_step_where_slurm_has_that_choice(sbatch, program, version, has_flag):
    program("srun", f"print('slurm {version}')")
    assert ("--oom-kill-step=0" in sbatch()["flags"]) == has_flag


@pytest.mark.parametrize(
    ("resources", "words"),
    [("gpu = 8", "(the most is gpu = 4)"), ("nodes = 3, gpu = 1", "the cluster has 2 that")],
)
def test_a_trial_that_the_nodes_cannot_hold_is_refused(sbatch, cli, sweep, resources, words):
    file = sweep("[slurm]\nexclusive = true", f"resources = {{ {resources} }}")
    assert words in cli("submit", "slurm", file, expect=2)
    assert not (file.parent / "runs").exists()


@pytest.mark.parametrize(("exit_status", "succeeded"), [(0, True), (None, False)])
def test_a_sweep_that_finished_has_succeeded_whatever_the_kernel_killed(
    program, exit_status, succeeded
):
    program("squeue", "print('OUT_OF_MEMORY|OutOfMemory|node1|name')")
    assert Job("slurm", "7", "/study", exit_status=exit_status).state().succeeded == succeeded


def test_a_queued_job_is_told_from_none(program, tmp_path):
    assert active_job(tmp_path) is None
    Job("slurm", "7", str(tmp_path)).save(tmp_path)
    program("squeue", "print('PENDING|Priority||name')")
    assert active_job(tmp_path).id == "7"
    program("squeue", "sys.exit('slurm_load_jobs error: Invalid job id specified')")
    assert active_job(tmp_path) is None


def test_following_outlasts_a_timeout_and_asks_seldom(cli, program, tmp_path, clock):
    Job("slurm", "7", str(tmp_path)).save(tmp_path)
    program(
        "squeue",
        """
        with open("calls", "a") as calls:
            count = calls.tell()
            calls.write(".")
        if count == 1:
            sys.exit("slurm_load_jobs error: Socket timed out on send/recv operation")
        print("RUNNING" if count < 7 else "COMPLETED", "|None|node1|name", sep="")
        """,
    )
    began = time.monotonic()
    cli("logs", tmp_path, "--follow")
    assert (tmp_path / "calls").read_text() == "." * 8
    assert time.monotonic() - began == 4 + 8 + 16 + 32 + 3 * 60  # on the make-believe clock


@pytest.mark.parametrize(
    ("left", "seconds"),
    [("0:45", 45), ("1:02:03", 3723), ("2-00:00:01", 172801), ("UNLIMITED", float("inf"))],
)
def test_the_time_left_is_read(program, left, seconds):
    program("squeue", f"print('{left}|name')")
    assert controller.seconds_left(Job("slurm", "7", "/study")) == seconds


def test_a_job_id_that_slurm_has_given_to_another_job_is_left_alone(cli, program, tmp_path):
    Job("slurm", "7", str(tmp_path), {"name": "parbo-a"}, exit_status=0).save(tmp_path)
    program("squeue", "print('RUNNING|None|node1|another')")
    program("scancel", "sys.exit(1)")
    assert "slurm job 7 is ENDED (exit status 0)" in cli("stop", tmp_path)


@pytest.mark.slow
def test_status_outlasts_a_scheduler_that_is_down_but_submit_does_not(cli, sweep, program):
    file = sweep()
    cli("run", file, "--workers", 0)
    study = file.parent / "runs/a"
    Job("slurm", "7", str(study), log="/the/log").save(study)
    program("squeue", "sys.exit('Unable to contact slurm controller')")
    status = cli("status", study)
    assert "4 done" in status
    assert "slurm job 7: unknown (Unable to contact slurm controller)\nLog     /the/log" in status
    assert "cannot tell whether slurm job 7" in cli("submit", "slurm", file, expect=2)
