"""One flight at a time on indexed Postgres: `Scorer`, and a model-written query."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import perf_counter
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pyarrow.parquet as pq

import sqlfeat
from benchmarks.plans import differing
from benchmarks.postgres import copy_of
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import SQLFEAT, Suite
from sqlfeat.compiler.dialects import named
from sqlfeat.execution.indexes import suggested_indexes

TASK, ROWS = "flights/late", 300
PLAN, QUERY = (
    Path(__file__).parents[1] / "reference" / name for name in ("late_plan.json", "late_one_row.sql")
)
PARAMETERS = ("carrier", "tailnum", "origin", "dest", "cutoff")
WAYS = {
    "reference": "The model-written query: features alone",
    "scorer": "`Scorer`",
    "larger": "`Scorer`, with 10 times the departures added for other entities",
}
# Each table's keys, and its time. Other entities' rows lie between these ones, as they would have arrived.
TABLES = {
    "departures": (("carrier", "tailnum", "origin", "dest"), "departed_at"),
    "planes": (("tailnum",), "tailnum"),
}


@contextmanager
def _indexed(suite: Suite, plan: sqlfeat.Plan, copies: int) -> Iterator[str]:
    """A database with the suggested indexes, and so many copies of each source under other keys."""
    original = urlsplit(copy_of(suite, TASK))
    name = f"{original.path[1:]}_{copies}"
    with psycopg.connect(suite.postgres, autocommit=True) as server:
        server.execute(f"DROP DATABASE IF EXISTS {name}")
        server.execute(f"CREATE DATABASE {name} TEMPLATE {original.path[1:]}")
        url = original._replace(path=f"/{name}").geturl()
        with psycopg.connect(url, autocommit=True) as db:
            for source, (keys, time) in TABLES.items():
                names = [column.name for column in db.execute(f"TABLE {source} LIMIT 0").description]
                columns = (f"{n} || REPEAT('+', copy) AS {n}" if n in keys else n for n in names)
                db.execute(f"""
                    CREATE TABLE more AS SELECT {", ".join(columns)}
                    FROM {source}, GENERATE_SERIES(0, {copies}) AS copy ORDER BY {time};
                    DROP TABLE {source}; ALTER TABLE more RENAME TO {source}""")
            db.execute("ALTER TABLE planes ADD PRIMARY KEY (tailnum)")
            for statement in suggested_indexes(plan.schema, plan.features.values(), named("postgres")):
                db.execute(statement)
            db.execute("VACUUM ANALYZE")
        yield url
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _in_turns(suite: Suite) -> Measured:
    run, plan = suite.new_folder() / "run", sqlfeat.Plan.load(PLAN)
    suite.measure(SQLFEAT, "score", PLAN, suite.folder(TASK), "--task", suite.task_file(TASK), "--out", run)
    labels = pq.read_table(suite.folder(TASK) / "task_late.parquet")
    tested = np.flatnonzero(labels["split"].to_numpy() == "test")
    rows = labels.take(np.random.default_rng(0).choice(tested, ROWS, replace=False))
    with ExitStack() as stack:
        url, larger = (stack.enter_context(_indexed(suite, plan, copies)) for copies in (0, 10))
        options = "-c jit=off -c plan_cache_mode=force_generic_plan -c work_mem=128MB"
        connection = stack.enter_context(psycopg.connect(url, autocommit=True, options=options))
        cursor, query = psycopg.RawCursor(connection), QUERY.read_text()
        calls = {
            "reference": lambda row: cursor.execute(
                query, [row[name] for name in PARAMETERS], prepare=True
            ).fetchone(),
            "scorer": stack.enter_context(sqlfeat.Scorer(run, url)).predict,
            "larger": stack.enter_context(sqlfeat.Scorer(run, larger)).predict,
        }
        times, answers = defaultdict(list), defaultdict(list)
        for row in rows.to_pylist():
            for name, call in calls.items():
                began = perf_counter()
                answers[name].append(call(row))
                times[name].append(perf_counter() - began)
    features = plan.transform(suite.folder(TASK), rows).select(list(plan.features)).to_pandas().to_numpy()
    in_bulk = sqlfeat.predict(run, suite.folder(TASK), rows)["probability"].to_numpy()
    wrong = {"reference": differing(np.array(answers.pop("reference"), float), features)}
    for name, given in answers.items():
        wrong[name] = differing(np.array([answer["probability"] for answer in given]), in_bulk)
    return {
        name: {"milliseconds": (1000 * np.percentile(taken, [50, 99])).tolist(), "differing": wrong[name]}
        for name, taken in times.items()
    }


def run(suite: Suite, records: Records) -> None:
    records.take((TASK,), _in_turns, suite)


def report(records: Records) -> str:
    if not (found := records.finished(TASK)):
        return ""
    reference, _ = found["reference"]["milliseconds"]

    def cells(way: Measured) -> list[str]:
        median, tail = way["milliseconds"]
        values = f"{way['differing']} differ" if way["differing"] else "all equal"
        return [f"{median:.0f} ms", f"{tail:.0f} ms", f"{median / reference:.2f}", values]

    header = [
        "One row by",
        "Median",
        "99th percentile",
        "Over the query's time",
        "Its values and those in bulk",
    ]
    return table(header, [[title, *cells(found[name])] for name, title in WAYS.items()])
