import csv
import io
import json
import math

import pytest

import parbo
from parbo.views.export import to_csv, to_json
from tests.support import drive


def rows_of(study):
    return list(csv.DictReader(io.StringIO(to_csv(study.history), newline="")))


@pytest.fixture
def study():
    space = {
        "x": parbo.Float(-1, 1),
        "act": parbo.Choice([math.tanh, None, (1, 2)]),
        "n": parbo.Int(1, 3, when={"act": [None]}),
        "loss": "huber",
    }
    study = parbo.Study(space, path="study")
    study.add({"x": -1 / 3, "act": math.tanh}, {"value": -0.1, "folds": [1, 2]})
    study.add({"x": 0.5, "act": None, "n": 2}, 2)
    study.enqueue({"x": 1, "act": (1, 2)})
    trial = study.ask()
    study.report(trial, 1, 0.5)
    study.fail(trial, 'Traceback\n  File "a.py"\n    x\nKeyError: "a,b"')
    return parbo.load("study")


def test_csv_is_exact_and_tells_none_from_inactive(study):
    first, second, third = rows_of(study)
    assert (float(first["params.x"]), first["value"]) == (-1 / 3, "-0.1")
    assert [row["params.act"] for row in (first, second, third)] == [
        "<math.tanh>",
        "None",
        "(1, 2)",
    ]
    assert (first["params.n"], second["params.n"], first["params.loss"]) == ("", "2", "huber")
    assert first["direction"] == "min"
    assert (first["metrics.folds"], second["metrics.folds"]) == ("[1, 2]", "")
    assert (third["state"], third["value"], third["error"]) == ("failed", "", 'KeyError: "a,b"')


def test_json_holds_everything(study):
    first, second, third = json.loads(to_json(study.history))
    assert first["params"] == {"x": -1 / 3, "act": "<math.tanh>", "loss": "huber"}
    assert second["params"]["act"] is None
    assert (third["params"]["act"], third["steps"]) == ([1, 2], [[1, 0.5]])
    assert third["error"] == study.trials[2].error


def test_the_data_frame_has_the_columns_of_the_csv(study):
    frame = study.to_dataframe()
    assert list(frame.columns) == list(rows_of(study)[0])
    assert frame["value"].min() == -0.1


def test_an_empty_study_has_its_columns():
    study = parbo.Study({"x": parbo.Float(0, 1)})
    assert to_csv(study.history).strip().endswith(",params.x,metrics.value")
    assert json.loads(to_json(study.history)) == []
    assert "params.x" in study.to_dataframe()


def test_nested_params_are_dotted_in_tables_and_nested_in_json():
    study = parbo.Study({"model": {"layers": parbo.Int(1, 3), "act": "gelu"}})
    study.add({"model": {"layers": 2}}, 1)
    (row,) = rows_of(study)
    assert (row["params.model.layers"], row["params.model.act"]) == ("2", "gelu")
    assert "params.model" not in row
    (trial,) = json.loads(to_json(study.history))
    assert trial["params"] == {"model": {"layers": 2, "act": "gelu"}}


def test_results_that_are_outdated_or_excluded_are_marked(changed_study):
    marks = [(row["outdated"], row["excluded"]) for row in rows_of(changed_study)]
    assert marks == [("True", "False"), ("True", "True"), ("True", "False"), ("False", "False")]
    first, second, *_ = json.loads(to_json(changed_study.history))
    assert (first["outdated"], first["excluded"], second["excluded"]) == (True, False, True)
    assert first["folder"] == str(changed_study.trials[0].folder)


@pytest.mark.parametrize("text", ["=1+1", "+x", "-O2", "@SUM(A1)", "\t=1", "\r=1", " =1", "'=1"])
def test_a_spreadsheet_runs_no_text(text):
    study = parbo.Study({"flag": parbo.Choice([text, "plain"])})
    study.add({"flag": text}, {"value": -1, "note": text})
    (row,) = rows_of(study)
    assert (row["params.flag"], row["metrics.note"], row["value"]) == ("'" + text,) * 2 + ("-1.0",)


def test_a_warm_start_reads_the_csv_back(write):
    space = {
        "flag": parbo.Choice(["-O2", "=x", None]),
        "x": parbo.Float(-1, 1, when={"flag": "-O2"}),
    }
    study = drive(parbo.Study(space, sampler="random", seed=0), lambda p: p.get("x", 1 / 3), 8)
    again = parbo.Study(space, warm_start=write("old.csv", to_csv(study.history)))
    assert [(t.params, t.value) for t in again.trials] == [
        (t.params, t.value) for t in study.trials
    ]


def test_the_csv_comes_back_when_a_metric_is_a_long_array(write):
    space = {"net": {"x": parbo.Float(0, 1)}}
    study = parbo.Study(space, sampler="random", seed=0)
    drive(study, lambda p: {"value": p["net"]["x"], "predictions": [1 / 3] * 10_000}, 2)
    again = parbo.Study(space, warm_start=write("old.csv", to_csv(study.history)))
    assert [(t.params, t.value) for t in again.trials] == [
        (t.params, t.value) for t in study.trials
    ]
