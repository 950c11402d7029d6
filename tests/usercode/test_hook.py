import importlib
import inspect
import json
import shutil
import sys

import pytest

from parbo.usercode import hook
from parbo.usercode.modules import sources_of
from parbo.usercode.snapshot import for_children

SCRIPT = '''
"""Its docstring."""
from __future__ import annotations
import json, multiprocessing, sys
from nets.deep import size

def work(queue):
    queue.put(size.N)

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    context.Process(target=work, args=[queue]).start()
    facts = [__doc__, __file__, __spec__, __package__, sys.argv, sys.path[0]]
    print(json.dumps([queue.get(), *facts]))
'''


@pytest.fixture(autouse=True)
def serve_nothing_afterwards():
    yield
    hook.serve({})


@pytest.fixture
def project(write, tmp_path):
    write("project/train.py", SCRIPT)
    write("project/nets/__init__.py", "")
    write("project/nets/deep/size.py", "from unit import ONE\nN = ONE\ndef old(): pass")
    write("project/unit.py", "ONE = 1")
    sys.path.insert(0, str(tmp_path / "project"))
    return tmp_path / "project"


def edit(project):
    for file in project.rglob("*.py"):
        file.write_text("raise SystemExit('the edit was run')")


@pytest.mark.parametrize("change", [edit, shutil.rmtree])
def test_imports_keep_to_the_served_text_under_its_own_path(project, change):
    sources = sources_of(["nets.deep", "json", "numpy"])
    assert sources.roots == [str(project)]
    hook.serve(sources.files)
    change(project)
    size = importlib.import_module("nets.deep.size")
    assert (size.N, size.__file__) == (1, str(project / "nets/deep/size.py"))
    assert inspect.getsource(size.old) == "def old(): pass\n"
    assert sources_of(["nets"]) == sources


def test_other_text_replaces_a_module(project):
    for number in (2, 3):
        hook.serve({str(project / "unit.py"): b"ONE = %d" % number})
        assert number == importlib.import_module("unit").ONE


def test_a_served_file_does_not_hide_a_module_that_comes_first(project, write, tmp_path):
    hook.serve(sources_of(["unit"]).files)
    sys.path.insert(0, str(write("first/unit.py", "ONE = 5").parent))
    assert importlib.import_module("unit").ONE == 5


@pytest.mark.slow
@pytest.mark.parametrize("change", [edit, shutil.rmtree])
def test_a_script_and_its_children_run_as_they_did_from_disk(project, python, tmp_path, change):
    expected, _ = python(project / "train.py", "--fast")
    variables = for_children(sources_of(["train"]).files, tmp_path / "private")
    change(project)
    assert python(project / "train.py", "--fast", **variables) == (expected, "")
    assert json.loads(expected)[:2] == [1, "Its docstring."]


def test_another_sitecustomize_still_runs(write, python, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write("site/sitecustomize.py", "print('mine')").parent))
    assert python("-c", "pass", **for_children({}, tmp_path)) == ("mine\n", "")
