import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parbo.sweep.output import Matches, check_patterns

LOSS = r"loss: (\S+)"


def read(pieces, pattern=LOSS):
    """The steps and the result, from pieces of output that each say whether they are errors."""
    steps = []
    patterns = check_patterns({"loss": pattern}, ["loss"])
    reader = Matches(patterns, "loss", lambda *step: steps.append(step))
    for text, is_error in pieces:
        reader.read(text, is_error)
    return steps, reader.result()["loss"]


@pytest.mark.parametrize(
    "text",
    [
        "loss: 2\nloss: 1\n",
        "loss: 2\r\nloss: 1",
        "\x1b[32mloss: 2\x1b[0m\nloss: n/a\nloss: \x1b[1m1\x1b[0m\n",
        "\r10% loss: 9\r100% loss: 2\n\r10% loss: 9\r100% loss: 1\n\r10% loss: 9",
        "loss: 2\n\rinner bar loss: 9\x1b[A\n\rinner bar loss: 9\x1b[Aloss: 1\nloss: 9\r",
    ],
)
@settings(max_examples=25)
@given(cut=st.integers(0, 80))
def test_only_whole_lines_count_however_they_arrive(text, cut):
    assert read([(text[:cut], False), (text[cut:], False)]) == ([(1, 2), (2, 1)], 1)


def test_a_bar_in_one_stream_does_not_join_a_line_in_the_other():
    pieces = [("\rloss: 9", True), ("loss: 2\n", False), ("\rloss: 1\n", True), ("bye\n", False)]
    assert read(pieces) == ([(1, 2), (2, 1)], 1)


def test_a_group_can_name_the_step():
    pattern = rf"epoch (?P<step>\d+) {LOSS}"
    assert read([("epoch 7 loss: 2\nepoch 8 loss: 1\n", False)], pattern) == ([(7, 2), (8, 1)], 1)
