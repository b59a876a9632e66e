# Each target sets up the environment that it needs, in .venv.
PYTHON ?= $(shell for name in python3 python3.12 python3.13 python3.14 python3.15; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin

.PHONY: demo test lint docs case-studies bench study

demo: .venv/has-core
	$(BIN)/modelcheck demo

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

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

.venv/pyvenv.cfg:
	$(if $(PYTHON),,$(error modelcheck needs Python 3.12 or newer: install one, or name it with PYTHON=))
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -q -e '.$(if $(filter core,$*),,[$*])'
	@touch $@
