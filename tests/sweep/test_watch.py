"""Files that cannot be copied are watched."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PYTHON = sys.executable
TRAIN = """
import json, os, subprocess
from pathlib import Path

HERE = Path(__file__).parent

def score(params=None):
    calls = json.loads((HERE / "calls.json").read_text())
    (HERE / "draft").write_text(json.dumps(calls + 1))
    os.replace(HERE / "draft", HERE / "calls.json")
    subprocess.run("echo $$ > simulated.txt", shell=True, cwd=HERE)
    (HERE / "simulated.txt").read_text()
    return int((HERE / "conf" / "net.yaml").read_text())

if __name__ == "__main__":
    print(score())
"""
READERS = ["train.py:score", [PYTHON, "train.py"], ["cat", "{sweep.folder}/conf/net.yaml"]]


@pytest.fixture(autouse=True)
def settings(write):
    write("project/train.py", TRAIN)
    write("project/calls.json", "0")
    write("project/unread.yaml", "0")
    return write("project/conf/net.yaml", "1")


def outdated(study):
    return [study.history.standing(trial).outdated for trial in study.trials]


@pytest.mark.parametrize("what", READERS)
def test_a_change_under_a_run_is_a_new_version(run, settings, what, caplog):
    def edit(trial):
        Path("project/unread.yaml").write_text(str(trial.id))
        settings.write_text("2" if trial.id else "1")

    study = run(what, trials=3, callback=edit)
    assert [trial.value for trial in study.trials] == [1, 1, 2]
    assert outdated(study) == [True, True, False]
    (note,) = study.history.notes
    assert note.text.startswith("conf/net.yaml")
    assert note.text in caplog.text
    assert outdated(run(what, trials=4)) == [True, True, False, False]


@pytest.mark.parametrize("what", READERS)
def test_a_change_ends_no_requeued_job_but_refuses_a_new_run(run, settings, what, monkeypatch):
    monkeypatch.setenv("PARBO_JOB", "first")
    run(what, trials=1)
    settings.write_text("2")
    assert outdated(run(what)) == [True, False]
    monkeypatch.setenv("PARBO_JOB", "second")
    settings.write_text("3")
    with pytest.raises(ValueError, match=r"conf/net\.yaml has changed"):
        run(what, trials=3)


def test_what_a_shell_script_writes_is_no_change(run, script, write):
    write("project/made.yaml", "")
    command = [script('echo $$ | tee "$1" > made.yaml; echo 1'), "{sweep.folder}/calls.json"]
    for trials in (2, 3):
        assert not run(command, top='goals = "min"\ncwd = "."', trials=trials).history.notes


def test_code_that_the_hook_cannot_reach_is_watched(run, write):
    script = write("project/isolated.py", "print(1)")
    study = run([PYTHON, "-I", "isolated.py"], callback=lambda _: script.write_text("print(2)"))
    assert [trial.value for trial in study.trials] == [1, 2]
    assert outdated(study) == [True, False]


def test_a_file_that_vanishes_is_no_version(run, settings):
    study = run("train.py:score", callback=lambda _: settings.unlink(missing_ok=True))
    assert outdated(study) == [False, False]


def test_settings_that_are_read_on_import_are_watched(run, write, settings):
    """Every worker that starts later reads them again."""
    write("project/config.py", f"SIZE = int(open({str(settings)!r}).read())")
    write("project/fit.py", "import config\ndef score(params): return config.SIZE")
    study = run("fit.py:score", callback=lambda _: settings.write_text("2"))
    assert outdated(study) == [True, False]


def test_hydra_keeps_its_targets_and_has_its_groups_watched(run, write):
    write("project/conf/config.yaml", "defaults: [net: small]")
    group = write("project/conf/net/small.yaml", "{_target_: nets.loss, size: 1}")
    target = write("project/nets.py", "def loss(size): return size")
    application = """
        import hydra
        @hydra.main(config_path="conf", config_name="config", version_base=None)
        def main(config):
            print(hydra.utils.instantiate(config.net))
        main()"""
    write("project/app.py", application)

    def edit(trial):
        target.write_text("def loss(size): return 100")
        group.write_text("{_target_: nets.loss, size: 2}")

    study = run([PYTHON, "app.py"], top='goals = "min"\ncwd = "."', callback=edit)
    assert [trial.error or trial.value for trial in study.trials] == [1, 2]
    assert [note.text.split()[0] for note in study.history.notes] == ["conf/net/small.yaml"]


def test_a_study_in_the_projects_own_folder_is_watched_too(run, settings):
    study = run([PYTHON, "train.py"], path="project", callback=lambda _: settings.write_text("2"))
    assert [trial.error or trial.value for trial in study.trials] == [1, 2]
    assert outdated(study) == [True, False]
