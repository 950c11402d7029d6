"""What runs inside a job, as far as it can be tried without one."""

import math
import signal
import time

import pytest

import parbo
from parbo.submit.slurm import invitation, progress
from parbo.submit.slurm.allocation import Share, parse_shares
from parbo.submit.slurm.watch import Watch


def test_with_ray_needs_a_job_a_program_and_a_single_task(cli, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    assert "not a Slurm job" in cli("with-ray", "python", "-V", expect=2)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert "put python before it" in cli("with-ray", "search.py", expect=2)
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    assert "drop the srun" in cli("with-ray", "python", expect=2)


def test_each_nodes_share_is_read():
    details = """
   JOB_GRES=gpu:a100:3
     Nodes=a[1-2] CPU_IDs=0-3,8 Mem=4000 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),nvme:5
     Nodes=b1 CPU_IDs=0 Mem=0 GRES=
     Nodes=c1 CPU_IDs=0 Mem=10 GRES=gpumem:40(CNT:40),gpu:1080:1(IDX:0)
     Nodes=d1 CPU_IDs=0 Mem=10 GRES=shard:a100:3(0/8,3/8)
     Nodes=e1 CPU_IDs=0 Mem=10 GRES=mps:50(IDX:1)
   MinCPUsNode=1"""
    assert dict(parse_shares(details)) == {
        "a[1-2]": Share(4000, 3, "gpu:3"),
        "b1": Share(0, 0, "none"),
        "c1": Share(10, 1, "gpu:1"),
        "d1": Share(10, 1, "shard:3"),
        "e1": Share(10, 1, "mps:50"),
    }


@pytest.fixture
def watch(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    return Watch("7", margin_seconds=60)


def test_a_silent_controller_neither_ends_a_job_nor_lets_it_overrun(watch, program, clock):
    silent = "sys.exit('Socket timed out on send/recv operation')"
    program("squeue", silent)
    assert not watch.must_end()
    program("squeue", "print('10:00|name')")
    time.sleep(10)
    assert not watch.must_end()
    program("squeue", silent)
    time.sleep(539)
    assert not watch.must_end()
    time.sleep(1)
    assert watch.must_end()
    assert watch.out_of_time


def test_time_in_suspension_is_given_back(watch, program, clock):
    program("squeue", "print('10:00|name')")
    assert not watch.must_end()
    time.sleep(3600)
    assert not watch.must_end()


@pytest.mark.parametrize(
    ("second_attempt", "is_progress"),
    [
        ([(3, 0.8)], True),
        ([(1, 0.5)], True),  # numbered anew, from a checkpoint
        ([(3, math.nan)], True),
        ([(1, 0.9), (2, 0.8)], False),
    ],
)
def test_only_new_steps_are_progress(tmp_path, second_attempt, is_progress):
    with parbo.Study({"x": parbo.Float(0, 1)}, path=tmp_path) as study:
        trial = study.ask()
        study.record_steps(trial.id, [(1, 0.9), (2, 0.8)])
        study.requeue(trial.id)
        before = progress.of(tmp_path)
        assert study.ask().id == trial.id
        study.record_steps(trial.id, second_attempt)
        assert progress.of(tmp_path).is_beyond(before) == is_progress


def test_the_token_is_written_only_where_it_stays_private(tmp_path, monkeypatch):
    cluster = invitation.Invitation("node1:1", "hush", None)
    with invitation.published(cluster, tmp_path) as is_published:
        assert is_published
        assert invitation.read(tmp_path) == cluster
    mkstemp = invitation.tempfile.mkstemp

    def ignoring_permissions(**options):
        handle, name = mkstemp(**options)
        invitation.os.chmod(name, 0o777)
        return handle, name

    monkeypatch.setattr(invitation.tempfile, "mkstemp", ignoring_permissions)
    with invitation.published(cluster, tmp_path) as is_published:
        assert not is_published
        assert not any(b"hush" in file.read_bytes() for file in tmp_path.iterdir())
    assert list(tmp_path.iterdir()) == []
