"""`address=` on a head and two workers that cannot see the project's folder."""

import sys

import pytest

from tests.cluster.conftest import HEAD
from tests.cluster.support import Project, hide, on, run
from tests.support import wait_until

pytestmark = pytest.mark.usefixtures("head")


@pytest.fixture(scope="module")
def head(start_ray):
    start_ray("node1", "--num-cpus=0", "--include-dashboard=false")


def refusal(tmp_path, *options, host="node1", prefix=("parbo",)):
    project = Project.create(tmp_path / "a", "trials = 1")
    last = run(*on(host, *prefix, "run", project.file, *options), expect=2).splitlines()[-1]
    assert last.startswith("parbo: ")
    return last


@pytest.mark.parametrize(
    ("address", "cause"),
    [("node1:6380", "Connection refused"), ("http://node1:8265", "run `parbo submit ray`")],
)
def test_a_wrong_address_is_refused(tmp_path, address, cause):
    assert cause in refusal(tmp_path, "--address", address)


def test_a_host_outside_the_cluster_is_told_how_to_join(tmp_path):
    assert "this host is no node" in refusal(tmp_path, "--address", HEAD, host="node3")


@pytest.mark.parametrize("variable", ["HOME=/nowhere", "RAY_AUTH_TOKEN=another"])
def test_a_missing_or_wrong_token_is_refused(tmp_path, variable):
    prefix = ["env", "-u", "RAY_AUTH_TOKEN_PATH", variable, f"RAY_ADDRESS={HEAD}", "parbo"]
    assert "set RAY_AUTH_TOKEN_PATH" in refusal(tmp_path, prefix=prefix)


def test_another_version_of_ray_is_refused(tmp_path):
    code = "import ray, parbo.cli; ray.__version__ = '2.0.0'; parbo.cli.main()"
    message = refusal(tmp_path, "--address", "auto", prefix=[sys.executable, "-c", code])
    assert "this process Ray 2.0.0 and Python" in message


def test_workers_follow_the_nodes_and_a_killed_nodes_trials_move(tmp_path, start_ray, drive):
    project = Project.create(tmp_path / "a", "trials = 9", held_from=2)
    hide(project.folder, "node2", "node3")
    driver = drive(project)
    wait_until(lambda: "the most on a node is cpu = 0" in (tmp_path / "log").read_text())
    demand = on("node1", "ray", "status", "--address", HEAD)
    wait_until(lambda: "{'CPU': 1.0}: 9+ pending" in run(*demand))

    start_ray("node2", "--num-cpus=1")
    wait_until(lambda: len(project.trials("done")) == 2)
    project.await_running_on("node2")
    start_ray("node3", "--num-cpus=2")
    project.await_running_on("node2", "node3", "node3")

    code = "import parbo; parbo.__version__ = '0.0'; import parbo.cli; parbo.cli.main()"
    other = refusal(tmp_path / "b", "--address", HEAD, prefix=[sys.executable, "-c", code])
    assert "and this process parbo 0.0; install the same version" in other

    run("testbed", "crash", "node3")
    project.release()
    assert driver.wait() == 0
    project.assert_complete(9)
    assert {trial.node for trial in project.trials("done")} == {"node2"}
    assert "trial 8 on node2" in (project.study / "trials/8/output.log").read_text()
    assert run(*on("node2", "ls", "-A", project.folder)) == ""


def test_a_cut_off_nodes_trial_moves_when_ray_marks_it_dead(tmp_path, start_ray, drive):
    project = Project.create(tmp_path / "a", "trials = 3", held_from=0)
    for host in ("node2", "node3"):
        start_ray(host, "--num-cpus=1")
    driver = drive(project)
    project.await_running_on("node2", "node3")
    run("testbed", "unplug", "node3")
    project.release()
    assert driver.wait(timeout=200) == 0  # Ray by itself would hold the trial for six minutes
    project.assert_complete(3)
    assert {trial.node for trial in project.trials("done")} == {"node2"}
