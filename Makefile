PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo reference test test-all test-fast

demo: .venv/installed
	$(BIN)/sparsemc complete datasets/shop.csv --col-features datasets/products.csv --out out/demo --overwrite

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q --numprocesses 2 -m 'not exhaustive'

test-all: test
	$(BIN)/pytest -q --numprocesses 2 -m exhaustive

test-fast: .venv/installed-for-tests
	$(BIN)/pytest -q --numprocesses 2 -m 'not slow'

reference: .venv/installed-for-tests
	$(BIN)/python tools/write_reference.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]'
	touch .venv/installed $@
