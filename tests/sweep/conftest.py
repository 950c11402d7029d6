import json

import pytest

import parbo
from parbo.sweep import file as sweep

X = "x = { float = [0, 1] }"


@pytest.fixture
def sweep_file(write):
    """Writes project/sweep.toml, for a function such as "train.py:score" or for a command."""

    def sweep_file(what, space=X, top='goals = "min"'):
        key = "objective" if isinstance(what, str) and ":" in what else "command"
        text = f'{key} = {json.dumps(what)}\npath = "study"\n{top}\n[space]\n{space}'
        return write("project/sweep.toml", text)

    return sweep_file


@pytest.fixture
def run_file():
    def run_file(file, **options):
        defaults = {"trials": 2, "workers": 0, "progress": False, "sampler": "random", "seed": 0}
        try:
            return sweep.read(file).run(**defaults | options)
        except parbo.RunFailed as error:
            return error.study

    return run_file


@pytest.fixture
def run(sweep_file, run_file):
    def run(what, space=X, top='goals = "min"', **options):
        return run_file(sweep_file(what, space, top), **options)

    return run


@pytest.fixture
def script(write):
    def script(body):
        write("project/simulate", f"#!/bin/sh\n{body}\n").chmod(0o755)
        return "./simulate"

    return script
