"""A plan of windowed features at one cutoff, as the history before its windows grows tenfold."""

from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

import duckdb
import psycopg
import pyarrow.compute as pc
import pyarrow.parquet as pq

import sqlfeat
from benchmarks.plans import FIXED, graph_of
from benchmarks.postgres import loaded
from benchmarks.processes import Measured
from benchmarks.records import Records, duration, ratio, table
from benchmarks.suite import Suite
from sqlfeat.compiler.dialects import named
from sqlfeat.execution.indexes import suggested_indexes
from sqlfeat.features.feature import aggregates

TASK, YEARS, TURNS = "retail/churn", (1, 10), 5
ENGINES = {"parquet": "Parquet, in time order", "postgres": "Postgres, with the suggested indexes"}


def _with_history(suite: Suite, years: int) -> Path:
    """The task's folder, with its year of transactions repeated in earlier years."""
    folder = suite.blinded(TASK)
    (path := folder / "transactions.parquet").unlink()
    duckdb.read_parquet(str(suite.folder(TASK) / path.name)).query(
        "year",
        f"""SELECT year.* REPLACE (bought_at - TO_DAYS(371 * back) AS bought_at)
        FROM year, RANGE({years}) AS earlier (back) ORDER BY bought_at""",
    ).to_parquet(str(path))
    return folder


def _indexed(suite: Suite, plan: sqlfeat.Plan, years: int) -> str:
    url = loaded(suite, f"nightly_{years}", lambda: _with_history(suite, years))
    with psycopg.connect(url, autocommit=True) as db:
        if not db.execute("SELECT 1 FROM pg_indexes WHERE schemaname = 'public'").fetchall():
            for statement in suggested_indexes(plan.schema, plan.features.values(), named("postgres")):
                db.execute(statement)
            db.execute("VACUUM ANALYZE")
    return url


def _in_turns(suite: Suite, engine: str) -> Measured:
    graph = graph_of(suite.folder(TASK), sqlfeat.Task.load(suite.task_file(TASK)))
    windowed = {name: f for name, f in FIXED[TASK].items() if all(part.window for part in aggregates(f))}
    plan = sqlfeat.Plan.build(graph.schema, graph.templates, windowed)
    labels = pq.read_table(suite.folder(TASK) / "task_churn.parquet")
    rows = labels.filter(pc.equal(labels["cutoff"], pc.max(labels["cutoff"])))
    sources = [_indexed(suite, plan, n) if engine == "postgres" else _with_history(suite, n) for n in YEARS]
    times: list[list[float]] = [[], []]
    with ExitStack() as stack:
        databases = [stack.enter_context(sqlfeat.connect(source)) for source in sources]
        for _ in range(TURNS):
            for db, taken in zip(databases, times, strict=True):
                began = perf_counter()
                plan.transform(db, rows)
                taken.append(perf_counter() - began)
    return {"seconds": median(times[0]), "tenfold": {"seconds": median(times[1])}}


def run(suite: Suite, records: Records) -> None:
    for engine in suite.chosen(ENGINES):
        records.take((engine,), _in_turns, suite, engine)


def report(records: Records) -> str:
    rows = [
        [title, duration(found), duration(found["tenfold"]), ratio(found["tenfold"], found)]
        for engine, title in ENGINES.items()
        if (found := records.finished(engine))
    ]
    return table(["Tables", "One year", "Ten years", "Ratio"], rows)
