"""The same `apply` and the same search on Postgres, with no indexes, against DuckDB."""

from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from psycopg.sql import SQL, Identifier

from benchmarks.parts.apply import applied, fixed_plan
from benchmarks.plans import FIXED, differing, numbers
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, agreement, duration, ratio, table
from benchmarks.suite import Suite

TYPES = {"int32": "integer", "int64": "bigint", "double": "float8", "string": "text"}
TYPES |= {"date32[day]": "date", "timestamp[us]": "timestamp"}


def copy_of(suite: Suite, task: str) -> str:
    """The URL of a database with the task's tables, which is loaded unless it is there."""
    if suite.postgres is None:
        raise SystemExit("This part needs --postgres, the URL of a scratch server.")
    name = f"sqlfeat_benchmark_{task.replace('/', '_')}"
    with psycopg.connect(suite.postgres, autocommit=True) as server:
        if not server.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchall():
            server.execute(SQL("CREATE DATABASE {}").format(Identifier(name)))
    url = urlsplit(suite.postgres)._replace(path=f"/{name}").geturl()
    with psycopg.connect(url) as connection:
        if not connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").fetchall():
            for path in suite.blinded(task).glob("*.parquet"):
                _load(connection, path)
            connection.execute("ANALYZE")
    return url


def _load(connection: psycopg.Connection, path: Path) -> None:
    rows, name, text = pq.read_table(path), Identifier(path.stem), pa.BufferOutputStream()
    columns = [Identifier(field.name) + SQL(f" {TYPES[str(field.type)]}") for field in rows.schema]
    connection.execute(SQL("CREATE TABLE {} ({})").format(name, SQL(", ").join(columns)))
    pyarrow.csv.write_csv(rows, text)
    with connection.cursor().copy(
        SQL("COPY {} FROM STDIN (FORMAT csv, HEADER, FREEZE)").format(name)
    ) as copy:
        copy.write(text.getvalue().to_pybytes())


def _apply(suite: Suite, task: str) -> Measured:
    out, names = suite.new_folder() / "features.parquet", list(FIXED[task])
    found = suite.timed("apply", fixed_plan(suite, task), copy_of(suite, task), out)
    if finished(found):
        on_duckdb = applied(suite, task)
        order = [name for name in pq.read_schema(out).names if name not in names]
        order = [name for name in order if pq.read_table(out, columns=[name])[name].null_count == 0]
        found["differing"] = differing(numbers(out, names, order), numbers(on_duckdb, names, order))
    return found


def _search(suite: Suite, task: str) -> Measured:
    return suite.search(copy_of(suite, task), suite.task_file(task))


def _on_server(step, suite: Suite, task: str) -> Measured:
    """The server's processes are part of the work, and cannot be told from the rest of the machine."""
    return {name: value for name, value in step(suite, task).items() if name != "other_cores"}


def run(suite: Suite, records: Records) -> None:
    steps = {"apply": _apply, "search": _search}
    for step in suite.chosen(steps):
        for task in suite.chosen(FIXED):
            records.take((task, step), _on_server, steps[step], suite, task)


def report(records: Records) -> str:
    rows = []
    for task in FIXED:
        on_duckdb = {"apply": records.of("apply").get(task, "apply")}
        on_duckdb["search"] = records.of("accuracy").get(task, 0)
        for step, theirs in on_duckdb.items():
            ours = records.get(task, step)
            rows.append([f"`{task}`", f"`{step}`", duration(ours), ratio(ours, theirs), agreement(ours)])
    return table(["Task", "Command", "On Postgres", "Over DuckDB's time", "The two engines' values"], rows)
