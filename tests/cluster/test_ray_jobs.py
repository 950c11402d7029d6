"""`parbo submit ray` from a host outside the cluster, and a RayJob's command on a real Ray."""

import base64
import json

import pytest
import yaml

import parbo
from parbo.submit.ray_jobs import api
from tests.cluster.support import Project, hide, on, run
from tests.support import wait_until

DASHBOARD = "http://node1:8265"

pytestmark = pytest.mark.usefixtures("head")


@pytest.fixture(scope="module")
def head(start_ray):
    start_ray("node1", "--num-cpus=2")


def test_a_job_is_submitted_stopped_and_resumed(tmp_path):
    table = f'[ray]\naddress = "{DASHBOARD}"\nstorage = "{tmp_path}/it\'s $stored"'
    top = 'trials = 6\nlearn_from = "old.csv"'
    project = Project.create(tmp_path / "laptop", top, table, held_from=2)
    (project.folder / "old.csv").write_text("x,value\n0.1,3\n0.3,1\n0.9,7\n")
    on_head = Project(tmp_path / "it's $stored", project.gate)
    hide(project.folder, "node1")

    said = run("parbo", "submit", "ray", project.file)
    wait_until(lambda: len(on_head.trials("done")) == 2, 240)
    on_head.await_running_on("node1", "node1")
    status = run("parbo", "status", project.study)
    assert "RUNNING" in status
    assert "2 done" in status
    assert "has ray job" in run("parbo", "submit", "ray", project.file, expect=2)

    assert "Stopped ray job" in run("parbo", "stop", project.study)
    assert project.status()["job"]["state"] == "STOPPED"
    assert on_head.status()["stop_reason"] == "terminated"

    project.release()
    said += run("parbo", "submit", "ray", project.file, "--follow", "--trials", 7)
    assert "trial 6: " in said
    on_head.assert_complete(7)
    assert len(parbo.load(on_head.study).history.earlier) == 1
    assert "7 done (budget 7)" in run("parbo", "status", project.study)
    assert "must-stay-secret" not in said + (project.study / "job.json").read_text()


@pytest.mark.parametrize(
    ("address", "token", "cause"),
    [
        (DASHBOARD, "another", "refuses the token"),
        (DASHBOARD, "", "needs its token"),
        ("node1:6379", "another", "no Ray Jobs API answers"),
    ],
)
def test_a_wrong_token_or_port_is_refused(tmp_path, monkeypatch, address, token, cause):
    monkeypatch.delenv("RAY_AUTH_TOKEN_PATH")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_TOKEN", token)
    project = Project.create(tmp_path / "a", "trials = 1")
    assert cause in run("parbo", "submit", "ray", project.file, "--address", address, expect=2)
    assert not project.study.exists()


def test_a_trial_that_a_cluster_of_fixed_size_cannot_hold_is_refused(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 1\nresources = { cpu = 3 }")
    wait_until(lambda: api.fixed_nodes(DASHBOARD))  # a new head takes seconds to report
    said = run("parbo", "submit", "ray", project.file, "--address", DASHBOARD, expect=2)
    assert "(the most is cpu = 2)" in said


def test_the_dashboards_port_is_no_address_for_a_run(tmp_path):
    project = Project.create(tmp_path / "a", "trials = 1")
    command = on("node1", "parbo", "run", project.file, "--address", "node1:8265")
    assert "another kind of server" in run(*command, expect=2)


def test_a_ray_jobs_command_runs_the_code_in_its_config_map(tmp_path):
    """With the pod's mounts made by hand, and the command put together as KubeRay does."""
    table = '[kuberay]\nimage = "parbo"\nvolume = "studies"'
    project = Project.create(tmp_path / "laptop", "trials = 2", table)
    text = run("parbo", "submit", "kuberay", project.file, "--dry-run", "--path", "it's $(here)")
    config_map, ray_job = yaml.safe_load_all(text)
    (tmp_path / "code.zip").write_bytes(base64.b64decode(config_map["binaryData"]["code.zip"]))
    hide(project.folder, "node1")
    mounts = "mount -t tmpfs pod /mnt && mkdir /mnt/parbo /mnt/code && cp code.zip /mnt/code"
    run(*on("node1", "sh", "-c", mounts))

    runtime_env = json.dumps(json.dumps(yaml.safe_load(ray_job["spec"]["runtimeEnvYAML"])))
    entrypoint = ray_job["spec"]["entrypoint"].replace("$$", "$")
    script = (
        f"ray job submit --address {DASHBOARD} --runtime-env-json {runtime_env} -- {entrypoint}"
    )
    assert "2 done (budget 2)" in run("bash", "-c", script)
    study = f"/mnt/parbo{tmp_path}/it's $(here)"
    assert "2 done" in run(*on("node1", "parbo", "status", study))
