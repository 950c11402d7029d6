"""A driver in a process of its own, with its private Ray, is stopped in each way and resumed."""

import bdb
import os
import random
import re
import signal
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil
import pytest

import parbo
from tests.support import PLANE, QUIET, bowl, states, wait_until

pytestmark = pytest.mark.slow

TRAIN = """
import ctypes, multiprocessing, os, subprocess, time, parbo

def score(params):
    trial = parbo.current_trial()
    parbo.report(1, params["x"])
    if trial.id >= 3 and not os.path.exists("resumed"):
        subprocess.Popen(["sleep", "1000"], start_new_session=True)
        multiprocessing.get_context("fork").Process(target=time.sleep, args=[1000]).start()
        (trial.folder / "checkpoint").touch()
        while trial.id % 2:
            parbo.report(2, params["x"])
            time.sleep(0.05)
        ctypes.PyDLL(None).sleep(1000)
    return {"value": params["x"], "found": (trial.folder / "checkpoint").exists()}
"""
SWEEP = """
objective = "train.py:score"
goals = "min"
trials = 9
path = "s"
sampler = "random"
[space]
x = { float = [0, 1] }
"""
RUN = ("-m", "parbo", "run", "sweep.toml", "--workers")


def processes_in(folder, but="\0"):
    """All that a run starts inherits its working directory."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder) and but not in " ".join(process.cmdline()).lower():
                found.append(process)
    return [process for process in found if process.pid != os.getpid()]


@pytest.fixture
def busy_run(write, start, tmp_path):
    """Three trials are done, and three more will never end."""
    write("train.py", TRAIN)
    write("sweep.toml", SWEEP)
    driver = start(*RUN, 3)
    wait_until(lambda: len(list(Path().glob("s/trials/*/checkpoint"))) == 3)
    yield driver
    for process in processes_in(tmp_path):
        with suppress(psutil.Error):
            process.kill()


def resume(python):
    before = parbo.load("s").trials
    Path("resumed").touch()
    python(*RUN, 0)
    after = parbo.load("s").trials
    assert after[:3] == before[:3]
    assert [trial.params for trial in after[:6]] == [trial.params for trial in before]
    assert [trial.metrics["found"] for trial in after] == [False] * 3 + [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGHUP)],
    ids=["Ctrl-C", "SIGTERM", "a hang-up that kills Ray too"],
)
def test_a_signal_saves_all_and_leaves_no_process(busy_run, python, tmp_path, send, number):
    send(busy_run.pid, number)
    _, err = busy_run.communicate(timeout=40)
    assert busy_run.returncode == 128 + number, err
    assert f"To resume, run it again with the path {tmp_path / 's'}" in err
    assert "Traceback" not in err
    wait_until(lambda: not processes_in(tmp_path), 10)
    assert states(parbo.load("s")) == ["done"] * 3 + ["waiting"] * 3
    resume(python)


def test_a_signal_ends_a_driver_whose_head_is_dead(busy_run, python, tmp_path):
    (head,) = [process for process in processes_in(tmp_path) if process.name() == "gcs_server"]
    head.kill()
    time.sleep(2)  # until a question to it is under way
    busy_run.terminate()
    _, err = busy_run.communicate(timeout=40)
    assert busy_run.returncode == 128 + signal.SIGTERM, err
    wait_until(lambda: not processes_in(tmp_path), 10)
    resume(python)


def test_a_second_driver_is_refused_and_parbo_stop_ends_the_first(busy_run, python, tmp_path):
    _, err = python(*RUN, 1, expect=2)
    assert f"process {busy_run.pid} on " in err
    assert "To resume" in python("-m", "parbo", "stop", "s")[0]
    assert busy_run.wait(40) == 0
    wait_until(lambda: not processes_in(tmp_path), 10)
    assert parbo.load("s").stop_reason == "stopped"
    resume(python)


def test_sigkill_ends_the_trials_too_and_they_run_again(busy_run, python, tmp_path):
    busy_run.kill()
    busy_run.wait()
    # Ray's two agents take a minute to notice.
    wait_until(lambda: not processes_in(tmp_path, but="agent"), 30)
    assert states(parbo.load("s")) == ["done"] * 3 + ["running"] * 3
    resume(python)


def test_after_sigkill_at_any_instant_every_result_that_was_shown_is_there(write, start):
    script = write(
        "run.py",
        """
        import parbo
        parbo.minimize(lambda params: params["x"], {"x": parbo.Float(0, 1)}, trials=600,
                       workers=0, sampler="random", path="s")
        """,
    )
    rng, shown = random.Random(0), []
    for last in [False] * 8 + [True]:
        driver = start(script)
        text = driver.stderr.readline()
        if not last:
            time.sleep(rng.uniform(0, 0.05))
            driver.kill()
        shown += re.findall(r"trial (\d+): (\S+) ", text + driver.stderr.read())
        driver.wait()
    study = parbo.load("s")
    assert states(study) == ["done"] * 600
    assert len(dict(shown)) == len(shown) > 500
    assert set(shown) <= {(str(trial.id), f"{trial.value:.6g}") for trial in study.trials}


@pytest.mark.parametrize("catches", [False, True])
def test_in_python_ctrl_c_returns_the_results_and_keeps_no_half_result(catches, capsys):
    def objective(params):
        if parbo.current_trial().id == 3:
            with suppress(KeyboardInterrupt) if catches else nullcontext():
                signal.raise_signal(signal.SIGINT)
        return bowl(params)

    handler = signal.getsignal(signal.SIGINT)
    study = parbo.minimize(objective, PLANE, trials=9, **QUIET)
    assert (states(study), study.stop_reason) == (["done"] * 3 + ["waiting"], "interrupted")
    assert str(study.path) in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is handler


def test_leaving_a_debugger_ends_the_run():
    def objective(params):
        raise bdb.BdbQuit

    assert states(parbo.minimize(objective, PLANE, trials=9, **QUIET)) == ["waiting"]


def test_a_second_ctrl_c_breaks_into_a_callback_that_hangs(monkeypatch):
    def hang(trial):
        while True:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("parbo.run.interrupts._INSIST_SECONDS", 0.01)
    with pytest.raises(KeyboardInterrupt):
        parbo.minimize(bowl, PLANE, trials=9, path="s", callback=hang, **QUIET)
    assert states(parbo.load("s")) == ["done"]


def test_a_stop_request_breaks_into_a_trial_in_this_process():
    def objective(params):
        Path("s/stop").touch()
        time.sleep(200)

    study = parbo.minimize(objective, PLANE, trials=9, path="s", **QUIET)
    assert (states(study), study.stop_reason) == (["waiting"], "stopped")
