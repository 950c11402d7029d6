import os
import signal
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import parbo
from parbo import Choice, Float, Int
from parbo.run.executors.ray import local
from tests.support import PLANE, QUIET, bowl, states


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.setattr(local, "init", lambda **options: pytest.fail("Ray was started"))


@pytest.mark.slow
def test_with_no_workers_and_a_seed_a_run_repeats_exactly(write, python):
    script = write(
        "run.py",
        """
        import random, parbo
        def noisy(params):
            noise = random.Random(parbo.current_trial().seed).random()
            return params["x"] ** 2 + len(params["c"]) + noise / (params["x"] < 0.7)
        space = {"x": parbo.Float(-1, 1), "c": parbo.Choice(["a", "bb", "ccc"])}
        study = parbo.minimize(noisy, space, trials=15, workers=0, seed=7)
        print([(trial.params, trial.value) for trial in study.trials])
        """,
    )
    assert python(script, PYTHONHASHSEED="1")[0] == python(script, PYTHONHASHSEED="2")[0]


def test_each_run_without_a_path_gets_a_new_folder_and_says_so(capsys):
    first, second = (parbo.maximize(bowl, PLANE, trials=2, **QUIET) for _ in range(2))
    assert sorted(Path("parbo-runs").absolute().iterdir()) == sorted([first.path, second.path])
    assert str(first.path) in capsys.readouterr().err
    assert parbo.load(first.path).best.value == max(trial.value for trial in first.trials)


@pytest.mark.parametrize(("space", "size"), [({"a": Int(1, 4), "b": Int(1, 4)}, 16), ({"a": 1}, 1)])
def test_a_small_space_is_tried_once_and_the_stop_says_why(space, size):
    study = parbo.minimize(lambda params: params["a"], space, trials=50, **QUIET)
    assert (len(study.trials), study.stop_reason) == (size, "exhausted")


def test_a_callback_sees_each_trial_once_it_is_saved_and_may_end_the_run():
    def callback(trial):
        assert parbo.load("s").trials[-1] == trial
        if trial.id == 2:
            raise LookupError("enough")

    with pytest.raises(LookupError, match="enough"):
        parbo.minimize(bowl, PLANE, trials=9, path="s", callback=callback, **QUIET)
    assert states(parbo.minimize(bowl, PLANE, trials=4, path="s", **QUIET)) == ["done"] * 4


def test_a_typo_gives_one_early_error_with_its_traceback():
    with pytest.raises(parbo.RunFailed, match=r"(?s)Traceback.*test_api.py.*KeyError: 'z'") as info:
        parbo.minimize(lambda params: params["z"], PLANE, trials=1000, **QUIET)
    assert len(info.value.study.trials) == 5


@pytest.mark.parametrize("objective", [bowl, lambda params: {"loss": bowl(params), "memroy": 1}])
def test_a_result_without_a_required_metric_ends_the_run_as_early(objective):
    options = {"goals": {"loss": "min"}, "constraints": {"memory": (None, 8)}, "trials": 99}
    with pytest.raises(parbo.RunFailed, match="all 5 trials"):
        parbo.optimize(objective, PLANE, **options, **QUIET)


def test_a_resume_that_fails_for_a_cause_outside_the_code_costs_no_budget():
    def objective(params):
        return len(Path("data").read_text()) / (parbo.current_trial().id != 1)

    def run(trials):
        return parbo.minimize(objective, PLANE, trials=trials, path="s", sampler="random", **QUIET)

    Path("data").touch()
    before = run(3).trials
    Path("data").unlink()
    with pytest.raises(parbo.RunFailed, match="FileNotFoundError"):
        run(20)
    Path("data").touch()
    assert states(after := run(20))[3:] == ["done"] * 17
    assert after.trials[:3] == before


def test_it_runs_off_the_main_thread():
    options = {"trials": 3, "path": "s"} | QUIET
    thread = threading.Thread(target=parbo.minimize, args=(bowl, PLANE), kwargs=options)
    thread.start()
    thread.join()
    assert states(parbo.load("s")) == ["done"] * 3


@pytest.mark.parametrize(
    "limit", [{"trials": 2}, {"target": 9}, {"patience": 1}, {"time_limit": 0.1}]
)
def test_a_finished_study_stays_finished_and_needs_no_ray(limit):
    def objective(params):
        time.sleep(0.02)
        return 1

    before = parbo.minimize(objective, PLANE, path="s", **limit, **QUIET)
    after = parbo.minimize(objective, PLANE, path="s", **limit)
    assert (after.trials, after.stop_reason) == (before.trials, *limit)


def holds_a_lock():
    lock = threading.Lock()
    return lambda params: lock.locked()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_trials": 5}, "unknown option 'n_trials'; did you mean 'trials'"),
        ({"trials": None}, "nothing would end this run"),
        ({"trials": 0}, "trials must be at least 1"),
        ({"trials": "5"}, "without quotes"),
        ({"trials": 10**7}, "at most 1,000,000"),
        ({"workers": -1}, "workers must be at least 0"),
        ({"workers": 10**6}, "at most 10,000"),
        ({"time_limit": "2h"}, "time_limit .seconds. must be a number"),
        ({"target": float("nan")}, "finite"),
        ({"trial_timeout": 5, "workers": 0}, "trial_timeout needs Ray"),
        ({"resources": {"GPU": 1}}, "did you mean 'gpu'"),
        ({"resources": {"cpu": 1.5}}, "must be whole"),
        ({"resources": 4}, "write {'cpu': 2}"),
        ({"synchronous": "no"}, "true or false"),
        ({"enqueue": {"x": 0, "y": 0}}, r"put it in \[ \]"),
        ({"enqueue": [{"x": 0, "y": 5}]}, "enqueue: parameter 'y'"),
        ({"valid": lambda params: params["z"]}, "valid raised KeyError"),
        ({"valid": lambda params: False, "space": {"n": Int(1, 9)}}, "valid accepts no point"),
        ({"goals": "max"}, "minimize has its own goal"),
        ({"objective": PLANE}, "pass the function itself first"),
        ({"objective": lambda x, y: x}, r"write def objective\(params\)"),
        ({"objective": holds_a_lock()}, "cannot be sent.*_thread.lock.*workers=0"),
    ],
)
def test_a_mistake_gets_one_line_before_anything_is_started(change, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        parbo.minimize(**{"objective": bowl, "space": PLANE, "trials": 5} | change)
    assert "\n" not in str(caught.value)
    assert os.listdir() == []


@pytest.mark.parametrize("name", ["cpu", "memory_gb", "licence"])
def test_resources_that_this_machine_lacks_are_an_error_at_once(name):
    with pytest.raises(ValueError, match=f"asks for {name} = 100000 and this machine has"):
        parbo.minimize(bowl, PLANE, trials=5, resources={name: 100_000})


@pytest.mark.parametrize("limit", ["affinity", "slurm"])
def test_a_local_ray_is_sized_to_the_allocation(limit, monkeypatch):
    def init(**options):
        raise InterruptedError(options["num_cpus"], options["_memory"])

    monkeypatch.setattr(local, "init", init)
    monkeypatch.setattr(local.private, "machine_cpus", lambda: 128)
    cores = {0} if limit == "affinity" else range(128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: cores)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1" if limit == "slurm" else "128")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1024")
    with pytest.raises(InterruptedError) as caught:
        parbo.minimize(bowl, PLANE, trials=5)
    assert caught.value.args == (1, 2**30)


def test_a_trial_cannot_change_the_params_of_the_next():
    def objective(params):
        params["layers"].append(params.pop("x"))
        return len(params["layers"])

    space = {"x": Float(0, 1), "layers": [8], "c": Choice([np.mean, np.median])}
    assert {
        trial.value for trial in parbo.minimize(objective, space, trials=4, **QUIET).trials
    } == {2}


def test_a_trial_that_meets_a_full_disk_stops_the_run_and_has_not_failed(monkeypatch):
    def objective(params):
        return parbo.current_trial().id < 2 or Path("/dev/full").write_text("checkpoint")

    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(OSError, match="No space left on the disk"):
        parbo.minimize(objective, PLANE, trials=9, path="s", **QUIET)
    assert states(parbo.load("s")) == ["done", "done", "waiting"]


def test_a_signal_that_breaks_the_start_of_ray_is_an_interrupt(monkeypatch):
    def init(**options):
        signal.raise_signal(signal.SIGTERM)
        raise RuntimeError("its processes died")

    monkeypatch.setattr(local, "init", init)
    with pytest.raises(SystemExit, match="143"):
        parbo.minimize(bowl, PLANE, trials=5)
