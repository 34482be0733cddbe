"""Runs statements on one or several connections, under the settings that suit their size."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import cached_property, partial
from math import ceil
from time import sleep
from typing import Any, TypeVar

import pyarrow as pa
from psycopg import RawServerCursor
from psycopg.rows import tuple_row
from sqlglot import exp

from sqlfeat.compiler.dialects.postgres import POSTGRES, POSTGRES_16
from sqlfeat.compiler.sql import select, subquery, table
from sqlfeat.engines.base import Database, Prepared, catalog_query, draft_beside, dropping, renaming
from sqlfeat.engines.pool import FREE_PER_CONNECTION, USUAL_CONNECTIONS, ConnectionPool, check_connections
from sqlfeat.engines.postgres import wire
from sqlfeat.engines.postgres.introspection import catalog_of, column_of
from sqlfeat.engines.postgres.session import PgConnection, Session
from sqlfeat.engines.worker import Worker
from sqlfeat.errors import InputError, QueryError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column

T = TypeVar("T")
Packed = tuple[list[wire.ResultColumn], list[bytes]]  # a result as it arrives

VALUES_IN_BATCH = 2_000_000
BULK_ROWS = 500  # from this many label rows on, hashing a table beats probing it
_PAUSES = (0.2, 1, 3)  # seconds before each new try of a statement that the server cancelled
_SECONDS_TO_ANSWER = 3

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
    dialect = POSTGRES

    def __init__(
        self, source: str | PgConnection, connections: int | None = None, work_mem: str | None = None
    ) -> None:
        super().__init__()
        check_connections(connections, isinstance(source, str))
        if work_mem and not re.fullmatch(r"[1-9]\d{0,5}MB|[1-9]\d{0,2}GB", work_mem):
            raise InputError(f"work_mem: found {work_mem!r}. Give a size such as 64MB or 1GB.")
        self._settings = SETTINGS | {"work_mem": work_mem or "128MB"}
        self._url, self._asked = source if isinstance(source, str) else None, connections
        self._may_widen = bool(self._url) and connections is None
        with ExitStack() as resources:
            if isinstance(source, str):
                self._session = resources.enter_context(closing(Session.open(source)))
            else:
                self._session = Session(source)
            self.lock = self._session.lock
            if self._session.connection.info.server_version >= 16_00_00:
                self.dialect = POSTGRES_16
            self._worker = resources.enter_context(closing(Worker(self._session.cancel)))
            self._use(connections or 1, resources)
            self._resources = resources.pop_all()

    def widen(self) -> None:
        """Behind a pooler, the server's free connections say nothing of those that it would lend."""
        if not (self._may_widen and self._session.is_idle):
            return
        self._may_widen = False
        [(free,)] = self._facts("postgres_free_connections")
        count = min(USUAL_CONNECTIONS, free // FREE_PER_CONNECTION)
        if count > 1 and not self._read(self._session.is_pooled, ""):
            self._use(count, self._resources)

    def catalog(self) -> Catalog:
        return catalog_of(self._facts("postgres_tables"), self._facts("postgres_keys"), self._type_names)

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        sql = self.dialect.render(query)
        fields = self._read(lambda: self._session.fields(sql), sql)
        return tuple(
            column_of(field.name, self._type_names.get(field.oid), field.modifier) for field in fields
        )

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
        with (
            self.snapshot() if self._others and not self._obstacle else nullcontext(),
            closing(self._pool.run(statements)) as results,
        ):
            for result in results:
                yield result if isinstance(result, QueryError) else self._table(*result)

    def prepare(self, query: exp.Query, schema: pa.Schema) -> Prepared:
        """Each call takes a free connection, and replaces it if it was lost."""
        sql = self.dialect.render(_over(schema, select([exp.Star()], subquery(query, "result"))))
        settings = self._settings | dict(self.dialect.prepared_settings)

        def run(rows: pa.Table) -> list[tuple[Any, ...]]:
            arrays = [wire.array_text(column) for column in rows.columns]
            return _patiently(
                lambda: self._pool.borrow(lambda session: session.prepared(sql, arrays, settings))
            )

        return run

    def lines_up(self, namespace: str | None, relation: str) -> bool:
        """Whether two scans can be matched by `ctid`, which stays the same under one snapshot."""
        self.widen()
        is_heap = self.connections > 1 and any(
            name == relation and (home == namespace if namespace else on_path)
            for home, name, on_path in self._facts("postgres_heaps")
        )
        if is_heap and self._obstacle and self._asked:
            warnings.warn(f"The plan is applied on one connection, since {self._obstacle}.", stacklevel=1)
        return is_heap and not self._obstacle

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        sql, session = self.dialect.render(query), self._session

        def run(action: Callable[[], T]) -> T:
            with self.seconds.spent_in("database"), session.explained(sql):
                return self._worker.run(action)

        with (
            session.transaction(self._reading(), sql),
            RawServerCursor(session.connection, "sqlfeat", row_factory=tuple_row) as cursor,
        ):
            fields = run(lambda: session.fields(sql))
            packed = self.dialect.render(wire.as_records(exp.Var(this=sql), fields))
            run(lambda: cursor.execute(packed, binary=True))

            def batches() -> Iterator[pa.RecordBatch]:
                while found := run(lambda: cursor.fetchmany(min(VALUES_IN_BATCH // len(fields), 65_536))):
                    yield from self._table(fields, [record for (record,) in found]).to_batches()

            yield pa.RecordBatchReader.from_batches(wire.arrow_schema(fields), batches())

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Every connection sees the data that the first one sees."""
        with ExitStack() as stack:
            others = self._others if self._others and self._session.is_idle and not self._obstacle else []
            stack.enter_context(self._session.repeatable_read())
            for session in others:
                stack.enter_context(session.repeatable_read(self._session.export_snapshot()))
            yield

    def write(self, statements: Sequence[exp.Expr], rows: pa.Table | None = None) -> int | None:
        counts, session = [], self._session
        with self.seconds.spent_in("database"), session.transaction(self._planning(), keep=True):
            for statement in statements:
                arrays = (
                    self._arrays(rows)
                    if statement.args.get("expression") and statement.find(exp.Select)
                    else []
                )
                if arrays and rows is not None:
                    statement = statement.copy()
                    statement.set(
                        "expression",
                        _over(rows.schema, select([exp.Star()], subquery(statement.expression, "result"))),
                    )
                with session.explained(sql := self.dialect.render(statement)):
                    counts.append(self._worker.run(partial(session.change, sql, arrays)))
        return max(counts) if max(counts) >= 0 else None

    def replace(self, create: exp.Create, rows: pa.Table | None = None) -> int | None:
        target, kind = create.this, create.args["kind"]
        if kind == "VIEW":
            return self.write([dropping(target, kind), create])
        # Dropping comes last, since it locks out readers. Postgres refuses it if a view depends on the table.
        draft = exp.Create(this=draft_beside(target), kind=kind, expression=create.expression)
        return self.write([draft, dropping(target), renaming(draft.this, table(target.name))], rows)

    @contextmanager
    def appending(self, table: exp.Table) -> Iterator[None]:
        """An advisory lock needs no right, keeps no reader waiting, and ends with the transaction."""
        with self._session.transaction({}, keep=True):
            waiting = "SELECT pg_advisory_xact_lock(hashtext('sqlfeat'), hashtext($1))"
            self._worker.run(partial(self._session.execute, waiting, [table.name]))
            yield

    def close(self) -> None:
        self._resources.close()

    def _use(self, count: int, resources: ExitStack) -> None:
        """Work on this many connections, or on as many as the server takes."""
        self._others = _more_sessions(self._url, self._session, count - 1, resources) if self._url else []
        self.connections = 1 + len(self._others)
        if self._asked and self.connections < count:
            warnings.warn(f"Postgres took only {self.connections} of {count} connections.", stacklevel=1)
        members = ConnectionPool([self._session, *self._others], Session.cancel, self.seconds)
        self._pool = resources.enter_context(closing(members))
        self._obstacle = self._snapshot_obstacle() if self._others else None

    @cached_property
    def _type_names(self) -> dict[int, str]:
        return dict(self._facts("postgres_types"))

    def _facts(self, query: str) -> list[tuple[Any, ...]]:
        sql = catalog_query(query)
        return self._read(lambda: self._session.execute(sql), sql)

    def _read(self, action: Callable[[], T], sql: str) -> T:
        def run() -> T:
            with self._session.transaction(self._reading(), sql):
                return self._worker.run(action)

        with self.seconds.spent_in("database"):
            return _patiently(run)

    def _planning(self, label_rows: int = 0) -> dict[str, str]:
        is_bulk = max(label_rows, self._label_rows) >= BULK_ROWS
        return self._settings | dict(self.dialect.bulk_settings if is_bulk else {})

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
        sql = self.dialect.render(query)
        settings = self._reading(0 if rows is None else len(rows), timeout)

        def over_rows(outer: exp.Select) -> str:
            return self.dialect.render(outer if rows is None else _over(rows.schema, outer))

        def run(session: Session) -> Packed:
            printed = exp.Var(this=sql)  # a large tree is printed once
            with session.transaction(settings, sql):
                fields = session.fields(over_rows(select([exp.Star()], subquery(printed, "result"))))
                return fields, session.records(over_rows(wire.as_records(printed, fields)), arrays)

        return lambda session: _patiently(partial(run, session))

    def _table(self, fields: list[wire.ResultColumn], records: list[bytes]) -> pa.Table:
        # Slices that fit the processor's cache decode several times faster.
        step = max(VALUES_IN_BATCH // 8 // len(fields), 2048)
        with self.seconds.spent_in("transfer"):
            batches = (wire.decode(records[at : at + step], fields) for at in range(0, len(records), step))
            return pa.Table.from_batches(batches, wire.arrow_schema(fields)).combine_chunks()

    def _snapshot_obstacle(self) -> str | None:
        """Why the connections cannot share a snapshot, for which each must wait in a transaction."""
        shown = "SHOW idle_in_transaction_session_timeout"
        if (patience := self._read(lambda: self._session.execute(shown), shown)[0][0]) != "0":
            return f"idle transactions end after {patience}"
        with self._session.repeatable_read():
            name = self._session.export_snapshot()
            joining = f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '{name}'"
            have_joined = [other.answers_within(_SECONDS_TO_ANSWER, joining) for other in self._others]
            self._others = [
                other for other in self._others if other.answers_within(_SECONDS_TO_ANSWER, "ROLLBACK")
            ]
        self._pool.keep([self._session, *self._others])
        return None if all(have_joined) else "the connections cannot all hold one snapshot"


def _over(schema: pa.Schema, query: exp.Select) -> exp.Select:
    query.set("with_", wire.rows_relation(schema))
    return query


def _patiently(attempt: Callable[[], T]) -> T:
    for pause in _PAUSES:
        try:
            return attempt()
        except QueryError as error:
            if not error.is_transient:
                raise
        sleep(pause)
    return attempt()


def _more_sessions(url: str, first: Session, wanted: int, resources: ExitStack) -> list[Session]:
    """Open as many sessions as the server or its pooler allows. A URL may name several servers."""
    server, others = first.connection.info, list[Session]()
    same_server = {"host": server.host, "hostaddr": server.hostaddr, "port": server.port}
    if wanted:
        with first.explained():
            first.execute("SELECT 1")  # a pooler hands out its connections at the first statement
    while len(others) < wanted:
        try:
            other = resources.enter_context(closing(Session.open(url, **same_server)))
        except InputError:
            break
        if not other.answers_within(_SECONDS_TO_ANSWER, "SELECT 1"):
            break
        others.append(other)
    return others
