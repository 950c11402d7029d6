"""Each fault once, on a real Ray."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import ray

import parbo
from tests.support import is_gone, states, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("joined_ray")]


def run(objective, cases, **options):
    """Tries each case once, in order. A case's trial has its index as its id."""
    return parbo.minimize(
        lambda params: objective(params["case"]),
        {"case": parbo.Choice(cases)},
        enqueue=[{"case": case} for case in cases],
        **{"workers": 2, "path": "s", "progress": False, "sampler": "random"} | options,
    )


def attempt():
    """Counts the runs of the current trial, in its folder."""
    with (parbo.current_trial().folder / "attempts").open("a") as file:
        file.write("x")
        return file.tell()


def attempts(study):
    return [len(Path(f"s/trials/{trial.id}/attempts").read_text()) for trial in study.trials]


def hang_in_c():
    ctypes.PyDLL(None).sleep(1000)  # holds the GIL


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)
        self.lock = threading.Lock()


def raise_unpicklable():
    raise Unpicklable("no ", "licence")


FAULTS = {
    "exception": (lambda: 1 / 0, "ZeroDivisionError"),
    "unpicklable": (raise_unpicklable, "Unpicklable: no licence"),
    "input": (lambda: input(), "EOFError"),  # noqa: PLW0108
    "nan": (lambda: float("nan"), "nan, not a finite number"),
    "text": (lambda: "0.5", "'0.5' (str)"),
    "nothing": (lambda: None, "None"),
    "sys.exit": (lambda: sys.exit(3), "SystemExit: 3"),
    "memory": (lambda: bytearray(2**60), "MemoryError"),
    "segfault": (lambda: ctypes.string_at(0), "Segmentation fault"),
    "abort": (os.abort, "Aborted"),
    "os._exit": (lambda: os._exit(0), "os._exit"),
    "killed": (lambda: os.kill(os.getpid(), signal.SIGKILL), "lack of memory"),
}


@pytest.mark.extended
def test_each_fault_fails_just_its_trial_with_its_cause():
    def objective(case):
        attempt()
        os.write(1, f"before {case}\n".encode())
        return 1.0 if case.startswith("fine") else FAULTS[case][0]()

    cases = [case for fault in FAULTS for case in (f"fine before {fault}", fault)]
    study = run(objective, cases)
    assert states(study) == ["done", "failed"] * len(FAULTS)
    assert attempts(study) == [1] * len(cases)
    for trial in study.trials[1::2]:
        cause, log = FAULTS[trial.params["case"]][1], Path(f"s/trials/{trial.id}/output.log")
        assert cause in trial.error
        assert log.read_text().startswith(f"before {trial.params['case']}\n")
        assert log.read_text().endswith(f"{trial.error}\n")


@pytest.mark.extended
def test_retries_are_for_failures_and_a_preempted_trial_needs_none():
    def objective(case):
        count = attempt()
        if case == "preempted" and count <= 2:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(100)
        if case == "crashes once" and count == 1:
            os._exit(1)
        return 1 / (case != "always fails")

    study = run(objective, ["preempted", "crashes once", "always fails"], retries=1)
    assert states(study) == ["done", "done", "failed"]
    assert attempts(study) == [3, 2, 2]


def start_children():
    """In each of the ways that could hide one."""
    forked = multiprocessing.get_context("fork").Process(target=time.sleep, args=(1000,))
    forked.start()
    hidden = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    children = [
        forked,
        subprocess.Popen(["sleep", "1000"]),
        subprocess.Popen(["sleep", "1000"], start_new_session=True, **hidden),
        subprocess.Popen(["sleep", "1000"], env={}, **hidden),
    ]
    orphan = subprocess.check_output("setsid sleep 1000 >/dev/null 2>&1 & echo $!", shell=True)
    return [int(orphan), *(child.pid for child in children)]


def test_a_timeout_ends_a_trial_and_its_children_and_no_other():
    def objective(case):
        if case == "hangs":
            Path("pids").write_text(" ".join(map(str, start_children())))
            hang_in_c()
        child = subprocess.Popen(["sleep", "1"])
        return child.wait()

    survivors = []

    def look(trial):
        if trial.id == 0:
            survivors.extend(p for p in Path("pids").read_text().split() if not is_gone(int(p)))

    study = run(objective, ["hangs", *range(7)], trial_timeout=4, callback=look)
    assert "timeout: killed after trial_timeout of 4 s" in study.trials[0].error
    assert "hang_in_c" in study.trials[0].error
    assert survivors == []
    assert [trial.value for trial in study.trials[1:]] == [0] * 7


@pytest.mark.extended
def test_a_timeout_also_ends_a_trial_that_is_suspended():
    def objective(case):
        if case == "suspends":
            os.kill(os.getpid(), signal.SIGSTOP)
            hang_in_c()
        return 1

    assert "timeout" in run(objective, ["suspends", "fine"], trial_timeout=2).trials[0].error


@pytest.mark.extended
def test_a_timeout_counts_from_the_real_start():
    @ray.remote(num_gpus=2, num_cpus=0)
    def occupy(started):
        started.touch()
        time.sleep(4)

    busy = occupy.remote(Path("occupied").absolute())
    wait_until(Path("occupied").exists)
    assert states(run(lambda case: 1, [0], resources={"gpu": 1}, trial_timeout=2)) == ["done"]
    ray.get(busy)


def test_a_trial_on_a_gpu_has_a_process_of_its_own():
    def objective(case):
        return {"value": 1, "pid": os.getpid(), "gpus": os.environ["CUDA_VISIBLE_DEVICES"]}

    trials = run(objective, [0, 1, 2], resources={"gpu": 1}).trials
    assert {trial.metrics["gpus"] for trial in trials} <= {"0", "1"}
    assert len({trial.metrics["pid"] for trial in trials}) == 3
    wait_until(lambda: all(is_gone(trial.metrics["pid"]) for trial in trials))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_trial_has_its_own_seed_folder_and_log_whatever_the_last_one_did(workers, tmp_path):
    def objective(case):
        trial, directory = parbo.current_trial(), os.getcwd()
        print(f"out {case}")
        print(f"err {case}", file=sys.stderr)
        os.chdir(trial.folder)
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        sys.stdout.close()
        return {"value": 1, "seed": trial.seed, "folder": trial.folder.name, "cwd": directory}

    trials = run(objective, [0, 1, 2], workers=workers).trials
    assert len({trial.metrics["seed"] for trial in trials}) == 3
    for trial in trials:
        assert (trial.metrics["folder"], trial.metrics["cwd"]) == (str(trial.id), str(tmp_path))
        log = Path(f"s/trials/{trial.id}/output.log")
        assert log.read_text() == f"out {trial.id}\nerr {trial.id}\n"


@pytest.mark.extended
def test_a_trial_that_dies_while_reporting_picks_up_its_checkpoint():
    def objective(case):
        checkpoint, count = parbo.current_trial().folder / "step", attempt()
        first = int(checkpoint.read_text()) + 1 if checkpoint.exists() else 1
        for step in range(first, 7):
            parbo.report(step, 1 / step)
            checkpoint.write_text(str(step))
            if step == 3 and count == 1:
                hang_in_c() if case == "hangs" else os._exit(1)
        return {"value": 1 / 6, "first": first}

    study = run(objective, ["hangs", "crashes"], retries=1, max_step=6, trial_timeout=3)
    assert [trial.metrics["first"] for trial in study.trials] == [4, 4]
    assert [step for step, _ in study.curve(0)] == [step for step, _ in study.curve(1)]
    assert [step for step, _ in study.curve(0)] == [1, 2, 3, 4, 5, 6]


@pytest.mark.extended
def test_waiting_for_a_slow_driver_is_no_timeout():
    def objective(case):
        if case == "reports":
            wait_until(Path("driver is busy").exists)
            parbo.report(1, 1)
        return 1

    def slow(trial):
        if trial.id == 0:
            Path("driver is busy").touch()
            time.sleep(6)

    study = run(objective, ["first", "reports"], trial_timeout=5, max_step=2, callback=slow)
    assert states(study) == ["done", "done"]


def test_trials_are_still_judged_after_the_mailbox_is_killed():
    def objective(case):
        for step in range(1, 11):
            parbo.report(step, float("nan") if step == 5 and case == "diverges" else 1)
            if step == 2 and case == "kills":
                ray.kill(ray.get_actor(ray.util.list_named_actors()[0]))
        return 1

    study = run(objective, ["kills", "diverges"], max_step=10, workers=1)
    assert len(study.curve(0)) == 10
    assert study.trials[1].error == "the value at step 5 is not finite"
    wait_until(lambda: not ray.util.list_named_actors())


@pytest.mark.parametrize("workers", [0, 1])
def test_ending_a_forked_child_ends_neither_the_trial_nor_the_run(workers):
    def report_and_wait(reported):
        parbo.report(1, 5)
        reported.set()
        time.sleep(100)

    def objective(case):
        context = multiprocessing.get_context("fork")
        child = context.Process(target=report_and_wait, args=[reported := context.Event()])
        child.start()
        assert reported.wait(20)
        child.terminate()
        child.join()
        return child.exitcode

    study = run(objective, [0, 1], workers=workers)
    assert [(trial.value, study.curve(trial)) for trial in study.trials] == [(-15, [(1, 5)])] * 2


def test_a_trial_that_handles_sigterm_and_returns_is_lost_all_the_same():
    def objective(case):
        if attempt() > 1:
            return 1
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.raise_signal(signal.SIGTERM)
        return 0

    assert run(objective, [0]).best.value == 1


def test_a_pruned_trials_children_end_with_it_and_the_next_gets_a_sound_worker():
    def objective(case):
        if case == "next":
            return {"value": 1, "pid": os.getpid(), "gone": is_gone(int(Path("child").read_text()))}
        Path("worker").write_text(str(os.getpid()))
        Path("child").write_text(str(subprocess.Popen(["sleep", "1000"]).pid))
        raise parbo.Pruned

    metrics = run(objective, ["pruned", "next"], workers=1).trials[1].metrics
    assert metrics["gone"]
    assert metrics["pid"] != int(Path("worker").read_text())
