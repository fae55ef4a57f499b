PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/installed
	$(BIN)/bridge demo

test: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4

lint: .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/group-docs
	$(BIN)/mkdocs build --strict --quiet

bench: .venv/group-peers
	$(BIN)/python benchmarks/discounted.py usual other unlike small tiny large methods bandwidth
	$(BIN)/python benchmarks/criteria.py
	$(BIN)/python benchmarks/linear.py
	$(BIN)/python benchmarks/plants.py
	$(BIN)/python benchmarks/budgets.py
	$(BIN)/python benchmarks/learning.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/calls.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@

.venv/group-%: .venv/installed
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
