import math
from collections import Counter

import numpy as np
import pytest

import parbo
from parbo import Study
from tests.support import PLANE, QUIET, bowl, states

STEPS = 30


def train(params):
    for step in range(1, STEPS + 1):
        loss = bowl(params) + 0.1 * (1 / step - 1 / STEPS)
        parbo.report(step, loss)
    return loss


def steps_spent(study):
    return sum(study.curve(trial)[-1][0] for trial in study.trials)


def lockstep(study, curve_of, trials, workers=4):
    """Ask, report and tell, with `workers` trials that take a step in turn."""
    running = []
    while trials or running:
        if trials and len(running) < workers:
            trial, trials = study.ask(), trials - 1
            running.append((trial, curve_of(trial.params), 1))
            continue
        trial, curve, step = running.pop(0)
        if step == len(curve):
            study.tell(trial, curve[-1])
        elif study.report(trial, step, curve[step - 1]).state == "running":
            running.append((trial, curve, step + 1))
    return study


def telling(params):
    return [bowl(params) + 1 / step for step in range(1, 11)]


def random_study(**options):
    return Study(PLANE, **{"max_step": 10, "seed": 0, "sampler": "random"} | options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"batch_method": "local_penalization"}, {"sampler": "random"}]
)
def test_hopeless_trials_end_early(options):
    study = parbo.minimize(train, PLANE, trials=40, max_step=STEPS, **options, **QUIET)
    assert Counter(states(study))["pruned"] >= 10
    assert steps_spent(study) < 0.8 * 40 * STEPS
    assert len(study.trials) == 40
    assert study.best.state == "done"
    assert study.best.value < (0.1 if "sampler" in options else 0.01)
    for trial in study.trials:
        step, value = study.curve(trial)[-1]
        assert (step < STEPS, value) == (trial.state == "pruned", trial.value)


def test_without_max_step_steps_are_only_recorded():
    study = parbo.minimize(train, PLANE, trials=12, path="s", **QUIET)
    assert states(study) == ["done"] * 12
    assert [step for step, _ in parbo.load("s").curve(3)] == list(range(1, STEPS + 1))


@pytest.mark.slow
def test_it_works_on_ray_and_across_a_resume(joined_ray):
    options = {"max_step": STEPS, "workers": 3, "path": "s", "seed": 0, "sampler": "random"}
    first = parbo.minimize(train, PLANE, trials=20, **options)
    study = parbo.minimize(train, PLANE, trials=30, **options)
    assert study.trials[:20] == first.trials
    assert "pruned" in states(study)[20:]
    assert steps_spent(study) < 0.8 * 30 * STEPS
    assert len(study.curve(study.best)) == STEPS


def test_ask_and_tell_with_a_goal_to_maximize():
    study = Study(PLANE, goals="max", max_step=STEPS, seed=0, sampler="random")
    for _ in range(25):
        trial = study.ask()
        for step in range(1, STEPS + 1):
            trial = study.report(trial, step, -bowl(trial.params) - 1 / step)
            if trial.state == "pruned":
                break
        else:
            study.tell(trial, -bowl(trial.params) - 1 / STEPS)
    assert states(study).count("pruned") > 10
    assert study.best.id == min(study.trials, key=lambda trial: bowl(trial.params)).id


def test_a_framework_may_catch_or_wrap_the_exception():
    def objective(params):
        try:
            return train(params)
        except parbo.Pruned as error:
            if parbo.current_trial().id % 2:
                raise RuntimeError("callback failed") from error
            return -5.0

    study = parbo.minimize(objective, PLANE, trials=20, max_step=STEPS, sampler="random", **QUIET)
    assert set(states(study)) == {"done", "pruned"}
    assert study.best.value > 0


def test_an_objective_may_prune_itself():
    def objective(params):
        if params["x"] < 0:
            raise parbo.Pruned
        return params["x"] + params["y"] ** 2

    study = parbo.minimize(objective, PLANE, trials=40, **QUIET)
    assert states(study).count("pruned") < 12  # random: 20
    assert {(t.state, t.value is None) for t in study.trials} == {("done", False), ("pruned", True)}


def test_a_curve_that_diverges_fails_its_trial_only_with_max_step():
    def objective(params):
        parbo.report(1, 1.0)
        parbo.report(2, math.nan if params["x"] > 0 else 1.0)
        return bowl(params)

    study = parbo.minimize(objective, PLANE, trials=5, max_step=10, **QUIET)
    assert {trial.error for trial in study.trials} == {None, "the value at step 2 is not finite"}
    assert set(states(parbo.minimize(objective, PLANE, trials=5, **QUIET))) == {"done"}


def test_a_trial_that_runs_again_replaces_its_curve_from_where_it_restarts():
    study = Study(PLANE, max_step=10)
    trial = study.ask()
    for step, value in [(1, 9), (2, 8), (3, 7), (2, 6)]:
        study.report(trial, step, value)
    assert study.curve(trial) == [(1, 9), (2, 6)]


def test_report_checks_its_arguments_and_is_harmless_outside_a_trial():
    assert train({"x": 0.3, "y": -0.2}) == 0
    study = Study(PLANE)
    with pytest.raises(TypeError, match=r"report\(step, value\): the result is 'high'"):
        study.report(study.ask(), 1, "high")


def test_a_slow_starter_whose_pace_leads_below_the_best_goes_on():
    study = Study(PLANE, max_step=STEPS, seed=0, sampler="random")
    for trial in study.ask_batch(12):
        for step in range(1, STEPS):
            study.record_steps(trial.id, [(step, 1 + bowl(trial.params) / 10)])
        study.tell(trial, 1 + bowl(trial.params) / 10)
    flat, falling = study.ask_batch(2)
    for trial, values in ((flat, [9, 9, 9]), (falling, [16, 12, 9])):
        for step, value in enumerate(values, 1):
            study.report(trial, step, value)
    assert states(study)[-2:] == ["pruned", "running"]


def test_the_first_wave_is_pruned_before_any_result():
    study = lockstep(random_study(), telling, trials=8, workers=8)
    by_loss = sorted(study.trials, key=lambda trial: bowl(trial.params))
    assert by_loss[0].state == "done"
    assert {trial.state for trial in by_loss[-4:] if trial.id > 0} == {"pruned"}


def test_few_trials_are_spent_before_a_result_can_check_the_forecasts():
    study = random_study()
    running = study.ask_batch(4)
    for _ in range(60):  # their first steps are quick, and the last ones slow
        trial = running.pop(0)
        is_pruned = study.report(trial, 1, bowl(trial.params)).state == "pruned"
        running.append(study.ask() if is_pruned else trial)
    assert Counter(states(study)) == {"pruned": 12, "running": 4}


def test_a_poor_default_runs_in_full_so_that_the_gain_on_it_is_known():
    space = {name: parbo.Float(-1, 1, default=-1) for name in "xy"}
    study = lockstep(Study(space, max_step=10, seed=0, sampler="random"), telling, 8, workers=8)
    assert study.history.default_trial.state == "done"
    assert "pruned" in states(study)


def test_the_search_learns_where_pruned_trials_would_have_ended():
    search = lockstep(random_study(), telling, trials=40).search
    points, losses, _ = search.model_data(0)
    truths = [telling(search.space.decode(point))[-1] for point in points]
    assert len(search.losses) < 20 < len(losses)
    np.testing.assert_allclose(losses, truths, rtol=0.2, atol=0.05)
    assert (search.model_errors(0) > 0).sum() == len(losses) - len(search.losses)


@pytest.mark.slow
def test_it_notices_when_early_steps_mislead():
    def reversed_early(params):  # the better the end, the worse the first 70% of the curve
        return [3 - bowl(params)] * 7 + [bowl(params)] * 3

    def late_states(curve_of):
        trials = lockstep(random_study(), curve_of, trials=150).trials[60:]
        return [trial.state for trial in sorted(trials, key=lambda trial: bowl(trial.params))]

    assert late_states(reversed_early)[:3] == ["done"] * 3
    assert late_states(telling).count("pruned") > 70


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_units_of_the_loss_make_no_difference(scale):
    scaled = lockstep(random_study(), lambda p: [scale * (v - 7) for v in telling(p)], trials=20)
    assert states(scaled) == states(lockstep(random_study(), telling, trials=20))


@pytest.mark.parametrize(
    "odd", [[1e308] * 10, [-1e308, 1e308] * 5, [0.0] * 10, [1e9] * 9 + [0.5], [0.0] * 9 + [1e300]]
)
@pytest.mark.filterwarnings("error")
def test_odd_curves_leave_the_forecasts_finite(odd):
    study = lockstep(random_study(), lambda p: odd if p["x"] < 0 else telling(p), trials=20)
    assert np.isfinite([study.search.model_data(0)[1], study.search.model_errors(0)]).all()


def test_nothing_is_pruned_for_trailing_trials_that_may_prove_infeasible():
    study = random_study(constraints={"size": (None, 1)})
    trials = study.ask_batch(8)
    for step in range(1, 10):
        for trial in trials:
            study.report(trial, step, bowl(trial.params))
    assert states(study) == ["running"] * 8


def test_a_curve_that_starts_again_leaves_nothing_in_the_model():
    study = random_study()
    trial = study.ask()
    for step, value in [(1, 9), (2, 9), (4, 9), (1, 2)]:
        study.report(trial, step, value)
    assert study.search.model_data(0)[1].tolist() == [2]
