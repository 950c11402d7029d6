"""`current_trial()` in an objective that is called by hand."""

import tempfile
from types import SimpleNamespace

import pytest

import parbo


@pytest.fixture(autouse=True)
def folders_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def folder():
    return parbo.current_trial().folder


def through_a_helper(params):
    return folder(), folder()


def as_attributes(params):
    params = SimpleNamespace(**params)
    return parbo.current_trial().folder, parbo.current_trial().folder


class Model:
    def train(self, params):
        return folder(), *[parbo.current_trial().folder for _ in range(1)]


@pytest.mark.parametrize(
    ("objective", "params"), [(through_a_helper, {}), (as_attributes, {}), (Model().train, {})]
)
def test_each_call_has_one_new_empty_folder(objective, params):
    def main(config):
        return [objective(params), objective(params)]

    (first, again), (second, _) = main({})
    assert first == again != second
    assert list(second.iterdir()) == []


def test_the_top_level_of_a_script_gets_a_new_one_each_time():
    script = {"parbo": parbo}
    exec("a = parbo.current_trial(); b = parbo.current_trial()", script)
    assert script["a"].folder != script["b"].folder
    assert (script["a"].node.rank, script["a"].node.count) == (0, 1)
