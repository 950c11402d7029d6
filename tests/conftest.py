import logging
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings

settings.register_profile("parbo", derandomize=True, deadline=None, database=None)
settings.load_profile("parbo")

# Under nohup, children would inherit the ignoring of a hang-up, which a test sends them.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda number, frame: None)


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture(autouse=True)
def undo_what_the_command_line_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger("parbo"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("parbo"), "propagate", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if str(getattr(sys.modules[name], "__file__", "")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(scope="module")
def joined_ray():
    """A Ray that the test started, with two pretend GPUs. parbo must join it and leave it."""
    from unittest import mock

    import ray

    from parbo.run.executors.ray import local

    init = local.init
    with (
        mock.patch.object(local, "init", lambda **options: init(num_gpus=2, **options)),
        local.private_ray({"cpu": 1}, workers=4),
    ):
        yield
        assert ray.is_initialized()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


@pytest.fixture
def start():
    """Starts Python in a session of its own, and kills it if the test leaves it running."""
    processes = []

    def start(*arguments, prefix=(), **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_AUTH")}
        process = subprocess.Popen(
            [*prefix, sys.executable, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=environment | variables,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def python(start):
    def python(*arguments, expect=0, **options):
        process = start(*arguments, **options)
        out, err = process.communicate(timeout=280)
        assert process.returncode == expect, err
        return out, err

    return python
