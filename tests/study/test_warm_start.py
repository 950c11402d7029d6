from pathlib import Path

import optuna
import pytest

import parbo
from parbo import Choice, Float, Int, Ordinal, Study
from parbo.views import export
from tests.support import PLANE, QUIET, bowl, drive

SPACE = {
    "learning_rate": Float(0, 1),
    "size": Ordinal([32, 2048]),
    "kind": Choice(["crème", "sgd"]),
    "momentum": Float(0, 1, when={"kind": ["sgd"]}),
    "shuffle": Choice([True, False]),
}
CSV = "learning_rate,size,kind,momentum,shuffle,loss\n0.5,32,crème,,true,-1.25\n"
CSV += "0.00001,2048,sgd,0.9,false,1234.5\n"
RESULTS = [
    ({"learning_rate": 0.5, "size": 32, "kind": "crème", "shuffle": True}, -1.25),
    (
        {"learning_rate": 1e-5, "size": 2048, "kind": "sgd", "momentum": 0.9, "shuffle": False},
        1234.5,
    ),
]
GERMAN = CSV.replace(",", ";").replace(".", ",")


def results(study):
    return [(trial.params, trial.value) for trial in study.trials if trial.state == "done"]


def imported(text, space=SPACE, **options):
    Path("old.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return results(Study(space, warm_start="old.csv", **{"goals": {"loss": "min"}} | options))


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.upper().replace("_", " "),
        CSV.replace("è", "e\u0300").replace("-", "\u2212"),
        CSV.replace("32", "32.0").replace("true", "yes").replace("false", "0"),
        CSV.replace("1234.5", '"1,234.50"').replace("2048", '"2,048"'),
        CSV.replace(",,", ",0.1,"),
        CSV.replace("size", "Size (px)").replace("loss", "Loss [dB]"),
        GERMAN,
        GERMAN.replace("1234", "1.234").replace("2048", "2.048").replace("0,00001", "1,00E-05"),
        "sep=;\nSize, loss and more\n\n" + GERMAN.replace("\n", ";;\n;;;\n"),
        "Résultats\n".encode("cp1252") + CSV.encode(),
        "".join(f'{number},"a\nnote",{line}\n' for number, line in enumerate(CSV.splitlines())),
    ],
)
def test_a_file_as_people_save_it(text, caplog):
    assert imported(text) == RESULTS
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("1.5,32,crème,,true,1", "parameter 'learning_rate': 1.5 is outside 0.0 to 1.0"),
        ("0.1,64,crème,,true,1", "parameter 'size': '64' is not in the space"),
        ("0.1,32,sgd,,true,1", "'momentum' is empty"),
        ("0.1,32,crème,,true,#N/A", "'loss' is '#N/A', not a plain number"),
        ("0.1,32,crème,,true,85%", "'loss' is '85%', not a plain number"),
        ("0.1,32,crème,,true,1e999", "the result is inf"),
        ("0.1,32", "parameter 'kind': '' is not in the space"),
        ("0.7,32,crème,,true,1", "it breaks the rule valid"),
    ],
)
def test_a_row_that_cannot_be_used_is_reported_with_its_line(row, reason, caplog):
    assert imported(f"{CSV}\n{row}", valid=lambda p: p["learning_rate"] != 0.7) == RESULTS
    assert f"1 of 3 are left out:\n  line 5: {reason}" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y;loss\n0;0;1.234\n", "line 2: '1.234' may be 1.234 or 1234"),
        ('x,y,loss\n0,0,"1,234"\n', "line 2: '1,234' may be 1.234 or 1234"),
        ("x,y,loss\n0,0,1,5\n", "line 2: it has more cells than the header"),
        ('x,y,loss,note\n0,0,1,"oops\n0,1,2,\n', "line 2 opens a quote"),
        ("x,y,loss,Loss,loss\n0,0,1,2,3\n", "two columns are named like 'loss'"),
        ("x,z,loss\n0,0,1\n", "no column for the parameter 'y'"),
        ("x,y,error\n0,0,1\n", "no column for 'loss'"),
        ("x,y,loss\n5,0,1\n", "nothing in it can be used .line 2: parameter 'x'"),
        ("params_x,params_y,params_z,value\n0,0,1,1\n0,0,2,2\n", "depends on the parameter 'z'"),
        ("x,y,loss\n0,0,1\n".encode("utf-16"), "save it as CSV UTF-8"),
        ("", "it is empty"),
    ],
)
def test_what_is_unclear_is_refused_before_a_folder_is_made(text, message):
    with pytest.raises(ValueError, match=f"warm_start .*old.csv: .*{message}"):
        imported(text, PLANE, path="s")
    assert not Path("s").exists()


def test_a_goal_without_a_name_is_in_the_one_column_that_is_left(caplog):
    text = "run,x,y,Score,date\n1,0,0,7,04.03.2026\nAverage,0,0,7,\n"
    assert imported(text, PLANE, goals="max") == [({"x": 0, "y": 0}, 7)]
    assert "'Score' is taken for the result" in caplog.text
    assert "line 3: it sums up other rows" in caplog.text
    with pytest.raises(ValueError, match="name its column in goals"):
        imported("x,y,score,seconds\n0,0,7,60\n", PLANE, goals="max")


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


@pytest.mark.parametrize("form", ["folder", "export", "frame"])
def test_a_study_comes_back_whole(form, caplog):
    values = [None, "=1+1", "-", 2, 2.5, (8, 8), [1], {"b": 1, "a": 2}, 'a,"b"', "010"]
    values += [len] * (form != "frame")
    space = {"x": Float(1e-9, 1e9, log=True), "c": Choice(values), "k": [1, 2], "f": bowl}
    space["n"] = Int(1, 9, when={"c": [2]})
    goals = {"loss": "min", "size": "max"}
    with Study(space, goals=goals, sampler="grid", grid_points=2, path="old") as old:
        old.fail(old.ask(), "a reason\nin two lines")
        drive(old, lambda params: {"loss": params["x"], "size": 1 / 3, "other": 4}, 21)
    Path("export").write_text(export.to_csv(parbo.load("old").history))
    old.to_dataframe().to_csv("frame")
    new = Study(space, goals=goals, warm_start="old" if form == "folder" else form)
    assert [(t.params, t.metrics) for t in new.trials] == [
        (t.params, t.metrics) for t in old.trials[1:]
    ]
    assert "1 of 22 are left out" in caplog.text


def test_another_study_must_mean_the_same(caplog):
    drive(Study(PLANE | {"k": 1}, path="old", seed=0, sampler="random"), bowl, 10).close()
    narrow = Study(PLANE | {"x": Float(0, 1)}, goals={"loss": "min"}, warm_start="old")
    assert [t.metrics["loss"] for t in narrow.trials] == [
        trial.value for trial in parbo.load("old").trials if trial.params["x"] >= 0
    ]
    assert caplog.text.count("is outside") == 10 - len(narrow.trials) > 0
    for space, goals, message in [
        (PLANE, "max", "the opposite of this study's"),
        (PLANE | {"k": 2}, "min", "'k' is fixed at 2"),
        ({"x": Float(-1, 1)}, "min", "depends on the parameter 'y'"),
    ]:
        with pytest.raises(ValueError, match=message):
            Study(space, goals=goals, warm_start="old")
    with pytest.raises(ValueError, match="No such file"):
        Study(PLANE, warm_start="missing.csv")


def test_results_are_imported_once_outside_the_budget_and_guide_the_search():
    earlier = drive(Study(PLANE, sampler="random", seed=0), bowl, 20)
    earlier.add(earlier.trials[0].params, 1)  # measured twice
    earlier.to_dataframe().to_csv("old.csv")
    for trials in (3, 3, 4):
        study = parbo.minimize(bowl, PLANE, trials=trials, warm_start="old.csv", path="s", **QUIET)
        assert [trial.imported for trial in study.trials] == [True] * 21 + [False] * trials
    assert study.best.value < earlier.best.value


def test_an_import_that_was_cut_short_is_completed():
    imported(CSV, path="s")
    journal = Path("s/journal.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert imported(CSV, path="s") == RESULTS
