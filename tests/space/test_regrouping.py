import pytest

import parbo
from parbo import Float, Int, Study

OTHERS = {"f": len, "text": "a, b: {'", "deep": {"betas": (0.9, 0.99)}, 0: None}


def space_with(layers):
    return {"x": Float(0, 1), "net": {"inner": {"layers": layers, **OTHERS}}}


def test_a_member_of_a_fixed_dict_becomes_a_parameter_and_old_results_keep_its_value():
    with Study(space_with(4), path="s") as study:
        study.add({"x": 0.5}, 1)
    with Study(space_with(Int(1, 6, default=2)), path="s") as study:
        assert study.best.params == space_with(4) | {"x": 0.5}
    assert parbo.load("s").best.params["net"]["inner"]["layers"] == 4


def test_the_last_parameter_of_a_dict_is_fixed_and_only_its_results_count():
    with Study(space_with(Int(1, 6)), path="s") as study:
        for layers in (1, 2, 3):
            study.add({"x": 0.5, "net.inner.layers": layers}, layers)
    with pytest.raises(ValueError, match=r"'net\.inner\.layers' has changed .from searched to 2"):
        Study(space_with(2), path="s")
    with Study(space_with(2), path="s", allow_changes=True) as study:
        assert study.best.params == space_with(2) | {"x": 0.5}
    assert parbo.load("s").best.value == 2
