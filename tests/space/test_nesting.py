import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import parbo
from parbo import Choice, Float, Int, Study
from parbo.space.notations import from_table
from parbo.space.space import Space
from tests.support import QUIET

NESTED = {
    "model.width": Int(1, 4, default=3),
    "optimizer": {
        "kind": Choice(["adam", "sgd"], default="adam"),
        "extra": {"momentum": Float(0, 1, default=0.9, when={"kind": "sgd"})},
        "betas": {"first": 0.9},
    },
    "weights": {0: 1, 1: Float(1, 9, when={"optimizer.kind": "adam"})},
}
trees = st.recursive(
    st.sampled_from([Float(0, 1), Choice([{"a": 1}, None], default=None), 3, {"b": {"c": 1}}]),
    lambda inner: st.dictionaries(st.sampled_from(["a", "b", "c.d", 0]), inner, min_size=1),
    max_leaves=6,
)


def shape(tree):
    is_dict = isinstance(tree, dict) and "(" in repr(tree)
    return {key: shape(value) for key, value in tree.items()} if is_dict else None


def has_shape(params, keys):
    if keys is None:
        return True
    return list(params) == list(keys) and all(has_shape(params[k], keys[k]) for k in keys)


@pytest.mark.slow
@given(trees)
def test_params_have_the_shape_of_the_space_and_survive_every_round_trip(tree):
    given = {"x": Float(0, 1, default=0.5), "tree": tree}
    space = Space(given)
    params = space.default_params()
    assert has_shape(params, shape(given))
    assert space.nest(space.flat(params)) == space.check(space.flat(params)) == params
    described = Space.from_description(json.loads(json.dumps(space.describe())))
    for copy in (described, Space(space), pickle.loads(pickle.dumps(space))):
        assert copy.describe() == space.describe()
        assert copy.check(copy.restore(space.store(params))) == params


def test_the_objective_gets_nested_dicts_of_its_own_and_dotted_names_as_they_are():
    seen = []

    def objective(params):
        seen.append(json.dumps(params))
        return len(params["optimizer"].pop("kind"))

    study = parbo.minimize(objective, NESTED, trials=6, path="s", **QUIET)
    assert study.trials[0].params == {
        "model.width": 3,
        "optimizer": {"kind": "adam", "extra": {}, "betas": {"first": 0.9}},
        "weights": {0: 1, 1: 5},
    }
    assert [json.loads(json.dumps(t.params)) for t in study.trials] == list(map(json.loads, seen))
    assert [t.params for t in parbo.load("s").trials] == [t.params for t in study.trials]
    assert "params.optimizer.kind" in study.to_dataframe()


@pytest.mark.parametrize("partial", [{"optimizer": {"kind": "sgd"}}, {"optimizer.kind": "sgd"}])
def test_a_partial_point_takes_the_defaults_of_its_active_parameters(partial):
    params = Study(NESTED).enqueue(partial).params
    assert (params["optimizer"]["extra"], params["weights"]) == ({"momentum": 0.9}, {0: 1})


def test_a_whole_name_in_a_condition_goes_before_a_neighbours():
    inner = {"kind": Choice(["a", "b"]), "x": Float(0, 1, when={"kind": "a"})}
    assert Space({"kind": Choice(["a"]), "in": inner}).searched["in.x"].when == {"kind": ["a"]}
    assert Space({"in": inner}).searched["in.x"].when == {"in.kind": ["a"]}


def test_a_table_may_be_a_group():
    group = from_table({"n": {"int": [1, 6], "default": 2}, "kind": "gelu"})
    assert group == {"n": Int(1, 6, default=2), "kind": "gelu"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Space({"a.b": 1, "a": {"b": Float(0, 1)}}), "both named 'a.b'"),
        (lambda: Space({"a.b": 1, "a": {"b": {"c": Float(0, 1)}}}), "both named 'a.b'"),
        (lambda: Space({"a": {(1, 2): Float(0, 1)}}), "must be text.* in 'a'"),
        (lambda: Space(NESTED).check({"optimizer": {"knd": 1}}), "mean 'optimizer.kind'"),
        (lambda: Space(NESTED).check({"weights": {1: 2}, "weights.1": 3}), "given twice"),
        (lambda: from_table({"n": {"int": [1, 6]}, "k": [1, 2]}), "k: a bare list"),
    ],
)
def test_mistakes_name_the_place(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
