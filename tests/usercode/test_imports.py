import os
from pathlib import Path

import pytest

from parbo.usercode.imports import imported_files

FILES = ["src/lib.py", "top.py", "app/beside.py", "app/nets/cnn.py", "app/nets/rnn.py"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import json, numpy, parbo, missing", []),
        ("def late():\n    import beside as other", ["app/beside.py"]),
        ("from nets import cnn, a_name", ["app/nets/cnn.py"]),
        ("from .nets.cnn import *\nfrom .. import top", ["app/nets/cnn.py", "top.py"]),
        ("importlib.import_module('nets.rnn')", ["app/nets/rnn.py"]),
        ("import_module(f'nets.{kind}')", ["app/nets/cnn.py", "app/nets/rnn.py"]),
        ("import_module(name); __import__('beside' + more)", []),
        ("import lib, top", []),
        ("import lib\nsys.path.insert(0, str(HERE.parent / 'src'))", ["src/lib.py"]),
        ("sys.path.append(dirname(dirname(__file__)))\nimport top", ["top.py"]),
        ("import beside; no Python", []),
    ],
)
def test_the_files_that_a_script_imports_are_found_without_running_it(write, code, expected):
    for name in FILES:
        write(name, "raise SystemExit")
    script = write("app/train.py", code)
    files = imported_files([str(script.parent)], scripts=[str(script)])
    assert sorted(map(os.path.relpath, files)) == sorted([*expected, "app/train.py"])
    assert all(Path(path).read_bytes() == text for path, text in files.items())
