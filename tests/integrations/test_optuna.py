import math
import pickle

import optuna
import pytest
from optuna.testing import pytest_samplers

from parbo.integrations.optuna import ParboSampler

pytestmark = pytest.mark.slow


def search(objective, trials, n_jobs=1, **options):
    study = optuna.create_study(sampler=ParboSampler(seed=0), **options)
    study.optimize(objective, n_trials=trials, n_jobs=n_jobs, catch=ArithmeticError)
    return study


def bowl(trial):
    x, rate = trial.suggest_float("x", -1, 1), trial.suggest_float("rate", 1e-5, 1, log=True)
    return (x - 0.3) ** 2 + (math.log10(rate) + 3) ** 2 / 4


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_it_finds_an_optimum_that_random_search_would_not(n_jobs):
    study = search(lambda trial: -bowl(trial), 35, n_jobs, direction="maximize")
    assert study.best_value > -1e-3


def test_every_kind_of_parameter_is_searched_without_repeats():
    def objective(trial):
        trial.suggest_int("one", 1, 1)
        kind = trial.suggest_categorical("kind", [None, "a"])
        step = trial.suggest_float("step", 0.1, 0.3, step=0.1)
        return step + trial.suggest_int("n", 2, 6, step=4) + (kind is None)

    study = search(objective, 14)
    assert len({tuple(trial.params.values()) for trial in study.trials[:12]}) == 12
    assert study.best_value == pytest.approx(2.1)


def test_branches_of_the_objective_become_conditions():
    def objective(trial):
        if trial.suggest_categorical("model", ["line", "bowl"]) == "line":
            return 1 + trial.suggest_float("slope", 0, 1)
        return bowl(trial)

    assert search(objective, 45).best_value < 1e-3


def test_a_range_that_depends_on_another_value_is_left_to_chance():
    def objective(trial):
        x = trial.suggest_float("x", 0.1, 1)
        return (x - 0.3) ** 2 + 1e-6 * trial.suggest_float("y", 0, x)

    assert search(objective, 20).best_value < 1e-4


def test_a_stored_study_is_continued_with_its_history():
    storage = "sqlite:///study.db"
    sampler = optuna.samplers.RandomSampler(0)
    optuna.create_study(study_name="old", storage=storage, sampler=sampler).optimize(bowl, 30)
    study = optuna.load_study(study_name="old", storage=storage, sampler=ParboSampler(seed=0))
    study.enqueue_trial({"x": -1})
    study.optimize(bowl, 3)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(bowl, 3)
    assert study.trials[30].params["x"] == -1
    assert study.best_value < 1e-3


def test_trials_that_another_process_runs_are_kept_away_from():
    def point(trial):
        return trial.suggest_int("n", 0, 9)

    study = search(point, 1)
    handles = [
        optuna.Study(study.study_name, study._storage, ParboSampler(seed=0)) for _ in range(3)
    ]
    points = [point(handle.ask()) for handle in handles * 3]
    assert sorted([*points, study.best_params["n"]]) == list(range(10))


def test_it_learns_from_failures_and_constraints():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        if y > 0.7:
            raise ArithmeticError
        trial.set_constraint("floor", 0.4 - x)
        return x + (y - 0.3) ** 2

    study = search(objective, 40)
    assert 0.4 <= study.best_value < 0.41
    assert len(study.get_trials(states=[optuna.trial.TrialState.FAIL])) < 8


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner, optuna.pruners.HyperbandPruner])
def test_it_learns_from_pruned_trials(pruner):
    def objective(trial):
        final = bowl(trial)
        for step in range(10):
            trial.report(final + 1 / (step + 1) - 0.1, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return final

    study = search(objective, 45, pruner=pruner(), study_name="fixes the brackets")
    assert study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    assert study.best_value < 5e-3


def test_another_acquisition_goes_on_when_trials_are_pruned():
    def objective(trial):
        trial.report(final := bowl(trial), 0)
        if trial.number % 3 == 2:
            raise optuna.TrialPruned
        return final

    study = optuna.create_study(sampler=ParboSampler(seed=0, acquisition="ucb"))
    study.optimize(objective, n_trials=9)
    assert len(study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) == 6


def test_several_directions_give_a_front():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + y, x - y

    study = search(objective, 30, directions=["minimize", "maximize"])
    assert sum(trial.params["y"] < 0.01 for trial in study.best_trials) > 10


def test_a_wrong_option_fails_where_it_is_given():
    with pytest.raises(ValueError, match="unknown option 'n_startup_trials'"):
        ParboSampler(n_startup_trials=5)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_the_others_are_searched_at_the_value_that_a_wrapper_fixes():
    def objective(trial):
        x, y = trial.suggest_float("x", -1, 1), trial.suggest_float("y", -1, 1)
        return (x - y) ** 2 + (y + 0.5) ** 2

    study = search(objective, 12)
    study.sampler = optuna.samplers.PartialFixedSampler({"y": 0.7}, study.sampler)
    study.optimize(objective, 15)
    assert {trial.params["y"] for trial in study.trials[12:]} == {0.7}
    assert min(abs(trial.params["x"] - 0.7) for trial in study.trials[12:]) < 0.005


@pytest.mark.filterwarnings("ignore")
class TestOptunasOwnCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: ParboSampler(seed=0)
