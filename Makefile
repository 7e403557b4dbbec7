PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := server gpu workload trace fit study serving array reruns dragging team

.PHONY: run test quick lint benchmarks screenshots

run: .venv/installed
	$(BIN)/majestic app $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

quick: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" --ignore tests/browser $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/installed-dev
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

screenshots: .venv/installed-dev
	$(BIN)/python -m scripts.screenshots

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch .venv/installed $@
