"""A task's tables on the scratch Postgres server, analysed and with no index."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from psycopg.sql import SQL, Identifier

from benchmarks.suite import Suite

TYPES = {"int32": "integer", "int64": "bigint", "double": "float8", "string": "text"}
TYPES |= {"date32[day]": "date", "timestamp[us]": "timestamp"}


def copy_of(suite: Suite, task: str) -> str:
    return loaded(suite, task.replace("/", "_"), lambda: suite.blinded(task))


def loaded(suite: Suite, title: str, folder: Callable[[], Path]) -> str:
    """The URL of a database with the folder's tables, which is loaded unless it is there."""
    if suite.postgres is None:
        raise SystemExit("This part needs --postgres, the URL of a scratch server.")
    name = f"sqlfeat_benchmark_{title}"
    with psycopg.connect(suite.postgres, autocommit=True) as server:
        if not server.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchall():
            server.execute(SQL("CREATE DATABASE {}").format(Identifier(name)))
    url = urlsplit(suite.postgres)._replace(path=f"/{name}").geturl()
    with psycopg.connect(url) as connection:
        if not connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").fetchall():
            for path in folder().glob("*.parquet"):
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
