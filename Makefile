# Each target makes the environment that it needs, in .venv, from the versions in constraints.txt.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt
# One more than the cores, since tests often wait for a process.
WORKERS = $(shell expr `getconf _NPROCESSORS_ONLN` + 1)

# Without bytecode, every process that a test starts would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint test-crashes test-dashboard test-live test-harnesses test-runners test-forges bench pins

demo: .venv/has-demo
	@$(BIN)/python demo/run.py

test: .venv/has-everything
	$(MAKE) --no-print-directory --jobs 2 lint .venv/has-bytecode build/oldest-pytest/installed
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal --quiet

lint: .venv/has-everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A test that kills at every commit takes longer than the usual limit for one test.
test-crashes: .venv/has-everything
	CRASH_STRIDE=1 $(BIN)/pytest --timeout 3600 --numprocesses $(WORKERS) --quiet `grep -rl --include='test_*.py' support.crashing tests`

test-dashboard: .venv/has-everything
	$(BIN)/pytest -m dashboard --quiet tests/server/test_dashboard.py

test-live: .venv/has-everything
	$(BIN)/pytest -m live --capture=no tests/models/test_live.py

# These programs call home, so they get a network with only the loopback, and none of your variables.
test-harnesses: .venv/has-everything build/harnesses/installed
	bwrap --dev-bind / / --unshare-net --die-with-parent env -i PATH="$$PATH" LANG=C.UTF-8 \
		$(BIN)/pytest -m harnesses tests/harness/test_real_programs.py $(ARGS)

build/harnesses/installed: $(wildcard tests/harness/programs/*)
	@node -e 'process.exit(+(parseInt(process.versions.node) < 22))' || { echo "This needs Node.js 22 or later."; exit 1; }
	mkdir -p build/harnesses && cp tests/harness/programs/package.json build/harnesses
	npm install --prefix build/harnesses --ignore-scripts --no-audit --no-fund
	$(PYTHON) -m venv build/harnesses/python
	build/harnesses/python/bin/pip install --quiet --requirement tests/harness/programs/requirements.txt
	@touch $@

# The tests check's plugin runs in the project's environment, so it is also tested in the oldest that it supports.
build/oldest-pytest/installed:
	for python in python3.9 python3.10 python3.11 $(PYTHON); do $$python -m venv $(@D) 2>/dev/null && break; done
	$(@D)/bin/pip install --quiet --disable-pip-version-check pytest==6.2.5 pytest-xdist==3.0.2
	@touch $@

test-runners: .venv/has-everything build/runners/installed
	$(BIN)/pytest -m runners --quiet tests/checks/test_runners.py $(ARGS)

build/runners/installed:
	npm install --prefix $(@D)/oldest --no-audit --no-fund jest@27 vitest@1 mocha@5
	npm install --prefix $(@D)/newest --no-audit --no-fund jest vitest@4 mocha c8 cross-env tsx pnpm@10 yarn
	@touch $@

test-forges: .venv/has-everything build/forges/installed
	@command -v $${GITEA:-gitea} >/dev/null || { echo "This needs gitea on the PATH, or its path in GITEA."; exit 1; }
	$(BIN)/pytest --timeout 3600 -m forges --numprocesses 4 --quiet tests/forges $(ARGS)

build/forges/installed:
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund @octokit/openapi@24 @octokit/graphql-schema@16
	@touch $@

bench: .venv/has-everything
	$(BIN)/python -m benchmarks

pins:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet --editable '.[server,cluster,dev]'
	{ head -n 1 constraints.txt; build/pins/bin/pip freeze --exclude-editable; } > build/pins/constraints.txt
	mv build/pins/constraints.txt constraints.txt

# The pip that comes with Python 3.11 takes twice as long to install the rest.
$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "orxtra needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(INSTALL) 'pip>=26'

# The demo's project is tested with pytest, which orxtra itself does not need.
.venv/has-demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable . pytest
	@touch $@

.venv/has-everything: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[server,cluster,dev]'
	@touch $@ .venv/has-demo

# Or each of pytest's workers would compile the same modules, all at once.
.venv/has-bytecode: .venv/has-everything
	-@$(BIN)/pytest --collect-only >/dev/null
	-@$(BIN)/python -c 'import orxtra.agents.models.litellm_model'
	@touch $@
