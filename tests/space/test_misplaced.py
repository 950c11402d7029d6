import argparse
import dataclasses
import functools

import optuna
import pytest
from scipy import stats

from parbo import Choice, Float, Int, Ordinal
from parbo.space.space import Space

RATE = Float(0, 1)


@dataclasses.dataclass
class Config:
    rate: object


class Model:
    def __init__(self, rate):
        self.rate = rate


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ([64, Int(8, 64)], "inside a list"),
        ((RATE,), "inside a tuple.*comma"),
        ({"layers": [{"rate": RATE}]}, "'inner.layers'.*inside a list"),
        (Model(RATE), "inside a Model"),
        (Config(RATE), "inside a Config"),
        (argparse.Namespace(rate=RATE), "inside a Namespace"),
        (functools.partial(print, rate=RATE), "inside a partial"),
        (Choice([{"rate": RATE}, None]), "when="),
        (Ordinal([0, RATE]), "when="),
        (stats.loguniform(1e-3, 1), "another library's"),
        (Choice([0, stats.uniform()]), "another library's"),
        ({"rate": optuna.distributions.FloatDistribution(0, 1)}, "another library's"),
        ({"grid_search": [1, 2]}, "another library's"),
    ],
)
def test_what_was_meant_to_be_searched_never_becomes_a_fixed_value(entry, message):
    with pytest.raises(TypeError, match=message):
        Space({"x": RATE, "inner": entry})


def test_a_distribution_that_is_meant_as_a_value_is_kept():
    priors = [stats.norm(), stats.expon()]
    space = Space({"prior": Choice(priors, default=priors[1]), "config": Config(priors[0])})
    assert space.default_params()["prior"] is priors[1]
