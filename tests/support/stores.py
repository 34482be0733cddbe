"""Databases for a test to fill. They use each engine's own driver, not sqlfeat's."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.csv
import pytest
import sqlglot
from sqlglot import exp

import sqlfeat.compiler.dialects  # noqa: F401 - tells sqlglot of MariaDB

Row = Sequence[Any]
# `make test` leaves them out, since it does not install them.
MORE_ENGINES = [pytest.param(name, marks=pytest.mark.thorough) for name in ("mysql", "mariadb", "clickhouse")]


class Store(ABC):
    dialect: str
    source: Any  # what `sqlfeat.connect` and the command line take

    @abstractmethod
    def connection(self, zone: str = "UTC") -> AbstractContextManager[Any]:
        """The driver's own connection, in a time zone."""

    @abstractmethod
    def sql(self, text: str, zone: str = "UTC") -> list[tuple]:
        """Run SQL of this engine's dialect as it stands, and return its rows."""

    def create(self, table: str, columns: str, rows: Iterable[Row] = ()) -> None:
        """`create("orders", "id INTEGER PRIMARY KEY, sold TIMESTAMP", [(1, "2024-01-31 09:00")])`.

        The table and its columns are written as for DuckDB. Each value is cast from its text.
        """
        definition = sqlglot.parse_one(f"CREATE TABLE {table} ({columns})", dialect="duckdb")
        types = [column.kind for column in definition.this.expressions if isinstance(column, exp.ColumnDef)]
        self._create(definition, [tuple(map(_typed, row, types)) for row in rows])

    def load(self, name: str, table: pa.Table) -> None:
        """For more rows than `create` is quick with."""
        raise NotImplementedError

    def drop(self, table: str) -> None:
        self.sql(f"DROP TABLE {exp.to_table(table).sql(self.dialect)}")

    def _create(self, definition: exp.Create, rows: list[tuple[exp.Expr, ...]]) -> None:
        statements = [definition]
        if rows:
            values = exp.Values(expressions=[exp.Tuple(expressions=list(row)) for row in rows])
            statements.append(exp.Insert(this=definition.this.this.copy(), expression=values))
        self.sql(";".join(statement.sql(self.dialect, copy=False) for statement in statements))


class ArrowStore(Store):
    """DuckDB casts the values, and the engine's own driver loads them."""

    column_names: list[str]  # of the last result

    @abstractmethod
    def store(self, name: str, table: pa.Table, constraints: list[str]) -> None:
        """Under a name that is spelt for this engine."""

    def load(self, name: str, table: pa.Table) -> None:
        self._stored(exp.table_(name, quoted=True), duckdb.from_arrow(table), [])

    def _create(self, definition: exp.Create, rows: list[tuple[exp.Expr, ...]]) -> None:
        columns = [part for part in definition.this.expressions if isinstance(part, exp.ColumnDef)]
        keys = [
            f"PRIMARY KEY ({c.this.sql(self.dialect)})"
            for c in columns
            if c.find(exp.PrimaryKeyColumnConstraint)
        ]
        if any(column.kind.is_type("interval", "array", "struct", "map") for column in columns):
            pytest.skip(f"{self.dialect} has no such type, or the test does not know its spelling.")
        blank = [tuple(exp.Cast(this=exp.null(), to=column.kind) for column in columns)]
        values = exp.values(rows or blank, "given", [column.this for column in columns])
        query = exp.select("*").from_(values, copy=False).where(exp.convert(bool(rows)), copy=False)
        with duckdb.connect(config={"threads": 1}) as connection:
            self._stored(
                definition.this.this,
                connection.execute("SET TimeZone = 'UTC'").sql(query.sql("duckdb")),
                keys,
            )

    def _stored(self, name: exp.Table, rows: duckdb.DuckDBPyRelation, constraints: list[str]) -> None:
        self.store(name.sql(self.dialect), rows.to_arrow_table(), constraints)


def rows_of(table: pa.Table) -> list[tuple]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _typed(value: Any, kind: exp.DataType) -> exp.Expr:
    return exp.Cast(this=exp.null() if value is None else exp.Literal.string(value), to=kind.copy())


class DuckDBStore(Store):
    """A file. It is open only during `sql`, so that sqlfeat or another process can open it read-only."""

    dialect = "duckdb"

    def __init__(self, path: Path) -> None:
        self.source = str(path)
        self.sql("SELECT 1")

    def connection(self, zone: str = "UTC") -> duckdb.DuckDBPyConnection:
        connection = duckdb.connect(self.source)
        connection.execute(f"SET TimeZone = '{zone}'")
        return connection

    def sql(self, text: str, zone: str = "UTC") -> list[tuple]:
        with self.connection(zone) as connection:
            result = connection.sql(text)
            return [] if result is None else rows_of(result.to_arrow_table())

    def load(self, name: str, table: pa.Table) -> None:
        with self.connection() as connection:
            connection.register("loaded", table).execute(f'CREATE TABLE "{name}" AS FROM loaded')


class PostgresStore(Store):
    dialect = "postgres"

    def __init__(self, url: str) -> None:
        self.source = url

    def connection(self, zone: str = "UTC") -> psycopg.Connection:
        return psycopg.connect(self.source, autocommit=True, options=f"-c TimeZone={zone} -c jit=off")

    def sql(self, text: str, zone: str = "UTC") -> list[tuple]:
        with self.connection(zone) as connection:
            cursor = connection.execute(text)
            return cursor.fetchall() if cursor.description else []

    def load(self, name: str, table: pa.Table) -> None:
        types = [re.sub(r"_[MN]?S$", "", str(kind)) for kind in duckdb.from_arrow(table.slice(0, 0)).types]
        self.create(
            f'"{name}"',
            ", ".join(f'"{column}" {kind}' for column, kind in zip(table.column_names, types, strict=True)),
        )
        pyarrow.csv.write_csv(table, text := BytesIO())
        with (
            self.connection() as connection,
            connection.cursor().copy(f'COPY "{name}" FROM STDIN CSV HEADER') as copy,
        ):
            copy.write(text.getvalue())
        self.sql(f'ANALYZE "{name}"')

    def url_for(self, role: str) -> str:
        """This database as another role. Roles belong to the whole server, so give them unique names."""
        url = urlsplit(self.source)
        return url._replace(netloc=f"{role}@{url.hostname}:{url.port}").geturl()


@contextmanager
def new_postgres_database(server_url: str) -> Iterator[PostgresStore]:
    server, name = PostgresStore(server_url), f"test_{uuid4().hex}"
    server.sql(f"CREATE DATABASE {name}")
    try:
        yield PostgresStore(urlsplit(server_url)._replace(path=f"/{name}").geturl())
    finally:
        server.sql(f"DROP DATABASE {name} WITH (FORCE)")
