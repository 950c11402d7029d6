from pathlib import Path

import pytest

from parbo import Choice, Float, Int, Ordinal, Study
from tests.support import PLANE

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


def test_a_number_matches_a_listed_one_that_differs_by_rounding():
    space = {"keep": Ordinal([0.1, 0.3]), "drop": Float(0, 0.3, step=0.1), "rate": 0.3}
    text = "keep,drop,rate,loss\n" + f"{0.1 + 0.2},{0.1 + 0.2},{0.1 + 0.2},1\n"
    assert imported(text, space) == [({"keep": 0.3, "drop": 0.3, "rate": 0.3}, 1)]


def test_names_that_differ_only_in_case_keep_their_own_columns():
    space = {"c": Float(0, 9, default=5), "C": Float(0, 9)}
    assert imported("C,loss\n1,2\n", space) == [({"c": 5, "C": 1}, 2)]


def test_a_metric_named_like_a_parameters_column_is_no_prefix():
    assert imported("x,y,param_count,loss\n0,0,5,1\n0,1,6,2\n", PLANE)[1] == ({"x": 0, "y": 1}, 2)


def test_empty_cells_take_the_default_only_where_the_parameter_came_later(caplog):
    space = {"x": Float(0, 1), "n": Int(1, 9, default=4)}
    assert [p["n"] for p, _ in imported("x,n,loss\n0,,1\n0.5,,1\n1,2,1\n", space)] == [4, 4, 2]
    assert [p["n"] for p, _ in imported("x,n,loss\n0,3,1\n0.5,,1\n1,2,1\n", space)] == [3, 2]
    assert "line 3: 'n' is empty" in caplog.text
