from pathlib import Path

import pytest

from parbo import Choice, Float, Int, Ordinal, Study
from parbo.study import earlier

SPACE = {"x": Float(0, 1), "net": {"n": Int(1, 4), "kind": Choice(["a", len])}, "epochs": 5}


def read(source, goals="min", space=SPACE):
    study = Study(space, goals=goals, learn_from=source)
    assert study.trials == []
    (found,) = study.history.earlier.values()
    return found


def table(text):
    Path("old.csv").write_text(text.replace(" ", "\n").replace("~", " "))
    return "old.csv"


def test_a_study_with_another_space_and_goal_is_matched_by_name(caplog):
    space = {"x": Float(-5, 5), "net.kind": Choice([len, "b"]), "extra": Float(0, 1)}
    with Study(space, goals={"accuracy": "max"}, path="old", max_step=9) as old:
        for x, kind in [(-3, len), (0.5, "b"), (2, "b"), (4, "b")]:
            old.enqueue({"x": x, "net.kind": kind, "extra": 0})
        done, pruned, failed, _ = old.ask_batch(4)
        old.tell(done, 90)
        old.prune(old.report(pruned, 1, 40))
        old.fail(failed, "out of memory")
    found = read("old", {"loss": "min"})
    assert found.params == [
        {"x": -3, "net.kind": {"python": "<builtins.len>"}},
        {"x": 0.5, "net.kind": "b"},
        {"x": 2, "net.kind": "b"},
    ]
    assert (found.losses, found.states) == (
        {"loss": [-90, -40, None]},
        ["done", "pruned", "failed"],
    )
    said = (
        "3 trials; matched x, net.kind; it lacks net.n; not used extra; goal accuracy (max) as loss"
    )
    assert said in caplog.text


def test_goals_are_matched_by_name_and_else_in_order():
    with Study({"x": Float(0, 1)}, goals={"acc": "max", "time": "min"}, path="old") as old:
        old.add({"x": 0}, {"acc": 1, "time": 2, "loss": 3})
    assert read("old", {"time": "min", "size": "min"}).losses == {"time": [2]}
    assert read("old", {"loss": "min"}).losses == {"loss": [3]}
    assert read("old", {"a": "min", "b": "max"}).losses == {"a": [-1], "b": [2]}
    with pytest.raises(ValueError, match=r"no clear result and direction.*name one of those"):
        read("old")


def test_a_table_keeps_what_lies_outside_the_space(caplog):
    rows = (
        "x,net.n,epochs,state,value 7,9,1,COMPLETE,3 0.5,auto,2,PRUNED,4 1,2,3,FAIL, 0,1,1,RUNNING,"
    )
    found = read(table(rows), "max")
    assert found.params == [{"x": 7, "net.n": 9}, {"x": 0.5}, {"x": 1, "net.n": 2}]
    assert (found.losses, found.states) == ({"value": [-3, -4, None]}, ["done", "pruned", "failed"])
    assert "1 of its rows are not used, as in line 3: 'net.n' is 'auto'" in caplog.text
    assert read(table("n,value 24,1"), space={"n": Ordinal([16, 32])}).params == [{"n": 24}]


@pytest.mark.parametrize(
    ("title", "goals", "loss"),
    [
        ("score", {"score": "max"}, -2),
        ("val_error", "min", 2),
        ("score~(max)", {"loss": "min"}, -2),
        ("value~(min)", "max", 2),
        ("mean_test_score", {"loss": "min"}, -2),
    ],
)
def test_a_tables_direction_comes_from_its_title(title, goals, loss):
    assert list(read(table(f"x,{title} 0,2"), goals).losses.values()) == [[loss]]


@pytest.mark.parametrize(
    ("text", "goals", "message"),
    [
        ("x,score 0,1", "min", r"direction of 'score'.*'score \(min\)' or 'score \(max\)'"),
        ("x,accuracy 0,1", "min", "direction of 'accuracy'"),
        ("x,neg_log_loss 0,1", "min", "direction of 'neg_log_loss'"),
        ("params_x,value 0,1", {"loss": "min"}, "direction of 'value'"),
        ("x,a,b 0,1,2", "min", "no clear result and direction"),
        ("y,epochs,value 0,5,1", "min", "no searched parameter in common.*rename them"),
        ("net.kind,value z,1", "min", "no value in common"),
        ("x,state,value 0,FAIL,", "min", "none of its trials has both params and a result"),
    ],
)
def test_what_cannot_guide_the_search_is_refused_before_a_folder_is_made(text, goals, message):
    with pytest.raises(ValueError, match=f"learn_from .*old.csv: .*{message}"):
        Study(SPACE, goals=goals, learn_from=table(text), path="s")
    assert not Path("s").exists()


def test_the_direction_of_parbos_own_export_is_read():
    for goals in ("max", {"score": "max"}):
        old = Study({"x": Float(0, 1)}, goals=goals)
        old.add({"x": 0}, 1), old.add({"x": 1}, 2)
        old.to_dataframe().to_csv("old.csv")
        assert read("old.csv", "min").losses == {"value": [-1, -2]}
        with pytest.raises(ValueError, match="the opposite of this study's"):
            Study(old.space, goals="min", warm_start="old.csv")


def test_too_many_trials_are_refused(monkeypatch):
    monkeypatch.setattr(earlier, "MOST_TRIALS", 2)
    assert len(read(table("x,value 0,1 1,2")).params) == 2
    with pytest.raises(ValueError, match="the limit is 2 trials"):
        read(table("x,value 0,1 1,2 0.5,3"))
