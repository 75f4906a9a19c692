PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Without cached bytecode, each start of Python compiles the package anew.
unexport PYTHONDONTWRITEBYTECODE
# One more than there are cores, since tests also wait for locks, timers and the disk.
WORKERS ?= $(shell expr $$(nproc) + 1)
# For test-long, which ends after COUNT cases or after MINUTES.
COUNT ?= 1000000
MINUTES ?= 10
SEED ?= 1
LOCAL_TESTS := $(addprefix --ignore=tests/,servers container faults packaging)
SHELL_SCRIPTS := .ci/run $(wildcard *.sh scripts/*.sh tests/*/*.sh) $(addprefix packaging/deb/,postinst prerm postrm take-over)

.PHONY: demo deb docs test test-slow test-long test-faults test-system test-s3 test-postgres test-packaging bench lint

demo: $(VENV)/.ready
	@$(BIN)/python scripts/demo.py

deb: $(VENV)/.ready
	$(BIN)/python scripts/build_deb.py

docs: $(VENV)/.ready
	$(BIN)/python -m scripts.make_tables
	$(BIN)/python -m scripts.make_picture
	REWRITE_DOCS=1 $(BIN)/pytest --quiet tests/manual

test: $(VENV)/.ready
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(LOCAL_TESTS) -m "not slow" $(ARGS)

test-slow: $(VENV)/.ready
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(LOCAL_TESTS) -m slow $(ARGS)

test-long: $(VENV)/.ready
	$(BIN)/python -m tests.reference --count $(COUNT) --seed $(SEED) --minutes $(MINUTES) $(ARGS)

test-faults: $(VENV)/.ready
	$(BIN)/pytest -n $(WORKERS) --dist worksteal tests/faults $(ARGS)

test-system: $(VENV)/.ready
	$(BIN)/pytest -n $(WORKERS) --dist worksteal tests/container $(ARGS)

test-s3: $(VENV)/.ready
	$(BIN)/pytest -n 2 --dist loadgroup tests/servers/s3 $(ARGS)

test-packaging: deb
	$(BIN)/pytest -n 2 --dist loadgroup tests/packaging $(ARGS)

test-postgres: $(VENV)/.ready
	$(BIN)/pytest -n 2 tests/servers/postgres $(ARGS)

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
