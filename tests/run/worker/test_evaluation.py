import gc
import multiprocessing
import subprocess
import weakref
from pathlib import Path

import numpy as np
import pytest

import parbo
from parbo.run.worker import evaluation
from parbo.run.worker.trial import CurrentTrial
from tests.support import is_gone


def evaluate(objective, go_on=True):
    trial = CurrentTrial(0, 0, Path())
    return evaluation.evaluate(lambda params: objective(), {}, ["value"], trial, lambda _: go_on)


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        *[(result, "shape") for result in (None, "1", (1, {}, object()), {"loss": 1}, np.ones(2))],
        (float("inf"), "not_finite"),
    ],
)
def test_a_bad_result_has_its_kind(result, kind):
    assert evaluate(lambda: result).cause.kind == kind


@pytest.mark.parametrize(
    ("steps", "warns"), [([0, 1, 2], False), ([1, 2, 1, 2], True), ([5, 5], True)]
)
def test_steps_that_start_again_give_a_warning(steps, warns):
    outcome = evaluate(lambda: len([parbo.report(step, 1) for step in steps]))
    assert ("steps start again" in outcome.warning) == warns


def test_a_model_that_refers_to_itself_is_freed():
    class Model:
        def __init__(self):
            self.weights, self.itself = np.ones(5_000_000), self

    models = []
    gc.disable()
    try:
        evaluate(lambda: models.append(weakref.ref(Model())) or 1)
    finally:
        gc.enable()
    assert models[0]() is None


@pytest.mark.parametrize("end", [lambda: parbo.report(1, 1), lambda: 1 / 0])
@pytest.mark.parametrize("as_on_macos", [False, True])
def test_children_end_with_a_trial_that_is_cut_short_and_earlier_ones_stay(
    end, as_on_macos, monkeypatch
):
    if as_on_macos:
        monkeypatch.delattr("os.waitid", raising=False)
    pids = []

    def start_children():
        pids.append(subprocess.Popen(["sleep", "1000"], env={}).pid)
        pids.append(int(subprocess.check_output("sleep 1000 >/dev/null & echo $!", shell=True)))
        return end()

    servers = []
    evaluate(lambda: servers.append(subprocess.Popen(["sleep", "1000"])) or 1)
    try:
        assert evaluate(start_children, go_on=False).ended_children
        assert (list(map(is_gone, pids)), servers[0].poll()) == ([True, True], None)
    finally:
        servers[0].kill()
        servers[0].wait()


@pytest.mark.slow
def test_an_objective_that_waits_for_its_pruned_child_is_pruned_too():
    def objective():
        context = multiprocessing.get_context("fork")
        results = context.SimpleQueue()
        context.Process(target=lambda: results.put(parbo.report(1, 1))).start()
        return results.get()

    assert evaluate(objective, go_on=False).pruned
