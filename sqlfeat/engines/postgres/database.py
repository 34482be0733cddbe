"""Runs statements on one or several connections, under the settings that suit their size."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from math import ceil
from typing import Any, TypeVar

import pyarrow as pa
from psycopg import RawServerCursor
from psycopg.rows import tuple_row
from sqlglot import exp

from sqlfeat.compiler.sql import render, select, subquery
from sqlfeat.engines.base import POSTGRES_BULK_SETTINGS, Database, catalog_query
from sqlfeat.engines.lanes import Lanes
from sqlfeat.engines.postgres import wire
from sqlfeat.engines.postgres.catalog import catalog_of, column_of
from sqlfeat.engines.postgres.session import Connection, Session, open_connection
from sqlfeat.engines.worker import Worker
from sqlfeat.errors import InputError, QueryError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column

T = TypeVar("T")
Packed = tuple[list[wire.Field], list[bytes]]  # a result as it arrives

MAX_CONNECTIONS = 64
VALUES_IN_BATCH = 2_000_000
BULK_ROWS = 500  # from this many label rows on, hashing a table beats probing it
SETTINGS = {
    "client_encoding": "UTF8",
    "TimeZone": "UTC",
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    "lock_timeout": "10s",
    # Even if this process is killed, its statement ends.
    "client_connection_check_interval": "2s",
    "jit": "off",
    # Every scan starts at the first row, so that a sample is the same each time.
    "synchronize_seqscans": "off",
    "cursor_tuple_fraction": "1",
}


class Postgres(Database):
    dialect = "postgres"

    def __init__(self, source: str | Connection, connections: int = 1, work_mem: str | None = None) -> None:
        super().__init__()
        if not 1 <= connections <= (MAX_CONNECTIONS if isinstance(source, str) else 1):
            raise InputError(
                f"connections: found {connections}. Give 1 to {MAX_CONNECTIONS}; more than 1 needs a URL."
            )
        if work_mem and not re.fullmatch(r"[1-9]\d{0,5}MB|[1-9]\d{0,2}GB", work_mem):
            raise InputError(f"work_mem: found {work_mem!r}. Give a size such as 64MB or 1GB.")
        self._settings = SETTINGS | {"work_mem": work_mem or "128MB"}
        self.connections, self._label_rows = connections, 0
        with ExitStack() as resources:
            self._session, *self._others = (_session(source, resources) for _ in range(connections))
            self._worker = resources.enter_context(closing(Worker(self._session.cancel)))
            lanes = Lanes([self._session, *self._others], Session.cancel, self.seconds)
            self._lanes = resources.enter_context(closing(lanes))
            self._resources = resources.pop_all()

    def catalog(self) -> Catalog:
        return catalog_of(self._facts("postgres_tables"), self._facts("postgres_keys"), self._type_names)

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        sql = render(query, self.dialect)
        fields = self._read(lambda: self._session.fields(sql), sql)
        return tuple(column_of(field.name, self._type_names.get(field.oid)) for field in fields)

    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        statement = self._statement(query, rows, self._arrays(rows), timeout)
        with self.seconds.spent_in("database"):
            fields, records = self._worker.run(partial(statement, self._session))
        return self._table(fields, records)

    def fetch_many(
        self, queries: Iterable[exp.Query], rows: pa.Table | None = None, timeout: float | None = None
    ) -> Iterator[pa.Table | QueryError]:
        arrays = self._arrays(rows)
        statements = (self._statement(query, rows, arrays, timeout) for query in queries)
        with self._shared_snapshot(), closing(self._lanes.run(statements)) as results:
            for result in results:
                yield result if isinstance(result, QueryError) else self._table(*result)

    def lines_up(self, namespace: str | None, relation: str) -> bool:
        """By their `ctid`, which stays the same under one snapshot."""
        return self.connections > 1 and any(
            name == relation and (home == namespace if namespace else on_path)
            for home, name, on_path in self._facts("postgres_heaps")
        )

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        sql, session = render(query, self.dialect), self._session

        def run(action: Callable[[], T]) -> T:
            with self.seconds.spent_in("database"), session.explained(sql):
                return self._worker.run(action)

        with (
            session.transaction(self._reading(), sql),
            RawServerCursor(session.connection, "sqlfeat", row_factory=tuple_row) as cursor,
        ):
            fields = run(lambda: session.fields(sql))
            packed = render(wire.as_records(exp.Var(this=sql), fields), self.dialect)
            run(lambda: cursor.execute(packed, binary=True))

            def batches() -> Iterator[pa.RecordBatch]:
                while found := run(lambda: cursor.fetchmany(min(VALUES_IN_BATCH // len(fields), 65_536))):
                    yield from self._table(fields, [record for (record,) in found]).to_batches()

            yield pa.RecordBatchReader.from_batches(wire.arrow_schema(fields), batches())

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._session.repeatable_read():
            yield

    @contextmanager
    def expecting(self, label_rows: int) -> Iterator[None]:
        before, self._label_rows = self._label_rows, label_rows
        try:
            yield
        finally:
            self._label_rows = before

    def write(self, statements: Sequence[exp.Expr]) -> None:
        texts = [render(statement, self.dialect) for statement in statements]
        with self.seconds.spent_in("database"), self._session.transaction(self._planning(), keep=True):
            for sql in texts:
                with self._session.explained(sql):
                    self._worker.run(partial(self._session.execute, sql))

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _type_names(self) -> dict[int, str]:
        return dict(self._facts("postgres_types"))

    def _facts(self, query: str) -> list[tuple[Any, ...]]:
        sql = catalog_query(query)
        return self._read(lambda: self._session.execute(sql), sql)

    def _read(self, action: Callable[[], T], sql: str) -> T:
        with self.seconds.spent_in("database"), self._session.transaction(self._reading(), sql):
            return self._worker.run(action)

    def _planning(self, label_rows: int = 0) -> dict[str, str]:
        is_bulk = max(label_rows, self._label_rows) >= BULK_ROWS
        return self._settings | (POSTGRES_BULK_SETTINGS if is_bulk else {})

    def _reading(self, label_rows: int = 0, timeout: float | None = None) -> dict[str, str]:
        settings = self._planning(label_rows) | {"transaction_read_only": "on"}
        if timeout is not None:
            settings["statement_timeout"] = f"{ceil(min(max(timeout, 0.001), 2e6) * 1000)}ms"
        return settings

    def _arrays(self, rows: pa.Table | None) -> list[str]:
        with self.seconds.spent_in("transfer"):
            return [] if rows is None else [wire.array_text(column) for column in rows.columns]

    def _statement(
        self, query: exp.Query, rows: pa.Table | None, arrays: list[str], timeout: float | None
    ) -> Callable[[Session], Packed]:
        sql = render(query, self.dialect)
        settings = self._reading(0 if rows is None else len(rows), timeout)

        def over_rows(outer: exp.Select) -> str:
            outer.set("with_", None if rows is None else wire.rows_relation(rows.schema))
            return render(outer, self.dialect)

        def run(session: Session) -> Packed:
            printed = exp.Var(this=sql)  # a large tree is printed once
            with session.transaction(settings, sql):
                fields = session.fields(over_rows(select([exp.Star()], subquery(printed, "result"))))
                return fields, session.records(over_rows(wire.as_records(printed, fields)), arrays)

        return run

    def _table(self, fields: list[wire.Field], records: list[bytes]) -> pa.Table:
        # Slices that fit the processor's cache decode several times faster.
        step = max(VALUES_IN_BATCH // 8 // len(fields), 2048)
        with self.seconds.spent_in("transfer"):
            batches = (wire.decode(records[at : at + step], fields) for at in range(0, len(records), step))
            return pa.Table.from_batches(batches, wire.arrow_schema(fields)).combine_chunks()

    @contextmanager
    def _shared_snapshot(self) -> Iterator[None]:
        """Every connection sees the data that the first one sees."""
        with ExitStack() as stack:
            if self._others:
                stack.enter_context(self._session.repeatable_read())
                name = self._session.export_snapshot()
                for session in self._others:
                    stack.enter_context(session.repeatable_read(name))
            yield


def _session(source: str | Connection, resources: ExitStack) -> Session:
    if isinstance(source, str):
        source = open_connection(source)
        resources.callback(source.close)
    return Session(source)
