# Each target sets up the environment that it needs, in .venv or .venv-packages.
PYTHON ?= $(shell for name in python3 python3.12 python3.13 python3.14 python3.15; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
PACKAGES := .venv-packages

.PHONY: demo test test-advice test-packages lint docs case-studies bench study

demo: .venv/has-core
	$(BIN)/modelcheck demo

# Two workers fill the cores already, and threads within them would only wait for each other.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

# The packages that hold PyMC back, and the oldest release allowed of every dependency.
test-packages: $(PACKAGES)/ready
	$(PACKAGES)/bin/pytest -q tests/packages

test-advice: .venv/has-test
	$(BIN)/pytest -q tests/case_studies/advice.py

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/sphinx-build -W -q docs build/docs

case-studies: .venv/has-case-studies
	$(BIN)/python -m case_studies.run

bench: .venv/has-bench
	$(BIN)/python -m tests.benchmarks

study: .venv/has-test
	$(BIN)/python -m tests.studies.power
	$(BIN)/python -m tests.studies.structure

.venv/pyvenv.cfg $(PACKAGES)/pyvenv.cfg:
	$(if $(PYTHON),,$(error modelcheck needs Python 3.12 or newer: install one, or name it with PYTHON=))
	$(PYTHON) -m venv $(@D)

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e '.$(if $(filter core,$*),,[$*])'
	@touch $@

# pip cannot choose the lowest versions.
$(PACKAGES)/ready: pyproject.toml | $(PACKAGES)/pyvenv.cfg
	$(PACKAGES)/bin/python -m pip install -q uv
	$(PACKAGES)/bin/uv pip install -q --python $(PACKAGES)/bin/python --resolution lowest-direct \
		--upgrade -r pyproject.toml --extra test-packages
	@touch $@
