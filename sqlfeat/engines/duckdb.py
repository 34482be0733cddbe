"""DuckDB, through a connection of our own or of the user's."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler.sql import ROWS, call, literal, render, select
from sqlfeat.engines.base import Database, catalog_query
from sqlfeat.engines.lanes import Lanes
from sqlfeat.engines.worker import Worker, timed_out
from sqlfeat.errors import ConnectionLostError, QueryError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column, Link, Table, Type

T = TypeVar("T")
Connection = duckdb.DuckDBPyConnection

BATCH_ROWS = 65_536
_MOST_LANES = 8
# What our SQL takes for granted. A user's connection gets its own values back after each statement.
SETTINGS: Mapping[str, str | bool] = {
    "TimeZone": "UTC",
    "default_null_order": "NULLS_LAST",
    "default_order": "ASCENDING",
    "enable_progress_bar": False,
    "integer_division": False,
    "preserve_insertion_order": True,
    "python_enable_replacements": False,
}
_PLAIN_TYPES = {
    **dict.fromkeys(["SMALLINT", "INTEGER", "BIGINT", "UBIGINT", "HUGEINT"], Type.INTEGER),
    "BOOLEAN": Type.BOOLEAN,
    "DECIMAL": Type.DECIMAL,
    "DOUBLE": Type.FLOAT,
    "VARCHAR": Type.TEXT,
    "UUID": Type.UUID,
    "DATE": Type.DATE,
    "TIMESTAMP": Type.TIMESTAMP,
    "TIMESTAMP WITH TIME ZONE": Type.TIMESTAMPTZ,
    "INTERVAL": Type.INTERVAL,
}
_VARIANT_TYPES = {
    **dict.fromkeys(["TINYINT", "UTINYINT", "USMALLINT", "UINTEGER"], Type.INTEGER),
    **dict.fromkeys(["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"], Type.TIMESTAMP),
    "FLOAT": Type.FLOAT,
    "ENUM": Type.TEXT,
    "TIMESTAMPTZ_NS": Type.TIMESTAMPTZ,
}


class DuckDB(Database):
    """`resources` is given if the connection is ours: nobody else uses it, and closing releases them."""

    dialect = "duckdb"

    def __init__(
        self, connection: Connection, resources: ExitStack | None = None, frames: Mapping[str, pa.Table] = {}
    ) -> None:
        super().__init__()
        self.connection = connection
        self._resources, self._frames = resources, frames
        self._worker = Worker(connection.interrupt)
        self._in_snapshot = False
        if resources:
            self._set(SETTINGS)
        for name, frame in frames.items():
            connection.register(name, frame)

    def catalog(self) -> Catalog:
        tables: dict[str, Table] = {}
        on_path: dict[str, str] = {}
        for namespace, relation, visible, names, types in self.facts("duckdb_columns"):
            name = f"{namespace}.{relation}"
            tables.setdefault(name, Table(name, tuple(map(_column, names, types)), namespace))
            if visible:
                on_path.setdefault(relation, name)

        # A foreign key keeps its names as they were typed, in any case.
        by_lower_case = {name.lower(): table for name, table in tables.items()}
        links, unique = [], defaultdict[str, tuple[tuple[str, ...], ...]](tuple)
        for namespace, relation, kind, columns, parent_name, referenced in self.facts("duckdb_constraints"):
            table = tables[f"{namespace}.{relation}"]
            if kind == "PRIMARY KEY":
                tables[table.name] = replace(table, key=_spelt(table, columns))
            elif kind == "UNIQUE":
                unique[table.name] += (_spelt(table, columns),)
            elif parent := by_lower_case.get(f"{namespace}.{parent_name}".lower()):
                links.append(
                    Link(table.name, _spelt(table, columns), parent.name, _spelt(parent, referenced))
                )
        return Catalog(tuple(tables.values()), tuple(links), frozenset(on_path.values()), dict(unique))

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        sql = render(exp.Describe(this=query), self.dialect)
        with self._settings():
            described = self._run(lambda: self.connection.sql(sql).fetchall(), sql)
        return tuple(_column(name, kind) for name, kind, *_ in described)

    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        sql = render(query, self.dialect)
        with self._settings(), ExitStack() as stack:
            if rows is not None:
                self.connection.register(ROWS, rows)
                stack.callback(self._unregister)
            return self._run(lambda: self.connection.sql(sql).to_arrow_table(), sql, timeout)

    def fetch_many(
        self, queries: Iterable[exp.Query], rows: pa.Table | None = None, timeout: float | None = None
    ) -> Iterator[pa.Table | QueryError]:
        if not self._resources:  # no other connection sees a user's transaction and temporary tables
            return super().fetch_many(queries, rows, timeout)
        return self._lanes.run(partial(DuckDB.fetch, query=q, rows=rows, timeout=timeout) for q in queries)

    def lines_up(self, namespace: str | None, relation: str) -> bool:
        """By their order. A view may join or group, which shuffles its rows."""
        if not self._resources:
            return False
        return bool(self._frames or self.folder) or (relation,) not in self.facts("duckdb_views")

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        sql = render(query, self.dialect)
        with self._settings():
            reader = self._run(lambda: self.connection.sql(sql).to_arrow_reader(BATCH_ROWS), sql)
            with reader:
                batches = iter(lambda: self._run(lambda: next(reader, None), sql), None)
                yield pa.RecordBatchReader.from_batches(reader.schema, batches)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        if self._resources or self._in_transaction():
            yield
            return
        self.connection.begin()
        self._in_snapshot = True
        try:
            yield
        finally:
            self._in_snapshot = False
            self.connection.rollback()

    def write(self, statements: Sequence[exp.Expr]) -> None:
        with self._settings(), ExitStack() as undo:
            if commit := self._resources or not self._in_transaction():
                self.connection.begin()
                undo.callback(self.connection.rollback)
            for statement in statements:
                self._execute(render(statement, self.dialect))
            undo.pop_all()
            if commit:
                self._execute("COMMIT")

    def close(self) -> None:
        self._worker.close()
        if self._resources:
            self._resources.close()

    def facts(self, query: str) -> list[tuple[Any, ...]]:
        """Run a file of sql_templates/catalog."""
        with self._settings():
            return self._execute(catalog_query(query))

    @cached_property
    def _lanes(self) -> "Lanes[DuckDB]":
        assert self._resources
        lanes = []
        for _ in range(min((os.cpu_count() or 1) + 1, _MOST_LANES)):
            own = ExitStack()
            lane = DuckDB(own.enter_context(self.connection.cursor()), own, self._frames)
            lanes.append(self._resources.enter_context(lane))
        found = Lanes(lanes, lambda lane: lane.connection.interrupt(), self.seconds)
        return self._resources.enter_context(closing(found))

    def _execute(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(lambda: self.connection.execute(sql).fetchall(), sql)

    def _run(self, action: Callable[[], T], sql: str, timeout: float | None = None) -> T:
        try:
            with self.seconds.spent_in("database"):
                return self._worker.run(action, timeout)
        except (duckdb.ConnectionException, duckdb.FatalException) as error:
            raise ConnectionLostError(f"the DuckDB connection is gone: {first_line(error)}") from None
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if self._in_snapshot:  # a failure ends the transaction
                self.connection.rollback()
                self.connection.begin()
            if isinstance(error, TimeoutError):
                raise timed_out(timeout, sql) from None
            raise QueryError(first_line(error), sql) from None

    def _unregister(self) -> None:
        with suppress(duckdb.Error):  # in an aborted transaction, the view goes with the rollback
            self.connection.unregister(ROWS)

    def _in_transaction(self) -> bool:
        """Asking by BEGIN would abort the user's transaction."""
        sql = render(select([call("TXID_CURRENT")]), self.dialect)
        return self._execute(sql) == self._execute(sql)

    @contextmanager
    def _settings(self) -> Iterator[None]:
        if self._resources:
            yield
            return
        current = select(call("CURRENT_SETTING", literal(name)) for name in SETTINGS)
        [values] = self._execute(render(current, self.dialect))
        theirs = {
            name: value for name, value in zip(SETTINGS, values, strict=True) if value != SETTINGS[name]
        }
        self._set({name: SETTINGS[name] for name in theirs})
        try:
            yield
        finally:
            with suppress(QueryError):  # an aborted transaction of the user's takes no statement
                self._set(theirs)

    def _set(self, settings: Mapping[str, str | bool]) -> None:
        for name, value in settings.items():
            item = exp.SetItem(this=exp.EQ(this=exp.Var(this=name), expression=literal(value)))
            self._execute(render(exp.Set(expressions=[item]), self.dialect))


def own_connection(database: str, read_only: bool = False) -> tuple[Connection, ExitStack]:
    """A connection, and what to release with it."""
    with ExitStack() as resources:
        spill = resources.enter_context(TemporaryDirectory(prefix="sqlfeat-"))
        # Options here would stop this process from opening the same file a second time.
        connection = resources.enter_context(duckdb.connect(database, read_only=read_only))
        connection.execute("SET autoinstall_known_extensions = false")
        connection.execute("SET temp_directory = ?", [spill])
        return connection, resources.pop_all()


def first_line(error: BaseException) -> str:
    """DuckDB goes on to quote the statement, or the user's rows."""
    return str(error).strip().partition("\n")[0]


def _column(name: str, declared: str) -> Column:
    kind = "" if declared.endswith("]") else declared.partition("(")[0]
    if kind in _VARIANT_TYPES:
        return Column(name, _VARIANT_TYPES[kind], cast=True)
    return Column(name, _PLAIN_TYPES.get(kind, Type.OTHER))


def _spelt(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    names = {column.name.lower(): column.name for column in table.columns}
    return tuple(names[column.lower()] for column in columns)
