from pathlib import Path

import numpy as np
import pytest

import parbo
from parbo import Choice, Float, Int, Study
from parbo.views import export
from tests.support import PLANE, QUIET, bowl, drive

LINE = {"x": Float(0, 1)}


def resumed(rows, space=LINE, name="old.csv", **options):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(["x,value", *rows.split()]))
    with Study(space, path="s", warm_start=name, **options) as study:
        return study


def results(study):
    found = [(trial.params["x"], trial.value) for trial in study.trials]
    assert found == [(trial.params["x"], trial.value) for trial in parbo.load("s").trials]
    return found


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
    resumed("0.1,1 0.2,2")
    journal = Path("s/journal.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert results(resumed("0.1,1 0.2,2")) == [(0.1, 1), (0.2, 2)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0.1,9 0.2,2 0.2,3", [(0.1, 9), (0.2, 2), (0.2, 3)]),
        ("0.1,1 0.2,3 0.2,4", [(0.1, 1), (0.2, 4), (0.2, 3)]),
        ("0.5,1 0.2,2 0.2,3", [(0.2, 2), (0.2, 3), (0.5, 1)]),
        ("0.2,3 0.1,1", [(0.1, 1), (0.2, 3)]),
        ("0.1,#N/A 0.2,2 0.2,3", [(0.2, 2), (0.2, 3)]),
    ],
    ids=["a value", "one of two at a point", "a parameter", "a removed row", "a blanked value"],
)
def test_a_change_to_the_file_is_taken_up_once(rows, expected):
    resumed("0.1,1 0.2,2 0.2,3")
    study = resumed(rows)
    assert results(study) == expected
    assert study.best.value == min(value for _, value in expected)
    journal = Path("s/journal.jsonl").read_bytes()
    resumed(rows)
    assert Path("s/journal.jsonl").read_bytes() == journal


def test_another_file_of_the_same_name_removes_nothing_but_a_moved_one_is_followed():
    resumed("0.1,1", name="march/results.csv")
    assert results(resumed("0.2,2", name="april/results.csv")) == [(0.1, 1), (0.2, 2)]
    Path("april").rename("may")
    assert results(resumed("0.2,3", name="may/results.csv")) == [(0.1, 1), (0.2, 3)]


def test_the_file_never_overrules_the_study_itself():
    with Study(LINE, path="s") as study:
        study.add({"x": 0.1}, 5)
    resumed("0.1,1 0.2,2").tell(1, 7, replace=True)
    assert results(resumed("0.1,1 0.2,2")) == [(0.1, 5), (0.2, 7)]


def test_a_narrower_range_removes_nothing():
    resumed("0.1,1 0.9,0")
    assert resumed("0.1,1 0.9,0", {"x": Float(0, 0.5)}).best.value == 1
    assert results(resumed("0.1,1 0.9,0")) == [(0.1, 1), (0.9, 0)]


def test_a_missing_parameter_takes_its_default_and_keeps_it(caplog):
    for default in (2, 3):
        study = resumed("0.1,1", LINE | {"n": Int(1, 5, default=default)})
        assert [trial.params for trial in study.trials] == [{"x": 0.1, "n": 2}]
    assert "take these defaults: {'n': 2}" in caplog.text
    with pytest.raises(ValueError, match="no column for the parameter 'y'"):
        Study({"y": Float(0, 1, default=0)}, warm_start="old.csv")


def test_what_another_study_fixed_goes_before_a_default():
    with Study(LINE | {"net": {"n": 4, "kind": len}}, path="old") as old:
        old.add({"x": 0.5}, 1)
    space = LINE | {"net": {"n": Int(1, 5, default=2), "kind": len, "p": Float(0, 1, default=0)}}
    (trial,) = Study(space, warm_start="old").trials
    assert trial.params == {"x": 0.5, "net": {"n": 4, "kind": len, "p": 0}}


def test_a_fixed_dict_selects_the_results_of_a_study_that_searched_in_it():
    with Study(LINE | {"net": {"n": Int(1, 5), "kind": len}}, path="old") as old:
        for n in (1, 2):
            old.add({"x": 0.5, "net.n": n}, n)
    study = Study(LINE | {"net": {"n": 2, "kind": len}}, warm_start="old")
    assert [trial.value for trial in study.trials] == [2]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["export", "frame"])
def test_nested_params_and_a_long_array_come_back_from_a_table(form):
    old = Study({"net": {"x": Float(0, 1), "kind": Choice([(8, 8), None])}}, seed=0)
    metrics = {"value": 1, "curve": [*np.linspace(0, 1, 10_000), np.nan], "by": {"a": True}}
    drive(old, lambda params: metrics, 2)
    frame = old.to_dataframe().to_csv()
    Path("old.csv").write_text(frame if form == "frame" else export.to_csv(old.history))
    new = Study(old.space, warm_start="old.csv")
    assert [(t.params, t.metrics) for t in new.trials] == [
        (t.params, t.metrics) for t in old.trials
    ]
