# Each target makes the environment that it needs, in .venv, from the versions in constraints.txt.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# One more than the cores, since tests often wait for a process.
WORKERS = $(shell expr `getconf _NPROCESSORS_ONLN` + 1)

# Without bytecode, every process that a test starts would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-live bench pins

demo: .venv/has-orxtra
	@$(BIN)/python demo/run.py

test: lint
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal --quiet

lint: .venv/has-everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-live: .venv/has-everything
	$(BIN)/pytest -m live --capture=no tests/models/test_live.py

bench: .venv/has-everything
	$(BIN)/python -m benchmarks

pins:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[server,cluster,dev]'
	{ head -n 1 constraints.txt; build/pins/bin/pip freeze --exclude-editable; } > build/pins/constraints.txt
	mv build/pins/constraints.txt constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "orxtra needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-orxtra: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/has-everything: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[server,cluster,dev]'
	@touch $@ .venv/has-orxtra
