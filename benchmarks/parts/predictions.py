"""Features and model in one statement, against the features alone. Each is stored as a table."""

from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import duckdb
import numpy as np
from sqlglot import exp

import sqlfeat
from benchmarks.postgres import copy_of
from benchmarks.processes import Measured
from benchmarks.records import Records, duration, ratio, table
from benchmarks.suite import Suite
from sqlfeat.engines.base import dropping

TASKS = ("flights/late", "retail/churn", "baseball/salary")
ENGINES = {"duckdb": "DuckDB", "postgres": "Postgres", "spark": "Spark"}


def searched(suite: Suite, task: str) -> Path:
    """The default search's run, which is kept for the next time."""
    run = suite.generated / "runs" / task.replace("/", "-")
    if not run.exists():
        suite.search(suite.blinded(task), suite.task_file(task), out=run)
    return run


def _source(suite: Suite, task: str, engine: str, stack: ExitStack) -> Any:
    if engine == "postgres":
        return copy_of(suite, task)
    files = {path.stem: str(path) for path in suite.folder(task).glob("*.parquet")}
    if engine == "duckdb":
        with duckdb.connect(file := suite.new_folder() / "task.duckdb") as connection:
            for name, path in files.items():
                connection.read_parquet(path).create(name)
        return file
    from pyspark.sql import SparkSession

    settings = {"spark.sql.warehouse.dir": str(suite.new_folder()), "spark.sql.shuffle.partitions": "2"}
    settings |= {"spark.driver.memory": "4g", "spark.ui.enabled": "false", "spark.log.level": "OFF"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    session = stack.enter_context(SparkSession.builder.master("local[2]").config(map=settings).getOrCreate())
    for name, path in files.items():
        session.read.parquet(path).createOrReplaceTempView(name)
    return session


def _in_turns(suite: Suite, task: str, engine: str) -> Measured:
    """The turn with the median ratio counts. Each loads the run anew, so that it pays for compiling."""
    run, turns = searched(suite, task), []
    with ExitStack() as stack:
        db = stack.enter_context(sqlfeat.connect(_source(suite, task, engine, stack), writable=True))

        def seconds(kind: Any, name: str) -> float:
            began = perf_counter()
            kind.load(run).to_table(db, name, if_exists="replace")
            return perf_counter() - began

        if engine == "spark":  # its first statements warm up the JVM
            seconds(sqlfeat.Plan, "benchmark_features")
        for _ in range(suite.repeats):
            turns.append(
                (seconds(sqlfeat.Predictor, "benchmark_scores"), seconds(sqlfeat.Plan, "benchmark_features"))
            )
        stored = db.fetch(exp.select("*").from_("benchmark_scores")).drop_columns("sqlfeat_run_id")
        db.write([dropping(exp.table_(f"benchmark_{name}")) for name in ("scores", "features")])
    in_python = sqlfeat.predict(run, suite.folder(task))
    order = [
        (name, "ascending")
        for name in stored.column_names
        if name != sqlfeat.Plan.load(run).schema.label.target
    ]
    found, expected = (rows.sort_by(order).columns[-1].to_numpy() for rows in (stored, in_python))
    both, alone = sorted(turns, key=lambda turn: turn[0] / turn[1])[len(turns) // 2]
    return {
        "seconds": both,
        "features": {"seconds": alone},
        "trees": (run / "model.json").read_text().count('"left_children"'),
        "rows": len(found),
        "differing": int((np.abs(found - expected) > 1e-5).sum()),
    }


def run(suite: Suite, records: Records) -> None:
    for engine in suite.chosen(ENGINES):
        for task in suite.tasks(TASKS):
            records.take((task, engine), _in_turns, suite, task, engine)


def report(records: Records) -> str:
    rows = [
        [
            f"`{task}`",
            found["trees"],
            title,
            duration(found["features"]),
            duration(found),
            ratio(found, found["features"]),
            f"{found['differing']:,} of {found['rows']:,}",
        ]
        for task in TASKS
        for engine, title in ENGINES.items()
        if (found := records.finished(task, engine))
    ]
    headings = [
        "Task",
        "Trees",
        "Engine",
        "Features",
        "Predictions",
        "Ratio",
        "Rows over 1e-5 from XGBoost's",
    ]
    return table(headings, rows)
