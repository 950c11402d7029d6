PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-cluster lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/pytest

test-cluster: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" clusters/testbed.py run pytest --exitfirst tests/cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict parbo
	$(BIN)/lint-imports
