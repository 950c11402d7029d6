PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: setup setup-extended demo quick test test-extended test-cluster lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

setup-extended: .venv/extended

.venv/extended: .venv/installed
	$(BIN)/pip install --quiet --editable '.[browser,recipes]'
	touch $@

demo: setup
	$(BIN)/python examples/demo.py

quick: setup
	$(BIN)/pytest -m "not slow and not extended"

test: setup
	$(BIN)/pytest -m "not extended"

test-extended: setup-extended
	$(BIN)/pytest -m extended

test-cluster: setup
	clusters/testbed.py run pytest --exitfirst tests/cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict parbo
	$(BIN)/lint-imports
