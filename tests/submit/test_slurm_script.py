"""The batch script and the reading of Slurm's answers. tests/cluster has the real Slurm."""

import json
import subprocess

import pytest

from parbo.submit.job import Job
from parbo.submit.slurm import controller
from parbo.submit.slurm.allocation import Share, parse_shares


@pytest.fixture
def directives(cli, sweep):
    def directives(table="", top=""):
        script = cli("submit", "slurm", sweep(f"[slurm]\n{table}", top), "--dry-run")
        return {line[8:] for line in script.splitlines() if line.startswith("#SBATCH ")}

    return directives


def test_any_option_reaches_sbatch(directives, tmp_path):
    table = """
        cpus_per_task = 2
        time = 04:00:00
        exclusive = true
        contiguous = false
        requeue = false
        mail-type = ["END", "FAIL"]
        job-name = "it's #1"
    """
    assert directives(table) == {
        "--cpus-per-task=2",
        "--time=04:00:00",
        "--exclusive",
        "--no-requeue",
        "--mail-type=END,FAIL",
        """--job-name='it'"'"'s #1'""",
        "--open-mode=append",
    }
    assert not (tmp_path / "runs").exists()


def test_without_a_size_the_job_fits_the_sweeps_workers(directives):
    top = "workers = 6\nresources = { cpu = 4 }"
    assert {"--ntasks=6", "--cpus-per-task=4", "--requeue"} <= directives("", top)
    assert "--ntasks=8" in directives("nodes = 8", top)
    assert "--ntasks=2" in directives("", "workers = 7\nresources = { cpu = 0.25 }")


def test_paths_and_options_reach_the_job_as_they_are(cli, sweep, program, tmp_path, monkeypatch):
    file = sweep(f'[slurm]\nsetup = ["PATH={tmp_path}/bin"]', folder='it\'s "$x"\n`y` %j')
    program("parbo", "print(json.dumps(sys.argv[1:]))")
    monkeypatch.chdir(file.parent)
    script = cli("submit", "slurm", file.name, "--dry-run", "--trials", 9, "--allow-changes")
    words = json.loads(subprocess.check_output(["bash", "-c", script], cwd="/"))
    study = file.parent / "runs/a"
    assert words == [
        *("with-ray", f"--study={study}", "parbo", "run", str(file), f"--path={study}"),
        *("--address=auto", "--trials=9", "--allow-changes"),
    ]


def test_a_sweep_without_a_path_gets_one_so_that_a_requeued_job_resumes(cli, sweep, tmp_path):
    file = sweep()
    file.write_text(file.read_text().replace('path = "runs/a"', ""))
    assert f"--path={tmp_path}/parbo-runs/" in cli("submit", "slurm", file, "--dry-run")


@pytest.mark.parametrize(
    ("table", "top", "words"),
    [
        ("gpus-per-node = 1", "", "gpus-per-node allocates GPUs, but the trials ask for none"),
        ('gres = "scratch:1,gpu:a100:2"', "", "gres allocates GPUs"),
        ('tres-per-task = "gres/gpu=1"', "", "tres-per-task allocates GPUs"),
        ("gpus = 0", "resources = { gpu = 0.5 }", "the job has no GPUs; add gpus-per-node = 1"),
        ("cpus-per-task = 2", "resources = { cpu = 4 }", "a node has cpus-per-task = 2"),
        ('comment = "a\\nrm -r x"', "", "takes one line"),
        ('"x\\nrm" = 1', "", "long name"),
        ("N = 2", "", "long name"),
        ('array = "1-4"', "", "would all write to one study"),
        ("mem = { gb = 4 }", "", "expected text, a number or true"),
        ("setup = [1]", "", "setup must be lines of shell"),
        ("idle-requeues = -1", "", "at least 0"),
        ("", "workers = 0", "uses no cluster"),
        ("", 'sampler = "bays"', "did you mean 'bayes'"),
    ],
)
def test_mistakes_are_refused_before_the_queue(cli, sweep, tmp_path, table, top, words):
    message = cli("submit", "slurm", sweep(f"[slurm]\n{table}", top), "--dry-run", expect=2)
    assert message.startswith(f"parbo: {tmp_path}/sweep.toml: ")
    assert words in message


def test_a_missing_objective_is_refused(cli, sweep, tmp_path):
    file = sweep()
    (tmp_path / "train.py").unlink()
    assert "there is no file" in cli("submit", "slurm", file, "--dry-run", expect=2)


def test_a_host_without_slurm_says_so_and_keeps_no_folder(cli, sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "there is no sbatch" in cli("submit", "slurm", sweep(), expect=1)
    assert not (tmp_path / "runs").exists()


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
   MinCPUsNode=1"""
    assert dict(parse_shares(details)) == {
        "a[1-2]": Share(4000, 3),
        "b1": Share(0, 0),
        "c1": Share(10, 1),
    }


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
