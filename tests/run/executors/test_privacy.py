"""A local run keeps to this machine, and leaves the objective's surroundings alone."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import uv

SCRIPT = """
import json, os, stat, subprocess, sys, parbo, ray, threadpoolctl

def objective(params):
    token_file = os.environ["RAY_AUTH_TOKEN_PATH"]
    token, folder = open(token_file).read(), os.path.dirname(token_file)
    address = ray.get_runtime_context().gcs_address
    stranger = subprocess.run(
        [sys.executable, "-c", f"import ray; ray.init({address!r})"],
        env=os.environ | {"RAY_AUTH_TOKEN": "wrong"}, capture_output=True, text=True,
    )
    return {
        "value": len(open("ignored.txt").read()),
        "surroundings": [os.getcwd(), sys.prefix, dict(os.environ)],
        "token": token[::-1],
        "folder": folder,
        "modes": [stat.S_IMODE(os.stat(path).st_mode) for path in (token_file, folder)],
        "holders": subprocess.getoutput(f"grep -rlFf {token_file} {folder}").split(),
        "stranger": stranger.stderr,
    }

before = dict(os.environ)
study = parbo.minimize(objective, {"x": parbo.Float(0, 1)}, trials=1, path="s", sampler="random")
print(json.dumps([study.best.metrics, before, dict(os.environ)]))
"""
LOOPBACK = re.compile(r"(::ffff:)?127\.\d+\.\d+\.\d+|::1")


def only_tries_a_port(trace, index):
    """Ray 2.52 finds free ports by binding to every interface, but never listens on that socket."""
    if not (bound := re.match(r'(\d+) +bind\((\d+),.*"0\.0\.0\.0"', trace[index])):
        return False
    same_socket = re.compile(rf"{bound[1]} +(\w+)\({bound[2]},")
    later = (call[1] for line in trace[index + 1 :] if (call := same_socket.match(line)))
    return next(later, None) != "listen"


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.extended
@pytest.mark.parametrize("launcher", ["python", "uv run"])
def test_a_local_run_is_private(launcher, write, python, tmp_path):
    write("pyproject.toml", '[project]\nname = "mine"\nversion = "1"\n')
    write(".gitignore", "ignored.txt")
    write("ignored.txt", "data")
    (tmp_path / "home").mkdir()
    calls = "trace=bind,listen,connect,sendto,sendmsg,sendmmsg,execve"
    prefix = ["strace", "-f", "--seccomp-bpf", "-s", "5000", "-e", calls, "-o", "trace"]
    if launcher == "uv run":
        prefix += [uv.find_uv_bin(), "run", "--no-sync", "--offline", "--no-cache"]
    variables = {"HOME": str(tmp_path / "home"), "UV_PROJECT_ENVIRONMENT": sys.prefix}
    out, err = python(write("run.py", SCRIPT), prefix=prefix, **variables)
    metrics, before, after = json.loads(out)

    trace = Path("trace").read_text(errors="replace").splitlines()
    addressed = [
        line
        for index, line in enumerate(trace)
        if "sa_family=AF_INET" in line and not only_tries_a_port(trace, index)
    ]
    assert {"bind", "connect"} <= {re.search(r"(\w+)\(", line)[1] for line in addressed}
    hosts = {line: re.search(r'(inet_addr\(|AF_INET6, )"([^"]+)"', line)[2] for line in addressed}
    assert [line for line, host in hosts.items() if not LOOPBACK.fullmatch(host)] == []

    token = metrics["token"][::-1]
    assert "AuthenticationError" in metrics["stranger"]
    assert metrics["modes"] == [0o600, 0o700]
    assert metrics["holders"] == [f"{metrics['folder']}/token"]
    assert token not in "".join(line for line in trace if "execve(" in line) + out + err
    assert not Path(metrics["folder"]).exists()
    assert not list(Path("home").rglob("*token*"))

    directory, environment, seen = metrics["surroundings"]
    assert (directory, os.path.realpath(environment)) == (
        str(tmp_path),
        os.path.realpath(sys.prefix),
    )
    assert before == after
    # One folder is put first, so that the trial's children import the code as it was.
    assert seen["PYTHONPATH"].endswith(before.pop("PYTHONPATH", ""))
    assert {name: seen.get(name) for name in before} == before
