PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-agents test-slow test-cluster chaos wheel bench check format migration settings lock

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Optio needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirement requirements.lock --editable .
	touch $@

demo: install
	$(BIN)/optio demo $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

test-agents: install
	$(BIN)/pytest --numprocesses 2 -m agents $(ARGS)

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow $(ARGS)

test-cluster: install
	@test -n "$$OPTIO_TEST_KUBECONFIG" || { echo "Set OPTIO_TEST_KUBECONFIG to a test cluster's kubeconfig. See docs/kubernetes.md." >&2; exit 1; }
	$(BIN)/pytest --numprocesses 3 tests/cluster $(ARGS)

chaos: install
	$(BIN)/python -m tests.chaos $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

wheel: install
	$(BIN)/uv build --wheel

check: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

migration: install
	$(BIN)/python -m tests.support.write_migration $(NAME)

settings: install
	$(BIN)/python -m tests.support.write_settings

lock:
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--quiet --no-header --no-annotate --output-file requirements.lock
