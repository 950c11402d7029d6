import logging
import os
import sys
import textwrap
import time

import pytest
from click.testing import CliRunner

from parbo.cli import main


@pytest.fixture
def sweep(write):
    def sweep(table="", top="", folder="."):
        write(f"{folder}/train.py", "def score(params):\n    return params['x']\n")
        objective = 'objective = "train.py:score"'
        if "nodes" in top:  # only a command can run on several
            objective = 'command = ["python3", "train.py"]'
        head = f'{objective}\ngoals = "min"\ntrials = 4\npath = "runs/a"\n'
        space = "[space]\nx = { float = [0, 1] }\n"
        return write(f"{folder}/sweep.toml", f"{head}{top}\n{space}{textwrap.dedent(table)}\n")

    return sweep


@pytest.fixture
def cli(monkeypatch):
    """Standard output; or, when a failure is expected, parbo's lines on standard error."""
    logger = logging.getLogger("parbo")
    for name in ("handlers", "propagate"):  # the command line sets these, so have them restored
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def cli(*arguments, expect=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == expect, result.output
        if not expect:
            return result.stdout
        assert all(line.startswith("parbo: ") for line in result.stderr.splitlines())
        return result.stderr

    return cli


@pytest.fixture
def clock(monkeypatch):
    """Makes `time.sleep` return at once, and move `time.monotonic` on."""
    now = [0.0]
    real_sleep = time.sleep

    def sleep(seconds):
        if seconds < 0.1:  # `subprocess` waits for a real process
            real_sleep(seconds)
        else:
            now[0] += seconds

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", sleep)


@pytest.fixture
def program(write, tmp_path, monkeypatch):
    """Puts a Python script on the PATH, in place of a scheduler's program."""
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def program(name, code):
        header = f"#!{sys.executable} -S\nimport json, os, pathlib, sys\n"
        write(f"bin/{name}", header + textwrap.dedent(code)).chmod(0o755)

    return program
