"""The batch scripts, and their size. tests/cluster has the real Slurm."""

import json
import re
import subprocess

import pytest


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


@pytest.mark.parametrize(
    ("top", "table", "size"),
    [
        ("workers = 6\nresources = { cpu = 4 }", "", "cpus-per-task=4 ntasks=6"),
        ("workers = 6", "nodes = 8", "cpus-per-task=1 nodes=8 ntasks=8"),
        ("workers = 7\nresources = { cpu = 0.25 }", "", "cpus-per-task=1 ntasks=2"),
        ("workers = 4\nresources = { gpu = 1 }", "", "cpus-per-task=1 gpus-per-task=1 ntasks=4"),
        ("workers = 8\nresources = { gpu = 0.6 }", "", "cpus-per-task=1 gpus-per-task=1 ntasks=8"),
        ("workers = 8\nresources = { gpu = 0.3 }", "", "cpus-per-task=3 gpus-per-task=1 ntasks=3"),
        (
            "workers = 4\nresources = { gpu = 1 }",
            'gres = "gpu:1"',
            "cpus-per-task=1 gres=gpu:1 nodes=4",
        ),
        (
            "workers = 5\nresources = { cpu = 2, gpu = 1, memory_gb = 3 }",
            'gpus-per-node = "a100:4"',
            "cpus-per-task=8 gpus-per-node=a100:4 mem=13056M nodes=2",
        ),
        (
            "workers = 3\nresources = { cpu = 2, memory_gb = 4 }",
            "",
            "cpus-per-task=2 mem-per-cpu=2432M ntasks=3",
        ),
        ("resources = { memory_gb = 2 }", "cpus-per-task = 4", "cpus-per-task=4 mem=8960M"),
        ("resources = { memory_gb = 2 }", 'mem = "3G"', "cpus-per-task=1 mem=3G"),
        ("resources = { gpu = 0.5 }", 'gres = "shard:2"', "cpus-per-task=2 gres=shard:2 nodes=1"),
        (
            "workers = 3\nresources = { nodes = 2, gpu = 4 }",
            "",
            "cpus-per-task=1 gpus-per-task=4 nodes=2-6 ntasks=6 spread-job",
        ),
    ],
)
def test_the_default_size_holds_the_sweeps_workers(directives, top, table, size):
    others = {"--job-name=parbo-a", "--open-mode=append", "--requeue"}
    assert directives(table, top) - others == {f"--{option}" for option in size.split()}


def test_the_drivers_job_is_small_and_carries_the_workers_script(cli, sweep, program, tmp_path):
    table = f"""
        [slurm]
        jobs = 20
        account = "lab"
        partition = "gpu"
        gpus-per-node = 2
        mem = "64G"
        interface = "ib0"
        setup = ["PATH={tmp_path}/bin # it's $here"]
        driver = {{ partition = "long" }}
    """
    script = cli("submit", "slurm", sweep(table, "resources = { gpu = 1 }"), "--dry-run")
    assert set(re.findall("^#SBATCH --(.*)", script, re.MULTILINE)) == {
        *("job-name=parbo-a", "open-mode=append", "requeue"),
        *("account=lab", "partition=long", "cpus-per-task=1", "mem=2G"),
    }
    program("parbo", "print(os.environ.get('PARBO_WORKER_JOBS') or json.dumps(sys.argv[1:]))")
    worker = json.loads(subprocess.check_output(["bash", "-c", script]))
    assert (worker["jobs"], worker["trials"]) == (20, 2)
    assert {"partition": "gpu", "mem": "64G", "no-requeue": None}.items() < worker[
        "options"
    ].items()
    words = json.loads(subprocess.check_output(["bash", "-c", "\n".join(worker["script"])]))
    assert words == ["join", f"{tmp_path}/runs/a", "--interface=ib0"]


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
        ("cpus-per-task = 2", "resources = { cpu = 4 }", "(the most is cpu = 2)"),
        ("nodes = 2\ngpus-per-node = 4", "resources = { gpu = 8 }", "(the most is gpu = 4)"),
        ("nodes = 2\ngpus = 8", "resources = { gpu = 8 }", "(the most is gpu = 7)"),
        ('jobs = 4\ngres = "gpu:t4:4"', "resources = { gpu = 8 }", "(the most is gpu = 4)"),
        ('gres = "mps:50"', "resources = { gpu = 2 }", "(the most is gpu = 1)"),
        ("mem = 2048", "resources = { memory_gb = 4 }", "(the most is memory_gb = 2)"),
        ('nodes = "1-2"', "resources = { nodes = 3 }", "needs nodes = 3, and the job has 2"),
        ("", 'learn_from = "nowhere.csv"', "nowhere.csv"),
        ("jobs = 0", "", "jobs must be at least 1"),
        ("driver = { time = 5 }", "", "exists only with jobs"),
        ("jobs = 2\ndriver = 5", "", "driver: expected a table"),
        ("jobs = 2\ndriver = { jobs = 5 }", "", "move it up"),
        ("interface = 0", "", "interface must be a name"),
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
    assert "on the PATH; use a host that has it" in cli("submit", "slurm", sweep(), expect=1)
    assert not (tmp_path / "runs").exists()
