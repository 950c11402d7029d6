import argparse
import importlib
import json
import linecache
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from parbo.usercode.version import changes, option_digests, own_changes, parts_of
from tests.usercode import scripts

# Runs the script in each folder as the main program, and prints the parts of its objective.
SURVEYOR = """
import json, os, runpy, sys
from parbo.usercode.version import parts_of
for folder in sys.argv[1:]:
    os.chdir(folder)
    sys.path.insert(0, folder)
    def show(objective): print(json.dumps(parts_of(objective)))
    runpy.run_path(os.path.join(folder, "main.py"), {"show": show}, "__main__")
    sys.path.pop(0)
    for name in ("h", "h1", "h2", "a", "a.b"):
        sys.modules.pop(name, None)
"""


def surveyed(cases, root, number, hash_seed, remark=""):
    folders = [Path(root, str(index)).resolve() for index in range(len(cases))]
    for folder, (_, script) in zip(folders, cases, strict=True):
        filled = re.sub("@@|@", lambda at: "@" if at[0] == "@@" else str(number), script)
        main, *others = re.split(r"\n--- (\S+)\n", filled)
        files = {"main.py": f"{main}\nshow(f)"} | dict(zip(others[::2], others[1::2], strict=True))
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(remark + text.replace("\n", "\n" + remark))
    done = subprocess.run(
        [sys.executable, "-B", "-c", SURVEYOR, *map(str, folders)],
        env=os.environ | {"PYTHONHASHSEED": hash_seed},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def differences(old, new):
    return changes(old, {}, new, {})


@pytest.mark.parametrize(
    "cases",
    [
        pytest.param(scripts.PLAIN, id="plain", marks=pytest.mark.slow),
        pytest.param(scripts.SCIENTIFIC, id="scientific", marks=pytest.mark.extended),
        pytest.param(scripts.TORCH, id="torch", marks=pytest.mark.extended),
    ],
)
def test_a_change_is_named_and_a_moved_script_with_new_comments_is_none(cases):
    if cases is scripts.TORCH:
        pytest.importorskip("torch")
    first = surveyed(cases, "first", 1, "1")
    moved = surveyed(cases, "and/moved", 1, "2", remark="# a remark\n\n")
    edited = surveyed(cases, "first", 2, "1")
    wrong = []
    for (name, script), was, same, other in zip(cases, first, moved, edited, strict=True):
        is_named = any(found.startswith(name) for found in differences(was, other))
        if differences(was, same) or not is_named:
            wrong.append((script, differences(was, same), differences(was, other)))
    assert wrong == []


class Notebook:
    """Runs cells as IPython does, with their text in `linecache` under a new name each time."""

    def __init__(self):
        self.names, self._cells = {"__name__": "__main__"}, 0

    def run(self, text):
        self._cells += 1
        name = f"<cell {id(self)} {self._cells}>"
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
        exec(compile(text, name, "exec"), self.names)
        return parts_of(self.names["f"])


def test_a_cell_that_is_run_again_is_no_change_until_a_value_is():
    cell = "class C:\n    def g(s): return config['k']\nc = C()\ndef f(p): return c.g(), C\n"
    notebook = Notebook()
    first = notebook.run("config = {'k': 0}\n" + cell)
    assert notebook.run("# Again.\n" + cell) == first
    assert notebook.run(cell.replace("c = C()\n", "")) == first  # c is of the earlier class
    assert differences(first, notebook.run("config['k'] = 100")) == ["the variable config['k']"]


def test_docstrings_annotations_and_code_that_is_not_reached_do_not_count():
    plain = Notebook().run("def other(): return 1\ndef f(p): return p + 1\n")
    dressed = 'def other(): return 2\ndef f(p: dict) -> int:\n    "Words."\n    return (p\n + 1)\n'
    assert Notebook().run(dressed) == plain


@pytest.mark.parametrize(
    "cell",
    [
        "def f(p): return p.eval()\ndef main(): return BUDGET",
        "import parbo\nclass Tuner:\n    def score(self, p): ...\n"
        "    def tune(self): parbo.minimize(self.score, {}, trials=BUDGET)\nf = Tuner().score",
        "from parbo import maximize\ndef f(p): globals()[p]\ndef main(): maximize(f, BUDGET)",
    ],
)
def test_the_code_that_starts_the_study_is_no_part_of_the_objective(cell):
    assert Notebook().run(cell.replace("BUDGET", "5")) == Notebook().run(
        cell.replace("BUDGET", "9")
    )


def test_code_with_no_source_counts_by_its_bytecode():
    def parts(text):
        exec(text, names := {})
        return parts_of(names["f"])

    inside = "def f(p):\n  if p:\n    p.a()\n    p.b()\n  return p"
    assert parts(inside) == parts("# A remark.\n" + inside)
    assert differences(parts(inside), parts(inside.replace("    p.b", "  p.b")))


def test_what_the_objective_changes_is_no_change_but_what_the_user_changes_is():
    notebook = Notebook()
    first = notebook.run(
        "calls, log, cache, config = 0, [], {'a': 1}, {'k': 1, 'runs': 0}\n"
        "def f(p):\n    global calls, best\n    calls += 1; best = p; config['runs'] += 1\n"
        "    log.append(p); cache.update({str(n): p for n in range(300 * p)})\n"
    )
    for value in range(3):
        with own_changes(notebook.names["f"], before=notebook.run("")):
            notebook.names["f"](value)
        assert notebook.run("").items() >= first.items()
    assert differences(first, notebook.run("log = []")) == []
    assert differences(first, notebook.run("config['k'] = 2")) == ["the variable config['k']"]
    assert "the variable calls" in differences(first, notebook.run("calls = 50"))


def test_a_module_that_is_edited_under_a_notebook_is_a_change(write, monkeypatch):
    write("edited_helper.py", "N = 1\ndef f(p): return N")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "edited_helper", raising=False)
    helper = importlib.import_module("edited_helper")
    first = parts_of(helper.f)
    write("edited_helper.py", "# A remark.\nN = 1\ndef f(p): return N")
    assert parts_of(helper.f) == first
    write("edited_helper.py", "N = 22\ndef f(p): return N")  # which the workers would import
    assert differences(first, parts_of(helper.f)) == ["the file edited_helper.py"]
    reloaded = parts_of(importlib.reload(helper).f)
    assert differences(first, reloaded) == ["the variable N in edited_helper.py"]


def moved(holder, before, after, **others):
    """What has changed, when `holder` of the options gives the objective its settings."""

    def version(options, **more):
        settings = holder(options | more)
        return parts_of(lambda params: settings), option_digests(options)

    return changes(*version(before, **dict.fromkeys(others, 1)), *version(after, **others))


def hydra_config(settings):
    omegaconf = pytest.importorskip("omegaconf")
    model = {f"width{index}": index for index in range(200)}
    return omegaconf.OmegaConf.create({"model": model, "search": settings}).model


class Trainer:
    def __init__(self, settings):
        self.parts = [{"args": argparse.Namespace(**settings)}]


@pytest.mark.parametrize(
    "holder",
    [
        dict,
        Trainer,
        hydra_config,
        lambda settings: {"search": settings},
        lambda settings: {name: str(value) for name, value in settings.items()},
        lambda settings: {name: float(value or 0) for name, value in settings.items()},
    ],
)
def test_a_value_that_moves_with_an_option_is_no_change(holder):
    before, after = {"trials": 3, "workers": 2}, {"trials": 6, "workers": 8}
    assert moved(holder, before, after) == []
    [name] = moved(holder, before, after, epochs=6)
    assert "epochs" in name


def test_an_option_may_come_and_go_but_a_switch_must_bear_its_name():
    before, after = {"time_limit": None, "progress": True}, {"time_limit": 9.5, "progress": False}
    assert moved(dict, before, after) == []

    def also_augment(settings):
        return settings | {"augment": settings["progress"]}

    assert moved(also_augment, before, after) == ["the variable objective.settings['augment']"]


def test_of_the_objects_in_a_space_the_code_counts_and_one_more_does_not():
    notebook = Notebook()
    notebook.run("def f(p): ...\ndef small(): return 1\ndef large(): return 2")
    names = notebook.names
    first = parts_of(names["f"], names["small"], [1])
    assert differences(first, parts_of(names["f"], names["small"], names["large"], [2])) == []
    notebook.run("def small(): return 3")
    assert differences(first, parts_of(names["f"], names["small"])) == ["the function small"]


def test_no_value_is_stored():
    settings = {"token": "hunter2", "ann@example.org": 31337}
    stored = json.dumps([parts_of(lambda params: settings), option_digests({"address": "hunter2"})])
    assert not re.search(r"hunter2|example\.org|\b31337\b", stored)


def test_the_files_of_a_command_may_come_and_go():
    assert differences({"a.py": "1", "b.py": "2"}, {"a.py": "1", "c.yaml": "2"}) == [
        "b.py",
        "c.yaml",
    ]
