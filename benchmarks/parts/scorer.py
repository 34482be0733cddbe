"""One flight at a time on indexed Postgres: `Scorer`, an earlier `predict`, and a model-written query."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import perf_counter
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

import sqlfeat
from benchmarks.parts.postgres import copy_of
from benchmarks.parts.predictions import searched
from benchmarks.plans import differing
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from benchmarks.suite import Suite
from sqlfeat.compiler.dialects import named
from sqlfeat.execution.indexes import suggested_indexes

TASK, ROUNDS, ROWS_IN_ROUND, PREDICTED_IN_ROUND = "flights/late", 5, 100, 4
HERE = Path(__file__).parents[1]
PARAMETERS = ("carrier", "tailnum", "origin", "dest", "cutoff", "distance")
PLANS = {"earlier": "The earlier release's", "searched": "Today's"}
# Each table's keys, and its time. Other entities' rows lie between these ones, as they would have arrived.
TABLES = {
    "departures": (("carrier", "tailnum", "origin", "dest"), "departed_at"),
    "weather": (("origin",), "observed_at"),
    "planes": (("tailnum",), "tailnum"),
}


@contextmanager
def _indexed(suite: Suite, plan: sqlfeat.Plan, rows: pa.Table, copies: int) -> Iterator[str]:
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
            for number, row in enumerate(rows.to_pylist()):
                db.execute(f"CREATE TABLE row_{number} (LIKE task_late)")
                db.execute(
                    f"INSERT INTO row_{number} VALUES ({', '.join(['%s'] * len(row))})", [*row.values()]
                )
            db.execute("VACUUM ANALYZE")
        yield url
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _run(suite: Suite, which: str) -> tuple[Path, Path]:
    """A run, and the Python whose `predict` it is set against."""
    if which == "searched":
        return searched(suite, TASK), Path(sys.executable)
    if suite.earlier is None:
        raise SystemExit("This part needs --earlier, the sqlfeat command of commit 3d0b3a1.")
    run, plan = suite.new_folder() / "run", HERE / "reference" / "late_plan.json"
    suite.measure(
        suite.earlier, "score", plan, suite.folder(TASK), "--task", suite.task_file(TASK), "--out", run
    )
    return run, suite.earlier.with_name("python")


def _in_turns(suite: Suite, which: str) -> Measured:
    run, python = _run(suite, which)
    plan, labels = sqlfeat.Plan.load(run), pq.read_table(suite.folder(TASK) / "task_late.parquet")
    tested = np.flatnonzero(labels["split"].to_numpy() == "test")
    rows = labels.take(np.random.default_rng(0).choice(tested, ROUNDS * ROWS_IN_ROUND, replace=False))
    few = rows.slice(0, ROUNDS * PREDICTED_IN_ROUND)
    with ExitStack() as stack:
        url, larger = (stack.enter_context(_indexed(suite, plan, few, copies)) for copies in (0, 10))
        calls = {
            "scorer": stack.enter_context(sqlfeat.Scorer(run, url)).predict,
            "larger": stack.enter_context(sqlfeat.Scorer(run, larger)).predict,
        }
        if which == "earlier":
            options = "-c jit=off -c plan_cache_mode=force_generic_plan"
            cursor = psycopg.RawCursor(
                stack.enter_context(psycopg.connect(url, autocommit=True, options=options))
            )
            query = (HERE / "reference" / "late_one_row.sql").read_text()
            calls["reference"] = lambda row: cursor.execute(
                query, [row[n] for n in PARAMETERS], prepare=True
            ).fetchone()
        times, answers = (
            {name: [] for name in (*calls, "predict")},
            {name: [] for name in (*calls, "predict")},
        )
        for turn in range(ROUNDS):
            views = [f"row_{turn * PREDICTED_IN_ROUND + number}" for number in range(PREDICTED_IN_ROUND)]
            theirs = suite.measure(python, HERE / "one_row.py", run, url, *views)
            times["predict"] += theirs["times"]
            answers["predict"] += theirs["probabilities"]
            for row in rows.slice(turn * ROWS_IN_ROUND, ROWS_IN_ROUND).to_pylist():
                for name, call in calls.items():
                    began = perf_counter()
                    answers[name].append(call(row))
                    times[name].append(perf_counter() - began)
    ours, on_larger = ([answer["probability"] for answer in answers[name]] for name in ("scorer", "larger"))
    bulk = sqlfeat.predict(run, suite.folder(TASK), rows)["probability"].to_numpy()
    wrong = differing(np.array([ours, on_larger]), bulk) + differing(
        np.array(ours[: len(few)]), answers["predict"]
    )
    found = {name: (1000 * np.percentile(taken, [50, 99])).tolist() for name, taken in times.items()}
    if "reference" in answers:
        expected = plan.transform(suite.folder(TASK), rows).select(list(plan.features)).to_pandas()
        found["reference_differing"] = differing(np.array(answers["reference"], float), expected.to_numpy())
    return found | {"features": len(plan.features), "differing": wrong}


def run(suite: Suite, records: Records) -> None:
    for which in suite.chosen(PLANS):
        records.take((which,), _in_turns, suite, which)


def report(records: Records) -> str:
    rows = []
    for which, title in PLANS.items():
        if not (found := records.finished(which)):
            continue
        ways = {
            "predict": "`predict` of " + ("commit 3d0b3a1" if which == "earlier" else "today"),
            "scorer": "`Scorer`",
            "larger": "`Scorer`, with 10 times the rows added for other entities",
            "reference": "The model-written query: features alone",
        }
        for way, name in ways.items():
            if way in found:
                median, tail = found[way]
                wrong = found["reference_differing" if way == "reference" else "differing"]
                cells = (
                    ["", "", ""]
                    if way == "predict"
                    else [
                        f"{tail:.1f} ms",
                        f"{found['predict'][0] / median:.0f}",
                        f"{wrong} differ" if wrong else "all equal",
                    ]
                )
                rows.append([f"{title}, {found['features']} features", name, f"{median:.1f} ms", *cells])
    return table(["Plan", "One row by", "Median", "99th percentile", "Times as fast", "Values"], rows)
