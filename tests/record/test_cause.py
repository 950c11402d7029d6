import json
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from urllib.error import HTTPError

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parbo.record.cause import cause_of_exception, cause_of_text


def cause(function, *arguments):
    try:
        function(*arguments)
    except BaseException as error:
        return cause_of_exception(error)
    raise AssertionError("it did not fail")


def throw(error):
    raise error


def load():
    assert not load


def train():
    assert not train


def caught(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error


def wrap(function):
    raise RuntimeError("training failed") from caught(function)


def together(*functions):
    raise ExceptionGroup("unhandled errors", [caught(function) for function in functions])


def groups(*causes):
    """For each cause, the position of the first one in its group."""
    keys = [found.group for found in causes]
    return [keys.index(key) for key in keys]


def test_errors_from_one_place_are_one_cause_whatever_they_say():
    missing = [cause(Path(tempfile.mktemp()).read_text) for _ in range(5)]
    assert groups(*missing) == [0] * 5
    assert missing[0].type == "FileNotFoundError"
    assert missing[0].place.startswith("test_cause.py:")
    assert ", through pathlib.py:" in missing[0].place or "_local.py" in missing[0].place


def test_the_same_error_from_two_places_is_two_causes():
    assert groups(cause(load), cause(train), cause(load)) == [0, 1, 0]
    assert groups(cause(lambda: json.loads("")), cause(json.loads, "")) == [0, 1]


def test_a_wrapper_does_not_hide_what_went_wrong():
    causes = [cause(wrap, function) for function in (load, train, lambda: 1 / 0, load)]
    assert groups(*causes) == [0, 1, 2, 0]
    assert causes[2].summary == (
        "RuntimeError: training failed; after ZeroDivisionError: division by zero"
    )


def test_a_group_of_exceptions_is_known_by_its_members_in_any_order_and_number():
    members = [(load,), (train,), (load, load), (load, train), (train, load, train)]
    assert groups(*(cause(together, *functions) for functions in members)) == [0, 1, 0, 3, 3]
    assert cause(together, lambda: together(load)).group == cause(load).group
    unraised = [ExceptionGroup("g", [kind("x")]) for kind in (KeyError, OSError)]
    assert groups(*(cause(throw, group) for group in unraised)) == [0, 1]


@pytest.mark.parametrize(
    "error",
    [
        lambda code, n: HTTPError(f"http://127.0.0.{n}/", code, "no", None, None),
        lambda code, n: OSError(f"{code} Client Error: no for url: http://host/{n}"),
        lambda code, n: RuntimeError(f"HTTP {code} from shard {n}"),
        lambda code, n: RuntimeError(f"Error code: {code} - request {n}"),
        lambda code, n: RuntimeError(f"shard {n}: status_code={code}"),
        lambda code, n: subprocess.CalledProcessError(code, ["tool", str(n)]),
    ],
)
def test_a_status_code_tells_causes_apart_and_other_numbers_do_not(error):
    errors = [error(404, 401), error(503, 401), error(404, 502)]
    assert groups(*(cause(throw, made) for made in errors)) == [0, 1, 0]
    assert groups(*(cause_of_text(str(made)) for made in errors)) == [0, 1, 0]


def test_a_summary_goes_on_past_an_empty_or_generic_first_line():
    assert cause(throw, ValueError("\n\nAll fits failed.\n  -----\n  Bad C")).summary == (
        "ValueError: All fits failed. Bad C"
    )
    assert cause_of_text("Failed:\n  disk full\nretry later").summary == (
        "Failed: disk full retry later"
    )


SCRIPT = """
import sys
from concurrent.futures import ProcessPoolExecutor

def load():
    assert len(sys.argv) > 5

def train():
    raise ValueError("bad rate")

if __name__ == "__main__":
    print("epoch 1: error 0.5", file=sys.stderr)
    with ProcessPoolExecutor(1) as pool:
        pool.submit(globals()[sys.argv[1]]).result()
"""


@pytest.mark.slow
def test_a_command_is_known_by_the_traceback_of_its_child(write):
    def stderr(folder, function):
        command = [sys.executable, write(f"{folder}/train.py", SCRIPT), function]
        return subprocess.run(command, capture_output=True, text=True, check=False).stderr

    bare = stderr("a", "load")
    texts = [bare, stderr("b", "train"), stderr("c", "load")]
    texts += [textwrap.indent(bare, margin) for margin in ("    ", "[rank1]: ")]
    causes = [cause_of_text(text, "exit") for text in texts]
    assert groups(*causes) == [0, 1, 0, 0, 0]
    assert "AssertionError: assert len(sys.argv) > 5" in causes[0].summary
    assert "train.py:6 in load" in causes[0].place


@pytest.mark.parametrize(
    ("stderr", "summary"),
    [
        ("Loading\nError in f(x) : bad\nExecution halted", "Error in f(x) : bad Execution halted"),
        ("step 1\nstep 2\nmesh too coarse\n\n", "mesh too coarse"),
        ("go\njava.io.IOException: closed\n\tat A.b(A.java:3)", "java.io.IOException: closed"),
        ("", ""),
    ],
)
def test_another_language_is_known_by_its_complaint(stderr, summary):
    assert cause_of_text(stderr, "exit").summary == summary


def test_words_that_differ_in_numbers_and_paths_are_one_cause():
    texts = [
        "no /tmp/ab/x.pt, 2.5 GiB",
        "no /scratch/cd/x.pt, 12 GiB",
        "exit code 1",
        "exit code 9",
    ]
    assert groups(*map(cause_of_text, texts)) == [0, 0, 2, 3]


PIECES = ['  File "a.py", line 1, in f', "Traceback (most recent call last):", "  | ", "E: x", ""]


@given(st.lists(st.sampled_from(PIECES) | st.text()).map("\n".join))
def test_any_text_has_a_short_cause_on_one_line(text):
    found = cause_of_text(text)
    assert len(found.summary) < 400
    assert "\n" not in found.summary
    assert found.group == cause_of_text(text).group
