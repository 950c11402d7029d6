"""The main job, on a Ray that the user started."""

import os
import random
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import ray

import parbo
from parbo import Choice, Float, Optimizer
from parbo.sweep import file as sweep
from tests.support import PLANE, bowl, states, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("joined_ray")]


def test_a_closure_is_optimized_and_the_users_ray_is_left_running():
    centre = 0.3
    study = parbo.minimize(lambda p: (p["x"] - centre) ** 2, {"x": Float(0, 1)}, trials=16, seed=0)
    assert study.best.params["x"] == pytest.approx(centre, abs=0.02)
    assert all(trial.node and trial.started <= trial.ended for trial in study.trials)
    assert ray.get(ray.remote(lambda: 5).remote()) == 5


def test_trials_really_run_side_by_side_and_a_batch_waits_for_all():
    def meet(params):
        folder = parbo.current_trial().folder
        wait_until(lambda: len(os.listdir(folder.parent)) >= int(folder.name) // 3 * 3 + 3)
        return bowl(params)

    trials = parbo.minimize(meet, PLANE, trials=6, workers=3, synchronous=True).trials
    assert max(t.ended for t in trials[:3]) <= min(t.started for t in trials[3:])


def test_each_trial_gets_its_resources():
    def objective(params):
        given = ray.get_runtime_context().get_assigned_resources()
        return {"value": 1, "given": given, "threads": os.environ["OMP_NUM_THREADS"]}

    needs = {"cpu": 2, "gpu": 0.5, "memory_gb": 0.25}
    metrics = parbo.minimize(objective, PLANE, trials=1, resources=needs).best.metrics
    assert metrics["given"] == {"CPU": 2, "GPU": 0.5, "memory": 2**28}
    assert metrics["threads"] == os.environ.get("OMP_NUM_THREADS", "2")


def test_a_resource_that_no_node_has_is_awaited_with_a_warning(caplog):
    study = parbo.minimize(bowl, PLANE, time_limit=1, resources={"gpu": 64})
    assert study.trials == []
    assert "gpu = 64" in caplog.text


def test_large_captured_data_travels_once_and_stays_writable(tmp_path):
    def arrive(array):
        with open(tmp_path / "arrivals", "a") as file:
            print(os.getpid(), file=file)
        return array

    class Data:
        def __reduce__(self):
            (tmp_path / "departure").touch(exist_ok=False)
            return arrive, (np.zeros(15_000_000),)  # more than Ray accepts in a function

    data = Data()

    def objective(params):
        data[0] += 1
        return {"value": data.nbytes, "pid": os.getpid()}

    study = parbo.minimize(objective, PLANE, trials=12, workers=2, sampler="random")
    assert {trial.value for trial in study.trials} == {120_000_000}
    pids = {str(trial.metrics["pid"]) for trial in study.trials}
    assert sorted(Path("arrivals").read_text().split()) == sorted(pids)


def test_choices_arrive_as_the_very_value_and_type_also_after_a_resume():
    values = [1, 1.0, True, None, "1", (1,), np.mean, dict]

    def objective(params):
        return {"value": 1, "got": repr(params["c"]).split(" at ")[0]}

    for trials in (3, 8):
        study = parbo.minimize(objective, {"c": Choice(values)}, trials=trials, path="s")
    expected = [objective({"c": value})["got"] for value in values]
    assert sorted(trial.metrics["got"] for trial in study.trials) == sorted(expected)


@pytest.mark.extended
def test_optimizer_takes_a_list_of_dicts_and_keeps_the_best_so_far():
    def score(params):
        return {"up": params["a"], "down": -params["a"]}[params["way"]] - params["b"] ** 2

    space = [
        {"name": "a", "domain": (0.1, 5), "type": "continuous", "num_grid": 5, "scale": "log"},
        {"name": "b", "domain": (-2, 2), "type": "continuous"},
        {"name": "way", "domain": ("up", "down"), "type": "categorical"},
        {"name": "unit", "domain": "m", "type": "fixed"},
    ]
    found = {}
    for sampler, options in [("bayes", {"r_min": 10}), ("random", {}), ("grid", {"num_grid": 3})]:
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        optimizer = Optimizer(score, space, sampler=sampler, maximize=True, **options)
        best_params, found[sampler] = optimizer.search(num_iter=35)
        params, scores = optimizer.results
        assert (params[-1], scores[-1]) == (best_params, score(best_params))
        assert scores == sorted(scores)
        assert len(scores) == (5 * 3 * 2 if sampler == "grid" else 35)
    assert found["grid"] == 5
    assert found["bayes"] > max(found["random"], 4.9)


def test_optimizer_minimizes_by_default_and_a_second_search_goes_on():
    optimizer = Optimizer(bowl, PLANE, "random", progress=False)
    first, second = optimizer.search(num_iter=3)[1], optimizer.search(num_iter=4)[1]
    assert len(optimizer.study.trials) == 7
    assert first >= second == min(trial.value for trial in optimizer.study.trials)
    with pytest.raises(ValueError, match="did you mean 'bayes'"):
        Optimizer(bowl, PLANE, sampler="bays")


MODEL = """
import parbo
def allowed(params): return params["x"] > 0.1
def score(params):
    assert ("degree" in params) == (params["kind"] == "poly")
    for step in range(1, 10):
        parbo.report(step, params["x"] + 1 / step)
    return {"loss": params["x"] + 1 / 9, "size": 1 - params["x"]}
"""
SWEEP = """
objective = "model.py:score"
valid = "model.py:allowed"
constraints = { size = { max = 0.8 } }
allow_repeats = true
trials = 24
workers = 2
seed = 0
%s
[space]
x = { float = [0, 1] }
kind = { choice = ["rbf", "poly"] }
degree = { int = [2, 5], when = { kind = ["poly"] } }
"""


@pytest.mark.parametrize(
    "goals", ['goals = { loss = "min" }\nmax_step = 9', '[goals]\nloss = "min"\nsize = "min"']
)
def test_a_sweep_file_with_every_kind_of_rule(goals, write):
    write("model.py", MODEL)
    study = sweep.read(write("sweep.toml", SWEEP % goals)).run()
    assert {"done"} <= set(states(study)) <= {"done", "pruned"}
    assert min(trial.params["x"] for trial in study.trials) > 0.1
    assert 0.2 <= study.front[0].params["x"] < 0.4
    assert (len(study.front) > 1) == ("max_step" not in goals)


def test_an_objective_can_pickle_the_classes_and_functions_of_its_own_file(write):
    write(
        "model.py",
        """
        import multiprocessing, pickle
        class Net:
            width = 3
        def square(x): return x * x
        def score(params):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply(square, [pickle.loads(pickle.dumps(Net())).width])
        """,
    )
    text = 'objective = "model.py:score"\ngoals = "min"\n[space]\nx = { int = [1, 2] }'
    assert [trial.value for trial in sweep.read(write("sweep.toml", text)).run().trials] == [9, 9]


def test_workers_draw_other_numbers_from_the_same_generators(write):
    write("seeded.py", "import numpy\ngenerator = numpy.random.default_rng(0)")
    sys.path.insert(0, os.getcwd())
    import seeded

    captured = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]

    def objective(params):
        wait_until(lambda: len(os.listdir(parbo.current_trial().folder.parent)) == 3)
        return {"value": 1, "draws": [each.random() for each in (*captured, seeded.generator)]}

    trials = parbo.minimize(objective, PLANE, trials=3, workers=3).trials
    for draws in zip(*(trial.metrics["draws"] for trial in trials), strict=True):
        assert len(set(draws)) == 3


def test_a_spawned_child_runs_the_code_as_it_was_at_the_start(write):
    write("helper.py", "WIDTH = 3")
    write(
        "model.py",
        """
        import multiprocessing, pathlib, time
        def width():
            import helper
            return helper.WIDTH
        def score(params):
            begun = pathlib.Path(__file__).with_name("begun")
            begun.touch()
            while begun.exists():
                time.sleep(0.05)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply_async(width).get(60)
        """,
    )

    def edit():
        wait_until(Path("begun").exists)
        for name in ("helper.py", "model.py"):
            write(name, "raise SystemExit")
        Path("begun").unlink()

    threading.Thread(target=edit, daemon=True).start()
    text = 'objective = "model.py:score"\ngoals = "min"\n[space]\nx = { choice = [1] }'
    assert sweep.read(write("sweep.toml", text)).run().best.value == 3
