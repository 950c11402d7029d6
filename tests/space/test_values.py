import collections
import dataclasses
import enum
import functools
import logging
import math

import numpy as np
import pytest

from parbo import Choice
from parbo.space.values import keeping_forms, may_stand_for, stored


@dataclasses.dataclass(slots=True)
class Penalty:
    lambda_: float


class Small:
    class Config: ...

    class Kind(enum.Enum):
        A = 1


class Large:
    class Config: ...

    class Kind(enum.Enum):
        A = 1


Adam, Sgd = collections.namedtuple("Adam", "rate"), collections.namedtuple("Sgd", "rate")


def local_class(size):
    class Local:
        width = size

    return Local


def holding_itself(item):
    items = [item]
    items.append(items)
    return items


@pytest.mark.parametrize(
    "make",
    [
        Penalty,
        np.random.default_rng,
        np.random.RandomState,
        local_class,
        holding_itself,
        lambda n: local_class(n)(),
        lambda n: (Small, Large)[n].Config,
        lambda n: (Small, Large)[n].Config(),
        lambda n: (Small, Large)[n].Kind.A,
        lambda n: (Adam, Sgd)[n](0.1),
        lambda n: (lambda x: x + 1, lambda x: x - 1)[n],
        lambda n: lambda: n,
        lambda n: functools.partial(max, n),
        lambda n: str(n).join,
        lambda n: logging.getLogger(f"choice{n}"),
        lambda n: collections.OrderedDict.fromkeys(["ab", "ba"][n]),
        lambda n: np.eye(2000, 2)[:: (1, -1)[n]],
    ],
)
def test_choices_are_told_apart_and_found_again(make):
    choice = Choice([make(0), make(1)])
    assert [choice.key(make(n)) for n in (0, 1)] == [0, 1]


def test_an_object_keeps_its_form_through_what_a_run_does_to_it():
    model, log = Penalty(1.0), []
    before = stored(model), stored(log, is_fixed=True)
    with keeping_forms([model], [log]):
        model.lambda_ = 2.0
        log.append(1)
    assert (stored(model), stored(log, is_fixed=True)) == before
    model.lambda_ = 3.0
    assert stored(model) != before[0]


@pytest.mark.parametrize(
    ("old", "value", "may"),
    [
        ("<Penalty 0123abcd>", Penalty(1), True),
        ("<Other 0123abcd>", Penalty(1), False),
        ("(1, <lambda 0123abcd>)", (1, lambda: 0), True),
        ("(2, <lambda 0123abcd>)", (1, lambda: 0), False),
        ("<models.Config>", Small.Config, True),
        ("<isclose 0123abcd>", math.isclose, True),
        ("Kind.A", Small.Kind.A, True),
        ("(0.1,)", Adam(0.1), True),
        ("(0.2,)", Adam(0.1), False),
    ],
)
def test_a_form_of_format_1_stands_for_a_value_with_its_literals_and_names(old, value, may):
    assert may_stand_for({"python": old}, stored(value)) == may
