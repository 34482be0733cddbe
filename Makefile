# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint

demo: .venv/demo.installed
	$(BIN)/sqlfeat demo

# The tests of Spark and of the DQN strategies run only if their extras are installed: see test-all.
test: .venv/dev.installed
	$(BIN)/python -m tests.support.postgres_server
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

test-all: .venv/spark.installed .venv/dqn.installed test

lint: .venv/dev.installed .venv/spark.installed .venv/dqn.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
