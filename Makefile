PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests start the command thousands of times; without cached bytecode each start compiles it anew.
unexport PYTHONDONTWRITEBYTECODE
SHELL_SCRIPTS := .ci/run $(wildcard *.sh scripts/*.sh tests/*/*.sh)

.PHONY: demo test test-faults test-system bench lint

demo: $(VENV)/.ready
	@$(BIN)/python scripts/demo.py

test: $(VENV)/.ready
	$(BIN)/pytest -n auto --ignore=tests/container --ignore=tests/faults

test-faults: $(VENV)/.ready
	$(BIN)/pytest tests/faults

test-system: $(VENV)/.ready
	$(BIN)/pytest tests/container

bench: $(VENV)/.ready
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck $(SHELL_SCRIPTS)

$(VENV)/.ready: pyproject.toml requirements-dev.txt
	@echo "Setting up $(VENV) ..."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@
