"""Files that cannot be copied are watched."""

import os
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


@pytest.mark.parametrize(
    ("name", "old", "harmless", "harmful"),
    [
        ("a.yaml", "a: 1\nb: [2]", "# Why\na: 1  # so\n\nb: [2]\n", "a: '1'\nb: [2]"),
        ("a.yml", "a: |\n  # Task\n", "# Why\na: |\n  # Task\n", "a: |\n  # Goal\n"),
        ("b.yaml", "a: !own 1", "a: !own 1 # so", "# @package _global_\na: !own 1"),
        ("a.toml", "a = 1", "# Why\r\na = 1\r\n", "a = 1.0"),
        ("d.yaml", "a: it's\nb: '1 #2'", "a: it's # so\nb: '1 #2'", "a: it's\nb: '1 #3'"),
        ("a.ini", "[a]\nb = 1", "; Why\n[a]\n\nb = 1\n", "[a]\nb = 2"),
        ("a.sh", "A='1 #2' B=$#", "# It's so\nA='1 #2' B=$# # why\n", "A='1 #3' B=$#"),
        ("b.sh", "cat <<E\n# 1\nE", "# Why\ncat <<E\n# 1\nE", "cat <<E\n# 2\nE"),
        ("a.txt", "# 1", "# 1", "# 2"),
    ],
)
def test_comments_in_settings_are_no_change(run, write, name, old, harmless, harmful):
    file = write(f"project/{name}", old)
    write("project/fit.py", f"def score(params): return len(open({str(file)!r}).read())")
    study = run("fit.py:score", callback=lambda _: file.write_text(harmless))
    assert not study.history.notes
    assert outdated(run("fit.py:score", trials=3)) == [False] * 3
    file.write_text(harmful)
    with pytest.raises(ValueError, match=f"{name} has changed"):
        run("fit.py:score")


def test_comments_in_a_shell_script_are_no_change(run, script):
    run([script("echo 1")], trials=1)
    assert outdated(run([script("# Why\n\necho 1  # so")])) == [False, False]


LATE_WRITERS = [
    'cd . && echo $1 >> "$PWD/table.csv"',
    "TABLE=./table.csv\necho $1 | tee -a ${TABLE}",
    "echo $1 > /dev/null; cp $PARBO_TRIAL table.csv",
    "sed -i s/^/$1/ table.csv",
]


@pytest.mark.parametrize("code", LATE_WRITERS)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_file_that_a_shell_writes_after_it_was_read(run, script, write, code, is_nested):
    write("project/table.csv", "old")
    command = [script(f"cat table.csv; echo\nif [ $1 != 0 ]; then\n{code}\nfi; echo 1")]
    if is_nested:
        child = f"subprocess.run(['sh', '-c', {code!r}, './x', sys.argv[1]], check=True)"
        write("project/fit.py", f"import subprocess, sys\nopen('table.csv')\n{child}\nprint(1)")
        command = [PYTHON, "fit.py"]
    for trials in (2, 3):
        study = run([*command, "{trial.id}"], top='goals = "min"\ncwd = "."', trials=trials)
        assert outdated(study) == [False] * trials
        assert study.trials[-1].value == 1


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("best.db", "sqlite3.connect(file).execute(f'create table t{n} (a)')"),
        ("best.log", "open(file, 'a').write(n)"),
    ],
)
def test_a_named_file_that_only_some_trials_write(run, write, name, code):
    write(f"project/{name}", "")
    start = "import sqlite3, sys\n_, file, n = sys.argv\nprint(1)"
    write("project/fit.py", f"{start}\nif n != '0': {code}")
    command = [PYTHON, "fit.py", f"{{sweep.folder}}/{name}", "{trial.id}"]
    for trials in (2, 3):
        assert outdated(run(command, trials=trials)) == [False] * trials


def test_binary_data_that_change_between_runs_are_a_change(run, script, write):
    data, command = write("project/data.npy", "\0 1"), [script("echo 1"), "{sweep.folder}/data.npy"]
    run(command, trials=1)
    data.write_text("\0 2")
    with pytest.raises(ValueError, match=r"data\.npy has changed"):
        run(command)


@pytest.mark.parametrize("writer", ["shell", "python", "objective"])
def test_a_module_that_trials_write_is_not_frozen(run, script, write, writer):
    write("project/made.py", "X = -1")
    write("project/fit.py", "import made\nprint(made.X)")
    driver = """
        import pathlib, subprocess, sys
        HERE = pathlib.Path(__file__).parent
        def score(params):
            (HERE / "made.py").write_text(f"X = {params['x']}")
            return float(subprocess.check_output([sys.executable, "-B", HERE / "fit.py"]))
        def unused():
            import made
        if __name__ == "__main__":
            print(score({"x": sys.argv[1]}))"""
    write("project/driver.py", driver)
    what = {
        "shell": [script(f'echo "X = $1" > made.py; {PYTHON} -B fit.py'), "{x}"],
        "python": [PYTHON, "driver.py", "{x}"],
        "objective": "driver.py:score",
    }[writer]
    top = 'goals = "min"' + ('\ncwd = "."' if writer == "shell" else "")
    for trials in (1, 2):
        study = run(what, top=top, trials=trials)
        assert [t.error or t.value for t in study.trials] == [t.params["x"] for t in study.trials]
    assert not study.history.notes


def test_settings_are_watched_beside_a_large_data_set_and_with_any_date(run, write, settings):
    for index in range(1100):
        write(f"project/texts/{index}.txt", "")
    os.utime(settings, (2**32, 2**32))
    reads = "[file.read_text() for file in Path('project/texts').iterdir()]"
    write("project/fit.py", f"from train import *\ndef all(params): {reads}; return score()")
    study = run("fit.py:all", callback=lambda _: settings.write_text("2"))
    assert outdated(study) == [True, False]


def test_an_edit_while_the_first_trial_starts_does_not_end_the_watch(run, write, settings):
    edit = f"if parbo.current_trial().id == 0: os.utime({str(settings)!r})"
    code = f"import os, parbo, train\ndef slow(params):\n {edit}\n return train.score()"
    write("project/fit.py", code)
    run("fit.py:slow")
    settings.write_text("2")
    with pytest.raises(ValueError, match=r"conf/net\.yaml has changed"):
        run("fit.py:slow")
