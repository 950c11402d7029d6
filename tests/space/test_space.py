import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parbo import Choice, Float, Int, Ordinal, Study
from parbo.space.space import Space

reals = st.floats(-1e300, 1e300)
positives = st.floats(1e-300, 1e300)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
listed = st.lists(scalars | st.tuples(scalars, scalars), min_size=1, max_size=6).map(
    lambda values: list({(type(v), v): v for v in values}.values())
)


def ranges(values):
    return st.lists(values, min_size=2, max_size=2).map(sorted)


parameters = st.one_of(
    ranges(reals).map(lambda ends: Float(*ends)),
    ranges(positives).map(lambda ends: Float(*ends, log=True)),
    st.builds(
        lambda ends, log, step: Int(*ends, log=log, step=step),
        ranges(st.integers(1, 10**9)),
        st.booleans(),
        st.integers(1, 50),
    ),
    ranges(st.integers(-(10**14), 10**14)).map(lambda ends: Int(*ends)),
    ranges(st.integers(-(10**6), 10**6)).map(lambda e: Float(e[0] / 100, e[1] / 100, step=0.05)),
    listed.map(Choice),
    listed.map(Ordinal),
)


@given(st.lists(parameters, min_size=1, max_size=4), st.lists(st.floats(0, 1), min_size=4))
def test_any_point_decodes_to_params_that_survive_every_round_trip(kinds, units):
    space = Space({f"p{index}": kind for index, kind in enumerate(kinds)} | {"fixed": (1, "a")})
    point = np.array(units[: len(kinds)])
    params = space.decode(point)
    assert repr(space.check(params)) == repr(params)
    described = Space.from_description(json.loads(json.dumps(space.describe())))
    restored = described.restore(json.loads(json.dumps(space.store(params))))
    assert repr(restored | described.fixed) == repr(params)
    for again in (np.array(space.encode(params)), space.snap(point[None])[0]):
        for name, value in space.decode(again).items():
            if isinstance(space.entries[name], Float):
                kind = space.entries[name]
                assert value == pytest.approx(params[name], abs=1e-9 * (kind.high - kind.low))
            else:
                assert repr(value) == repr(params[name])


@pytest.mark.parametrize(
    "kind", [Float(1e-4, 0.2, log=True), Float(-3.07596, 0.32121), Int(1, 10, log=True), Int(-3, 3)]
)
def test_both_ends_are_reached_exactly_and_never_passed(kind):
    values = [kind.from_unit(unit) for unit in (0.0, 1e-17, 1 - 1e-16, 1.0)]
    assert (values[0], values[-1]) == (kind.low, kind.high)
    assert [kind.check(value) for value in values] == values


def test_every_integer_gets_an_equal_share():
    values = [Int(0, 10, step=3).from_unit(u) for u in np.linspace(0.0005, 0.9995, 1000)]
    assert {v: values.count(v) for v in set(values)} == {0: 250, 3: 250, 6: 250, 9: 250}


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(0, 30), st.integers(-9, 9))
def test_stepped_floats_are_the_numbers_that_a_person_would_write(low, step, count, exponent):
    written = [float(f"{low + index * step}e{exponent}") for index in range(count + 1)]
    step = float(f"{step}e{exponent}")
    stepped, computed = Float(written[0], written[-1], step=step), np.arange(count + 1) * step
    assert repr(list(stepped.grid(1000))) == repr(written)
    assert [stepped.from_unit(stepped.to_unit(value)) for value in written] == written
    for kind in (stepped, Ordinal(written)):
        assert [kind.check(value) for value in computed + written[0]] == written
    assert list(map(Ordinal(computed + written[0]).key, written)) == list(range(count + 1))


@pytest.mark.parametrize(
    ("values", "near"), [([0, 1e-12], 1e-14), ([0.999999, 1], 0.99999999), ([10**13], 10**13 + 1)]
)
def test_a_number_that_really_differs_is_not_a_listed_one(values, near):
    with pytest.raises(ValueError, match="not one of"):
        Ordinal(values).check(near)


def test_the_default_point_takes_the_centre_where_there_is_no_default():
    space = {"a": Float(1, 100, log=True), "b": Choice([1, None], default=None), "c": 3}
    space |= {"d": Int(1, 9, default=2.0), "e": Float(0, 1, default=1, when={"b": [1]})}
    assert Space(space).default_params() == {"a": pytest.approx(10), "b": None, "c": 3, "d": 2}
    assert Space({"a": Float(0, 1), "b": Choice([None])}).default_params() is None


def test_a_list_of_dicts_is_the_same_space():
    entries = [
        {"name": "a", "type": "continuous", "domain": (0.1, 5), "scale": "log", "num_grid": 5},
        {"name": "b", "type": "integer", "domain": (0, 5), "default": 2},
        {"name": "c", "type": "discrete", "domain": (1, 2, 4)},
        {"name": "d", "type": "categorical", "domain": (True, False)},
        {"name": "e", "type": "fixed", "domain": "rbf"},
    ]
    same = {"a": Float(0.1, 5, log=True), "b": Int(0, 5, default=2), "c": Ordinal([1, 2, 4])}
    same |= {"d": Choice([True, False]), "e": "rbf"}
    assert Space(entries).describe() == Space(same).describe()
    assert Space(entries).grid_points == {"a": 5}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(1, 0), "swap them"),
        (lambda: Float(0, 1, log=True), "needs low > 0"),
        (lambda: Float(0, math.inf), "finite"),
        (lambda: Float(math.nan, 1), "finite"),
        (lambda: Float("1e-5", 1), "without quotes"),
        (lambda: Float(-1e308, 1e308), "narrow it"),
        (lambda: Int(0.4, 10, log=True), "whole number"),
        (lambda: Int(0, 10, step=0), "at least 1"),
        (lambda: Int(0, 10**30), "at most"),
        (lambda: Float(0, 1, step=0), "above 0"),
        (lambda: Float(0, 1, step=1e-15), "too fine"),
        (lambda: Float(0, 1, step=0.1, default=0.26), "default: .*the nearest is 0.3"),
        (lambda: Float(0, 1, default=2), "default: 2.0 is outside"),
        (lambda: Int(1, 5, default=0), "default: .*at least 1"),
        (lambda: Choice(["a"], default=None), "default: None is not one of"),
        (lambda: Choice([]), "empty"),
        (lambda: Choice("abc"), "must be a list"),
        (lambda: Choice({"a", "b"}), "no fixed order"),
        (lambda: Choice(["a", "a"]), "listed twice"),
        (lambda: Choice(range(10**12)), "limit is 10,000"),
        (lambda: Space({}), "empty"),
        (lambda: Space({1: Float(0, 1)}), "must be text"),
        (lambda: Space({"x": (0, 1)}), "nothing to search"),
        (lambda: Space({"x": Float}), "parameter 'x'.*call it"),
        (lambda: Space({f"x{i}": Float(0, 1) for i in range(1001)}), "limit is 1,000"),
        (lambda: Space([{"name": "x", "type": "continous", "domain": (0, 1)}]), "'continuous'"),
        (lambda: Space([{"name": "x", "type": "integer", "domain": (5, 1)}]), "parameter 'x'"),
        (lambda: Space([{"name": "x", "domain": (0, 1)}]), "entry 1"),
        (lambda: Space([{"name": "x", "type": "fixed", "domain": 1}] * 2), "defined twice"),
    ],
)
def test_mistakes_get_one_line_with_the_remedy(make, message):
    with pytest.raises((ValueError, TypeError), match=message) as caught:
        make()
    assert "\n" not in str(caught.value)


class Model:
    def __init__(self, depth):
        self.depth = depth


def awkward_choices():
    scalars = [1, 1.0, True, None, "1", (1,), [1], {"a": 1}, math.inf, "\udc80"]
    return [*scalars, Model, len, np.sin, lambda x: x, lambda x: -x, Model(1), Model(2)]


def test_choices_keep_their_very_value_and_type_across_a_resume():
    first = awkward_choices()
    study = Study({"c": Choice(first)}, path="s", seed=0)
    chosen = [study.tell(study.ask(), 1.0).params["c"] for _ in first]
    positions = [[value is c for value in first].index(True) for c in chosen]
    assert sorted(positions) == list(range(len(first)))

    second = awkward_choices()
    resumed = Study({"c": Choice(second[::-1])}, path="s")
    assert all(t.params["c"] is second[i] for t, i in zip(resumed.trials, positions, strict=True))
