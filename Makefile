PYTHON ?= python3
BIN := .venv/bin

.PHONY: browser demo reference site test test-all test-fast

demo: .venv/installed
	$(BIN)/sparsemc complete datasets/shop.csv --col-features datasets/products.csv --out out/demo --overwrite

test: .venv/installed-for-tests browser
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
	$(BIN)/python -m tools.write_reference

site: .venv/installed-for-site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . out/site
	cp out/site/README.html out/site/index.html

browser:
	@sh tools/install_browser.sh

.venv/installed-for-site: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[site]'
	touch .venv/installed $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[test]'
	touch .venv/installed $@
