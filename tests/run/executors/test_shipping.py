"""What `pack` finds in the user's code. test_same_call.py shows it at work."""

import ast
import importlib
import sys

import pytest

from parbo.run.executors.ray import script_effects
from parbo.run.executors.ray.shipping import pack
from parbo.space.space import Space
from tests.support import PLANE


@pytest.fixture
def module(write, tmp_path):
    def module(text):
        write("mine.py", text)
        sys.path.insert(0, str(tmp_path))
        return importlib.import_module("mine")

    return module


@pytest.mark.parametrize(
    ("body", "uses"),
    [
        ("import ray; ray.data.range(1)", True),
        ("from ray import data", True),
        ("from ray.data import range", True),
        ("import ray; print('ray.data', ray.get(params.data))", False),
    ],
)
def test_ray_data_is_noticed_in_code_and_not_in_text(module, body, uses):
    objective = module(f"def objective(params):\n    {body}").objective
    assert pack(objective, Space(PLANE)).uses_ray_data == uses


MODULE = """
    import threading
    device, rate, table, is_ready, lock = "cpu", 1, {}, False, None
    def set_rate(new):
        _store(new)
    def _store(new):
        global rate
        rate = new
    def connect():
        global is_ready, lock
        is_ready, lock = True, threading.Lock()
    """


@pytest.mark.parametrize(
    ("script", "carried"),
    [
        ("import mine as m; m.rate = 2", {"rate": 2}),
        ("import mine; mine.set_rate(2)", {"rate": 2}),
        ("from mine import table; table.update(a=1)", {"table": {"a": 1}}),
        ("import mine; repr(mine.device); mine.connect()", {}),
        ("import mine, types; self = types.SimpleNamespace(); self.device = 0", {}),
    ],
)
def test_just_what_a_script_may_have_set_is_carried(module, script, carried):
    mine = module(MODULE)
    exec(script, {})
    found = script_effects.assignments(ast.parse(script), [mine])
    assert {each.name: each.value for each in found} == carried
