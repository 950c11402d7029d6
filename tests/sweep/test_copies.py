"""An edit never reaches a sweep that is running or queued."""

import shutil
import stat
import sys
from pathlib import Path

import pytest

import parbo
from parbo.sweep import file as sweep

PYTHON = sys.executable
TRAIN = """
import importlib, multiprocessing, sys
from pathlib import Path

def score(params=None):
    from nets import size
    late = importlib.import_module("".join(["la", "te"]))
    return 1 + size.N + late.N + int(Path(__file__).with_name("data.bin").read_text())

def spawned(params=None):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(score)

if __name__ == "__main__":
    print(spawned() if "spawn" in sys.argv else score())
"""
SHELL = f'#!/bin/sh\nexport PYTHONPATH=/nowhere\nexec {PYTHON} "$(dirname "$0")/train.py"\n'
BASH = f'cd "$(dirname "${{BASH_SOURCE[0]}}")"\n{PYTHON} -m train\n'
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(write):
    write("project/train.py", TRAIN)
    write("project/nets/__init__.py", "")
    write("project/nets/size.py", "from .unit import TEN\nN = TEN")
    write("project/nets/unit.py", "TEN = 10")
    write("project/nets/keys.py", "SECRET = 1")
    write("project/late.py", "N = 100")
    write("project/run.sh", SHELL).chmod(0o755)
    write("project/run.bash", BASH)
    return write("project/data.bin", "1000").parent


def edit_all(trial=None):
    for pattern in ("*.py", "nets/*.py", "*sh", "*.awk", "*.toml"):
        for file in Path("project").glob(pattern):
            file.write_text("an edit")


def values(study):
    return [trial.error or trial.value for trial in study.trials]


@pytest.mark.parametrize(
    ("what", "workers"),
    [
        ("train.py:score", 0),
        ("train:score", 0),
        ([PYTHON, "train.py"], 0),
        pytest.param(["./run.sh"], 0, marks=slow),
        pytest.param(["bash", "-e", "run.bash"], 0, marks=slow),
        pytest.param([PYTHON, "-m", "train"], 0, marks=slow),
        pytest.param(["sh", "-c", f"{PYTHON} {{sweep.folder}}/train.py"], 0, marks=slow),
        pytest.param([PYTHON, "train.py", "spawn"], 0, marks=slow),
        pytest.param("train.py:spawned", 0, marks=slow),
        pytest.param("train.py:spawned", 1, marks=slow),
        pytest.param(["./run.sh"], 1, marks=slow),
    ],
)
def test_an_edit_does_not_reach_a_run(run, what, workers):
    study = run(what, workers=workers, callback=edit_all)
    assert values(study) == [1111, 1111]
    assert not study.history.notes


def test_a_script_in_another_language_runs_from_its_copy_once_it_is_edited(run, write):
    write("project/simulate.awk", "BEGIN { print 5 }")
    assert values(run(["awk", "-f", "simulate.awk"], callback=edit_all)) == [5, 5]


@pytest.mark.parametrize("what", ["train.py:score", ["./run.sh"]])
def test_a_queued_job_runs_the_copy_of_its_submission(sweep_file, run_file, project, what):
    found = sweep.read(sweep_file(what))
    copy = found.keep_copy(project / "study")
    edit_all()
    shutil.rmtree(project / "nets")
    (project / "train.py").unlink()
    (project / "late.py").write_text("N = 100")  # no import statement names it
    (project / "data.bin").write_text("2000")
    assert values(run_file(copy, trials=1)) == [2111]


def test_only_code_that_is_used_is_copied_and_only_for_its_owner(run, write, project):
    write("project/.env", "SECRET=1")
    write("project/config.yaml", "SECRET: 1")
    code = run([PYTHON, "train.py", "{sweep.folder}/config.yaml"], trials=1).path / "code"
    (copied,) = code.glob("*/files")
    names = {str(file.relative_to(copied)) for file in copied.rglob("*.*")}
    assert names == {"train.py", "nets/__init__.py", "nets/size.py", "nets/unit.py"}
    files = [file for file in (project / "study").rglob("*") if file.is_file()]
    assert not [file for file in files if b"SECRET" in file.read_bytes()]
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in code.iterdir()} == {0o700}


@slow
@pytest.mark.parametrize("name", ["train.py", "nets/unit.py", "late.py", "run.sh"])
def test_a_resume_is_refused_after_an_edit_and_keeps_the_copy(run, run_file, project, name):
    run(["./run.sh"], trials=1)
    (copy,) = project.glob("study/code/*/sweep.toml")
    (project / name).write_text((project / name).read_text().replace("1", "2") + "\nX=1")
    with pytest.raises(ValueError, match=f"{name} has changed"):
        run(["./run.sh"])
    assert list(project.glob("study/code/*/sweep.toml")) == [copy]
    if name != "late.py":
        assert values(run_file(copy)) == [1111, 1111]


@slow
def test_comments_other_files_and_a_move_are_no_change(run, run_file, project):
    run([PYTHON, "train.py"], trials=1)
    for name in ("train.py", "nets/unit.py", "late.py"):
        (project / name).write_text(f"# A comment\n{(project / name).read_text()}")
    (project / "nets/keys.py").write_text("SECRET = 2")
    assert values(run_file(project.rename("moved") / "sweep.toml")) == [1111, 1111]


@slow
@pytest.mark.parametrize("what", ["train.py:score", [PYTHON, "train.py"]])
def test_a_requeued_job_goes_back_to_its_first_copy(run, project, monkeypatch, what):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    run(what, trials=1)
    for name in ("nets/unit.py", "late.py"):
        (project / name).write_text("TEN = N = 0")
    with pytest.raises(ValueError, match="has changed"):  # by hand, in the same job
        run(what)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    study = run(what)
    assert values(study) == [1111, 1111]
    assert not study.history.notes


def test_opening_a_study_runs_no_code(run, write):
    write("project/noisy.py", "open('ran', 'w').close()\ndef score(params): return 1")
    path = run("noisy.py:score").path
    Path("ran").unlink()
    assert len(parbo.load(path).trials) == 2
    sweep.read(*path.glob("code/*/sweep.toml"))
    assert not Path("ran").exists()


@slow
def test_a_module_that_only_travels_with_its_package_is_in_the_version(run, write, project):
    code = "import importlib, nets\ndef score(params):\n    return importlib.import_module({}).N"
    write("project/plugins.py", code.format("'.'.join(['n' + 'ets', 'size'])"))
    assert values(run("plugins.py:score", workers=1, trials=1)) == [10]
    (project / "nets/unit.py").write_text("TEN = 0")
    with pytest.raises(ValueError, match=r"unit\.py has changed"):
        run("plugins.py:score", workers=1)


@pytest.mark.parametrize("command", [["./plain.sh"], ["sh", "--", "plain.sh"]])
def test_a_shell_whose_options_have_been_ended(run, write, command):
    write("project/plain.sh", "#!/bin/sh -\necho 1").chmod(0o755)
    assert values(run(command, callback=edit_all)) == [1, 1]


def test_a_file_with_relative_imports_is_told_to_be_a_module(run):
    with pytest.raises(ValueError, match=r'as in "nets\.size:'):
        run("nets/size.py:score")
