import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from click.testing import CliRunner

from parbo.cli import main

SWEEP = """
command = ["sh", "-c", "[ {trial.id} = 1 ] && echo '[bold]no licence' >&2 && exit 2; echo {x}"]
goals = "min"
trials = 4
path = "study"
[space]
x = { float = [0, 1] }
a_parameter_with_a_long_name = { choice = ["one value", "another value"] }
"""


def in_terminal(columns, *arguments):
    """The lines that a command shows in a terminal, without colours and cursor movements."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    variables = {k: v for k, v in os.environ.items() if k != "COLUMNS"} | {"TERM": "xterm"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([sys.executable, "-m", "parbo", *arguments], env=variables, **streams):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # the end of a terminal's output
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", shown.decode()).splitlines()


@pytest.mark.slow
def test_a_run_fits_a_narrow_terminal(write):
    write("sweep.toml", SWEEP)
    lines = in_terminal(44, "run", "sweep.toml", "--workers", "1")
    lines = lines[lines.index("trial 1 failed: exit code 2: [bold]no licence") + 1 :]
    assert any(re.fullmatch(r"4/4 ━+ took 0:0\d:\d\d", line.strip()) for line in lines)
    assert "Trials  3 done, 1 failed (budget 4)" in lines
    assert max(map(len, lines)) <= 44


def test_options_override_the_file_and_json_is_for_scripts(write):
    write("sweep.toml", SWEEP)
    options = ["--workers", "0", "--trials", "3", "--sampler", "random", "--quiet", "--json"]
    result = CliRunner().invoke(main, ["run", "sweep.toml", *options])
    data = json.loads(result.stdout)
    assert (data["budget"], data["trials"]["done"], data["stop_reason"]) == (3, 2, "trials")
    assert "trial 0" not in result.stderr
    status = CliRunner().invoke(main, ["status", "sweep.toml", "--json"])
    assert json.loads(status.stdout) | {"path": data["path"]} == data


@pytest.mark.parametrize("command", ["run", "status", "stop", "export", "dashboard", "ask", "tell"])
def test_help_has_examples(command):
    assert f"  parbo {command} " in CliRunner().invoke(main, [command, "--help"]).stdout
