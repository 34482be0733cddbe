# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint

demo: .venv/demo.installed
	$(BIN)/sqlfeat demo

# The tests of Spark, the DQN strategies and dbt are skipped unless those are installed: see test-all.
test: .venv/dev.installed
	$(BIN)/python -m tests.support.postgres_server
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

test-all: .venv/spark.installed .venv/dqn.installed .venv/dbt/bin/dbt test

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

# dbt's pins clash with mypy's, so it has an environment of its own.
.venv/dbt/bin/dbt: | $(BIN)/pip
	$(PYTHON) -m venv .venv/dbt
	.venv/dbt/bin/pip install --quiet "dbt-core<1.12" dbt-duckdb
