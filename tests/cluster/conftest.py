import shutil
import subprocess

import pytest

from tests.cluster import slurm
from tests.cluster.support import on, run
from tests.support import wait_until

HEAD = "node1:6379"


@pytest.fixture(scope="session", autouse=True)
def in_test_bed():
    if shutil.which("testbed") is None:
        pytest.exit("these tests need the test bed's hosts; run `make test-cluster`")


@pytest.fixture
def leaves_nothing_behind():
    """For a test of Slurm: afterwards its nodes have no process or file of a job."""
    yield
    if left := slurm.queue():
        run("scancel", *left)
    wait_until(lambda: not run("squeue", "--noheader"))
    for node in slurm.NODES:
        programs = set(run(*on(node, "ps", "-e", "-o", "comm=")).split())
        assert programs <= {"bash", "sleep", "slurmd", "slurmstepd", "ps"}
        assert run(*on(node, "ls", "-A", "/run/scratch")) == ""


@pytest.fixture(scope="module")
def start_ray(tmp_path_factory):
    """Starts Ray nodes as a site would, with one token. The head is node1."""
    token = tmp_path_factory.mktemp("ray") / "token"
    token.write_text("a-token-that-must-stay-secret")
    hosts = set()

    def start_ray(host, *options):
        hosts.add(host)
        role = ["--head", "--dashboard-host=0.0.0.0"] if host == "node1" else [f"--address={HEAD}"]
        command = on(host, "ray", "start", *role, "--object-store-memory=100000000", *options)
        with token.with_name(f"{host}.log").open("w") as log:
            subprocess.run(command, stdout=log, stderr=log, cwd="/", check=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN_PATH", str(token))
        yield start_ray
    for host in hosts:
        run("testbed", "crash", host, cwd="/")


@pytest.fixture
def drive(tmp_path):
    """Runs a project on the head. Afterwards the other nodes are gone."""

    def drive(project):
        with (tmp_path / "log").open("w") as log:
            command = on("node1", "parbo", "run", project.file, "--address", HEAD)
            return subprocess.Popen(command, stdout=log, stderr=log)

    yield drive
    print((tmp_path / "log").read_text())
    for host in ("node2", "node3"):
        run("testbed", "crash", host)
        run("testbed", "plug", host)
