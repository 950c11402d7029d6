import json
import math

import pytest

import parbo
from tests.support import cli, states

SWEEP = """
goals = "max"
path = "bread"
sampler = "grid"
grid_points = 6
{}
[space]
hours = {{ int = [1, 6] }}
"""


def ask(*arguments):
    return [json.loads(line) for line in cli("ask", *arguments).splitlines()]


def test_a_study_is_driven_from_the_shell(write):
    write("bread.toml", SWEEP.format("enqueue = [{ hours = 4 }]"))
    assert ask("bread.toml")[0]["params"] == {"hours": 4}
    assert [trial["id"] for trial in ask("bread", "--count", "3")] == [1, 2, 3]
    assert cli("tell", "bread", "0", "-1e-3") == "trial 0: -0.001 | best -0.001\n"
    cli("tell", "bread.toml", "1", '{"value": 2, "crust": "dark"}')
    cli("tell", "bread", "2", "--failed", "the oven broke")
    assert states(parbo.load("bread")) == ["done", "done", "failed", "running"]
    assert "Asked   trial 3: hours=" in cli("status", "bread")
    assert json.loads(cli("export", "bread", "--format", "json"))[1]["metrics"]["crust"] == "dark"
    assert len(ask("bread", "-n", "9")) == 2
    assert "widen the space" in cli("ask", "bread", expect=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0", "1,5"], "neither a number nor a JSON object"),
        (["0", '{"taste": 1}'], "has no 'value'"),
        (["0"], "either the result"),
        (["0", "1", "--failed", "why"], "either the result"),
        (["7", "1"], "trial 7 is not from this study"),
    ],
)
def test_a_slip_costs_no_trial(write, arguments, message):
    ask(str(write("bread.toml", SWEEP.format(""))))
    assert message in cli("tell", "bread", *arguments, expect=2)
    assert states(parbo.load("bread")) == ["running"]


def test_a_rule_in_code_is_never_ignored(write):
    write("bread_rule.py", "def even(params): return params['hours'] % 2 == 0")
    write("bread.toml", SWEEP.format('valid = "bread_rule.py:even"'))
    assert {trial["params"]["hours"] for trial in ask("bread.toml", "-n", "6")} == {2, 4, 6}
    assert "give its sweep file" in cli("ask", "bread", expect=2)
    with parbo.Study({"n": parbo.Int(1, 9)}, path="from-python", valid=bool) as study:
        study.ask()
    cli("tell", "from-python", "0", "1.5")
    assert "uses code for 'valid'" in cli("ask", "from-python", expect=2)


def test_a_study_from_python_keeps_its_definition():
    space = {"f": parbo.Choice([math.sin, math.cos]), "layers": [1, 2]}
    options = {"path": "study", "constraints": {"cost": (None, 1)}, "max_step": 9}
    with parbo.Study(space, objective_version="1", **options) as study:
        study.add({"f": math.sin}, {"value": 1, "cost": 0})
    assert ask("study")[0]["params"] == {"f": "<math.cos>", "layers": [1, 2]}
    assert parbo.load("study").history.definition == study.history.definition


@pytest.mark.slow
def test_asks_side_by_side_take_turns(write, start):
    write("bread.toml", SWEEP.format(""))
    processes = [start("-m", "parbo", "ask", "bread.toml") for _ in range(4)]
    assert sorted(json.loads(p.communicate()[0])["id"] for p in processes) == [0, 1, 2, 3]


def test_the_folder_remembers_the_search_of_its_sweep_file(write):
    ask(str(write("bread.toml", SWEEP.format("").replace("points = 6", "points = 2"))))
    assert len(ask("bread", "-n", "5")) == 1


def test_a_result_can_be_corrected(write):
    ask(str(write("bread.toml", SWEEP.format(""))), "-n", "2")
    cli("tell", "bread", "0", "75")
    cli("tell", "bread", "1", "8")
    assert "replace" in cli("tell", "bread", "0", "7.5", expect=2)
    assert cli("tell", "bread", "0", "7.5", "--replace") == "trial 0: 7.5 | best 8\n"
