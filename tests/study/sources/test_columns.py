"""Tables in the layouts that other tuners save."""

# ruff: noqa: E501

from pathlib import Path

import optuna
import pandas as pd
import pytest

from parbo import Choice, Float, Int, Study

SPACE = {"lr": Float(1e-3, 1, log=True), "net": {"n": Int(1, 6)}}
TABLES = {
    "Ray Tune": """
,loss,timestamp,done,training_iteration,trial_id,time_total_s,config/lr,config/net/n,config/data,logdir
0,0.5,1799086956,False,1,cd133_00000,0.0005,0.1,3,mnist,cd133_00000
""",
    "MLflow": """
,run_id,experiment_id,status,metrics.train_loss,metrics.loss,params.lr,params.net.n,tags.mlflow.user
0,a79add,0,FINISHED,0.1,0.5,0.1,3,root
1,37dfe5,0,KILLED,0.1,0.2,0.2,2,root
""",
    "W&B's page": """
"Name","State","Notes","Created","Runtime","Sweep","lr","net.n","loss"
"warm-sweep-1","finished","-","2026-03-01T10:00:00.000Z","61","k3j2","0.1","3","0.5"
"warm-sweep-2","crashed","-","2026-03-01T10:02:00.000Z","12","k3j2","0.2","2","0.2"
""",
    "W&B's API": """
,summary,config,name
0,"{'_step': 9, 'loss': 0.5, '_wandb': {'runtime': 6}}","{'lr': 0.1, 'net': {'n': 3}}",warm-sweep-1
1,{},"{'lr': 0.2, 'net': {'n': 2}}",warm-sweep-2
""",
    "Ax": """
,trial_index,arm_name,trial_status,generation_node,loss,lr,net.n
0,0,0_0,COMPLETED,CenterOfSearchSpace,0.5,0.1,3
1,1,1_0,EARLY_STOPPED,Sobol,0.2,0.2,2
""",
    "Keras Tuner": """
,lr,net/n,tuner/epochs,loss,status
0,0.1,3,10,0.5,COMPLETED
1,0.2,2,10,0.2,INVALID
""",
    "Hyperopt": """
,state,tid,spec,result,misc,version
0,2,0,,"{'loss': 0.5, 'status': 'ok'}","{'tid': 0, 'vals': {'lr': [np.float64(0.1)], 'net.n': [3.0]}}",0
1,2,1,,"{'loss': 0.2, 'status': 'fail'}","{'tid': 1, 'vals': {'lr': [0.2], 'net.n': [2.0]}}",0
""",
    "scikit-optimize": """
,lr,net.n,func_vals
0,0.1,3,0.5
""",
    "Optuna's dashboard": """
Number,State,Value,Param lr,Param net.n
0,COMPLETE,0.5,0.1,3
""",
}


def imported(text, space=SPACE, **options):
    Path("old.csv").write_text(text)
    study = Study(space, warm_start="old.csv", **{"goals": {"loss": "min"}} | options)
    return [(trial.params, trial.value) for trial in study.trials]


@pytest.mark.parametrize("tuner", TABLES)
def test_a_tuners_table_gives_its_finished_trials(tuner):
    assert imported(TABLES[tuner]) == [({"lr": 0.1, "net": {"n": 3}}, 0.5)]


def test_hyperopts_position_in_a_list_is_not_taken_for_a_value():
    with pytest.raises(ValueError, match=r"line 3: 'net\.n' is 3, .*space_eval"):
        imported(TABLES["Hyperopt"].replace("3.0", "np.int64(3)"))


@pytest.mark.slow
def test_scikit_learns_results_keep_none_apart_and_are_scores():
    from sklearn.datasets import load_iris
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    grid = {"max_depth": [None, 1, 2], "class_weight": ["balanced", {0: 2, 1: 1, 2: 1}]}
    search = GridSearchCV(DecisionTreeClassifier(), grid, cv=2).fit(*load_iris(return_X_y=True))
    results = search.cv_results_
    text = pd.DataFrame(results).sort_values("param_max_depth").to_csv()
    space = {name: Choice(values) for name, values in grid.items()}
    expected = list(zip(results["params"], results["mean_test_score"], strict=True))
    assert all(result in expected for result in imported(text, space, goals="max"))
    assert len(imported(text, space, goals="max")) == 6
    assert len(imported(text, space | {"max_depth": Int(1, 5, default=5)}, goals="max")) == 4
    with pytest.raises(ValueError, match="maximize 'mean_test_score', the opposite"):
        imported(text, space, goals="min")


@pytest.mark.parametrize("goals", [{"loss": "min"}, {"loss": "min", "speed": "max"}])
def test_optunas_data_frame(goals, caplog):
    def objective(trial):
        value = trial.suggest_float("value", 1e-9, 1, log=True) + trial.suggest_int("n", 1, 5)
        if trial.suggest_categorical("state", ["a", None]) == "a":
            value += trial.suggest_int("number", 1, 3)
        trial.set_user_attr("memory", 3)
        if trial.number == 1:
            trial.report(0, 1) if len(goals) == 1 else None
            raise optuna.TrialPruned
        return [value, -2 * value][: len(goals)]

    old = optuna.create_study(directions=[f"{way}imize" for way in goals.values()])
    old.optimize(objective, 12)
    space = {"value": Float(1e-9, 1, log=True), "n": Int(1, 5), "state": Choice(["a", None])}
    space["number"] = Int(1, 3, when={"state": "a"})
    found = imported(
        old.trials_dataframe().to_csv(), space, goals=goals, constraints={"memory": (0, 5)}
    )
    assert found == [(t.params, t.values[0]) for t in old.trials if t.number != 1]
    assert "line 3: its state is 'PRUNED'" in caplog.text
