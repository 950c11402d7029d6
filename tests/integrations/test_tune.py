import math

import pytest
from ray import tune

import parbo
from parbo.integrations.tune import ParboSearch


def searcher(config, **options):
    search = ParboSearch(**{"seed": 0} | options)
    assert search.set_search_properties("loss", "min", config)
    return search


def drive(search, objective, trials):
    for number in range(trials):
        search.on_trial_complete(str(number), objective(search.suggest(str(number))))


@pytest.mark.extended
def test_a_real_tuner_runs_it(joined_ray, tmp_path):
    def train(config):
        if config["model"]["act"] is None:
            raise ValueError("no activation")
        tune.report({"score": {"top": config["model"]["act"](config["sizes"][1]) + config["base"]}})

    space = {"base": 10, "sizes": [1, tune.randint(1, 3)]}
    space["model"] = {"act": tune.choice([math.sqrt, None]), "name": "net"}
    search = ParboSearch(seed=0)
    options = {"metric": "score/top", "mode": "max", "num_samples": 9, "max_concurrent_trials": 2}
    results = tune.Tuner(
        train,
        param_space=space,
        tune_config=tune.TuneConfig(search_alg=search, **options),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert (len(results), results.num_errors) == (4, 2)
    assert results.get_best_result().config["sizes"] == [1, 2]
    assert search.study.best.value == 10 + math.sqrt(2)


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(1, 4),
        tune.lograndint(1, 6),
        tune.qrandint(1, 9, 3),
        tune.qrandint(1, 4, 1),
        tune.qlograndint(2, 9, 2),
        tune.quniform(-0.3, 0.3, 0.1),
        tune.qloguniform(0.1, 0.4, 0.1),
        tune.choice([1, "a", None]),
    ],
)
def test_a_discrete_domain_has_the_values_that_tune_itself_draws(domain):
    search = searcher({"x": domain})
    proposed = [config["x"] for config in iter(lambda: search.suggest("id"), search.FINISHED)]
    drawn = {domain.sample(random_state=seed) for seed in range(300)}
    assert {(type(x), x) for x in proposed} == {(type(x), x) for x in drawn}


@pytest.mark.slow
def test_it_finds_an_optimum_across_a_checkpoint():
    def objective(config):
        return {"loss": (math.log10(config["lr"]) + 3) ** 2 + (config["a"]["x"] - 0.3) ** 2}

    space = {"lr": tune.loguniform(1e-5, 1), "a": {"x": tune.randn(0, 0.5)}}
    first = searcher(space, points_to_evaluate=[{"lr": 0.1, "a": {"x": 1}}])
    drive(first, objective, 15)
    running = first.suggest("running")
    first.save("checkpoint")
    second = ParboSearch()
    second.restore("checkpoint")
    second.on_trial_complete("running", objective(running))
    second.add_evaluated_point({"lr": 1, "a": {"x": 0}}, 9.09)
    drive(second, objective, 15)
    assert second.study.trials[0].params == {"lr": 0.1, "a/x": 1}
    assert second.study.history.counts["done"] == 32
    assert second.study.best.value < 1e-3


def test_it_takes_a_space_of_parbos_and_several_goals():
    space = {"on": parbo.Choice([False, True]), "x": parbo.Float(0, 1, when={"on": True})}
    search = ParboSearch(space, metric=["a", "b"], mode=["min", "max"], seed=0)
    drive(search, lambda config: dict.fromkeys("ab", config.get("x")), 12)
    assert search.study.history.counts["failed"] == 1
    assert len(search.study.front) == 11


@pytest.mark.parametrize(
    ("domain", "remedy"),
    [(tune.grid_search([1, 2]), "tune.choice"), (tune.choice([tune.uniform(0, 1)]), "when=")],
)
def test_a_domain_that_cannot_be_searched_is_named(domain, remedy):
    with pytest.raises(ValueError, match=f"'x': .*{remedy}"):
        searcher({"x": domain})
