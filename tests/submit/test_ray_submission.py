"""What `parbo submit ray` would send. tests/cluster has the real cluster."""

import json
import shlex
import zipfile

import pytest
from ray._private.runtime_env import packaging

import parbo

ADDRESS = 'address = "http://head:8265/"'

pytestmark = pytest.mark.slow  # they import Ray


@pytest.fixture(autouse=True)
def no_cluster_named(monkeypatch):
    monkeypatch.delenv("RAY_API_SERVER_ADDRESS", raising=False)


def test_the_code_is_shipped_and_the_study_is_outside_the_copy(cli, sweep, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "hush")
    file = sweep(f"[ray]\n{ADDRESS}\nruntime_env = {{ pip = ['six'] }}", folder="it's $a")
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(file.parent / "my token"))
    text = cli("submit", "ray", file, "--dry-run")
    job = json.loads(text)
    assert job["address"] == "http://head:8265"
    assert shlex.split(job["entrypoint"])[-3:] == [
        "sweep.toml",
        f"--path={file.parent}/runs/a",
        "--address=auto",
    ]
    assert job["runtime_env"]["working_dir"] == str(file.parent)
    assert job["runtime_env"]["pip"] == ["six"]
    assert {"/runs/a", r"/my\ token"} <= set(job["runtime_env"]["excludes"])
    assert job["runtime_env"]["env_vars"]["PARBO_JOB"] not in cli(
        "submit", "ray", file, "--dry-run"
    )
    assert "hush" not in text


def test_storage_moves_the_study_and_the_environment_names_the_cluster(cli, sweep, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "https://ray.example.com")
    job = json.loads(cli("submit", "ray", sweep('[ray]\nstorage = "~/s"'), "--dry-run"))
    assert (job["address"], job["study"]) == ("https://ray.example.com", "~/s/runs/a")


@pytest.mark.parametrize("option", ["warm_start", "learn_from"])
def test_earlier_results_are_sent_or_else_the_job_is_refused(cli, sweep, write, tmp_path, option):
    for name in ("old", "other"):
        with parbo.Study({"x": parbo.Float(0, 1)}, path=f"parbo-runs/{name}") as study:
            for value in range(3):
                study.tell(study.ask(), value)
    write("parbo-runs/old/trials/0/checkpoint", "")
    file = sweep(f"[ray]\n{ADDRESS}", top=f'{option} = "parbo-runs/old"')
    excludes = json.loads(cli("submit", "ray", file, "--dry-run"))["runtime_env"]["excludes"]
    packaging.create_package(str(tmp_path), tmp_path / "a.zip", True, excludes=excludes)
    sent = [name for name in zipfile.ZipFile("a.zip").namelist() if "parbo-runs" in name]
    assert sent == ["parbo-runs/old/journal.jsonl"]
    write(".gitignore", "parbo-runs/")
    assert "old/journal.jsonl, which .gitignore" in cli("submit", "ray", file, expect=2)


def test_code_above_the_sweep_file_needs_working_dir(cli, sweep):
    sweep()
    file = sweep(f"[ray]\n{ADDRESS}", folder="configs")
    file.write_text(file.read_text().replace("train.py", "../train.py"))
    assert "set working_dir" in cli("submit", "ray", file, "--dry-run", expect=2)
    file.write_text(file.read_text() + 'working_dir = ".."')
    assert " run configs/sweep.toml " in cli("submit", "ray", file, "--dry-run")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "no cluster is named"),
        ('adress = "head"', "did you mean 'address'"),
        ('address = "ray://head:10001"', "is not a dashboard's"),
        ('address = "http://me:hush@head"', "must hold no password"),
        (f'{ADDRESS}\nstorage = "results"', "Ray's temporary folder"),
        (f'{ADDRESS}\nstorage = "/tmp/x/../ray/results"', "Ray's temporary folder"),
        (f'{ADDRESS}\nenv_vars = {{ RAY_AUTH_TOKEN = "hush" }}', "would show RAY_AUTH_TOKEN"),
        (f"{ADDRESS}\nenv_vars = {{ N = 1 }}", "env_vars"),
        (f"{ADDRESS}\nruntime_env = {{ working_dir = '.' }}", "move it up"),
    ],
)
def test_mistakes_are_refused(cli, sweep, table, words):
    message = cli("submit", "ray", sweep(f"[ray]\n{table}"), "--dry-run", expect=2)
    assert "sweep.toml: [ray]: " in message
    assert words in message
    assert "hush" not in message
