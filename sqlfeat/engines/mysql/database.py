"""Runs statements on one or several connections. It needs no right but SELECT, and no temporary table."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, TypeVar

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.engines.addresses import Address
from sqlfeat.engines.base import Database, Prepared, catalog_query, draft_beside, dropping, with_first_step
from sqlfeat.engines.mysql.introspection import catalog_of, described
from sqlfeat.engines.mysql.session import OPTIONS, Session
from sqlfeat.engines.mysql.wire import SentRows, arrow_schema
from sqlfeat.engines.pool import FREE_PER_CONNECTION, USUAL_CONNECTIONS, ConnectionPool, check_connections
from sqlfeat.engines.views import Views
from sqlfeat.engines.worker import Worker
from sqlfeat.errors import ConnectionLostError, InputError, QueryError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column

T = TypeVar("T")

_BYTES_PER_CONNECTION = 2**29
_MOST_SENT_BACK = 300_000  # label rows, which then fit the smallest usual `max_allowed_packet`


class MySQL(Database):
    def __init__(self, url: str, connections: int | None = None) -> None:
        super().__init__()
        check_connections(connections)
        self._address, self._asked = Address.parse(url, OPTIONS), connections
        self._may_widen, self._is_in_snapshot = connections is None, False
        with ExitStack() as resources:
            self._session = resources.enter_context(closing(Session(self._address)))
            self.dialect = self._session.dialect
            self._worker = resources.enter_context(closing(Worker(self._session.cancel)))
            self._use(connections or 1, resources)
            self._resources = resources.pop_all()

    def widen(self) -> None:
        if self._may_widen and not self._is_in_snapshot:
            self._may_widen = False
            [(most,)] = self._execute("SELECT @@max_connections")
            [(_, used)] = self._execute("SHOW GLOBAL STATUS LIKE 'Threads_connected'")
            # All of MySQL's connections share this memory, and beyond it steps go to the disk.
            shared = self._execute("SHOW VARIABLES LIKE 'temptable_max_ram'")
            rooms = (int(size) // _BYTES_PER_CONNECTION for _, size in shared)
            self._use(
                min(USUAL_CONNECTIONS, (most - int(used)) // FREE_PER_CONNECTION, *rooms), self._resources
            )

    def catalog(self) -> Catalog:
        vars(self).pop("_columns", None)
        return self._views().noted_in(
            catalog_of(self._columns, self._execute(catalog_query("mysql_keys")), self._address.database)
        )

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        empty = self._render(sql.select([exp.Star()], sql.subquery(query, "result"), limit=0))

        def columns() -> tuple[Column, ...]:
            with self._session.stream(empty) as (fields, _):
                return tuple(map(described, fields))

        return self._run(columns)

    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        return self._run(partial(self._statement(query, self._sent(rows), timeout), self._session))

    def fetch_many(
        self, queries: Iterable[exp.Query], rows: pa.Table | None = None, timeout: float | None = None
    ) -> Iterator[pa.Table | QueryError]:
        """Connections cannot share a snapshot, so within one the first does all."""
        sent, pool = self._sent(rows), self._alone if self._is_in_snapshot else self._pool
        with closing(pool.run(self._statement(query, sent, timeout) for query in queries)) as results:
            yield from results

    def prepare(self, query: exp.Query, schema: pa.Schema) -> Prepared:
        """Each call takes a free connection, and replaces it if it was lost."""
        text, collations = self._render(query), self._collations(query)

        def run(rows: pa.Table) -> list[tuple[Any, ...]]:
            sent = SentRows.of(rows)
            statement = partial(Session.fetch, sql=with_first_step(sent.step(*collations), text))
            found = self._pool.borrow(partial(_once_more_if_lost, statement))
            return list(zip(*(column.to_pylist() for column in found.columns), strict=True))

        return run

    def shares_out(self, label_rows: int) -> bool:
        """Connections have no snapshot in common, under which their scans of a table could be matched."""
        self.widen()
        return self.connections > 1 and not self._is_in_snapshot and label_rows <= _MOST_SENT_BACK

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        with ExitStack() as stack:
            fields, batches = self._run(
                lambda: stack.enter_context(self._session.stream(self._render(query)))
            )
            # Or the rows that were not read would all have to arrive first.
            stack.push(lambda failure, *_: self._session.cancel() if failure else None)
            arriving = iter(lambda: self._run(lambda: next(batches, None)), None)
            yield pa.RecordBatchReader.from_batches(arrow_schema(fields), arriving)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with ExitStack() as stack:
            if not self._is_in_snapshot:
                self._execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                self._execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
                self._is_in_snapshot = True
                stack.callback(setattr, self, "_is_in_snapshot", False)
                stack.callback(self._tidy, "ROLLBACK")
            yield

    def write(self, statements: Sequence[exp.Expr], rows: pa.Table | None = None) -> int | None:
        """Each statement is atomic, and DDL cannot be rolled back. So columns that were added are dropped."""
        sent, stored = self._sent(rows), 0
        with ExitStack() as undo:
            for statement in statements:
                stored = self._change(statement, sent)
                for column in statement.args["actions"] if isinstance(statement, exp.Alter) else ():
                    table, name = self._render(statement.this), self._render(column.this)
                    undo.callback(self._tidy, f"ALTER TABLE {table} DROP COLUMN {name}")
            undo.pop_all()
        return None if statements[-1].args.get("kind") == "VIEW" else stored

    def replace(self, create: exp.Create, rows: pa.Table | None = None) -> int | None:
        target, kind = create.this, create.args["kind"]
        self._views().check_spares_sources(create, self._address.database)
        if kind == "VIEW":
            return self.write(
                [exp.Create(this=target, kind=kind, expression=create.expression, replace=True)]
            )
        new, old = draft_beside(target), draft_beside(target)
        with ExitStack() as tidy:
            for table in (new, old):
                tidy.callback(self._tidy, self._render(dropping(table, if_exists=True)))
            stored = self.write([exp.Create(this=new, kind=kind, expression=create.expression)], rows)
            self._execute(
                "RENAME TABLE {} TO {}, {} TO {}".format(*map(self._render, (target, old, new, target)))
            )
        return stored

    @contextmanager
    def appending(self, table: exp.Table) -> Iterator[None]:
        """A named lock needs no right, keeps no reader waiting, and ends with the connection."""
        lock = sha256(f"sqlfeat {table.db or self._address.database}.{table.name}".encode()).hexdigest()
        while self._execute(f"SELECT GET_LOCK('{lock}', 5)") != [(1,)]:
            pass
        try:
            yield
        finally:
            self._tidy(f"DO RELEASE_LOCK('{lock}')")

    def close(self) -> None:
        self._resources.close()

    def _use(self, count: int, resources: ExitStack) -> None:
        """Work on this many connections, or on as many as the server takes."""
        sessions = [self._session]
        with suppress(InputError):
            while len(sessions) < count:
                sessions.append(resources.enter_context(closing(Session(self._address))))
        self.connections = len(sessions)
        if self._asked and self.connections < count:
            warnings.warn(f"MySQL took only {self.connections} of {count} connections.", stacklevel=1)
        self._pool, self._alone = (
            resources.enter_context(closing(ConnectionPool(members, Session.cancel, self.seconds)))
            for members in (sessions, sessions[:1])
        )

    @cached_property
    def _columns(self) -> list[tuple[Any, ...]]:
        return self._execute(catalog_query("mysql_columns"))

    def _collations(self, query: exp.Expr) -> tuple[dict[str, str], str]:
        """Of the sent texts that `LabelRows.sent` pairs with a column, and the usual one in this database."""
        current, known = self._address.database, {row[:3]: row[4] for row in self._columns if row[4]}
        own = {}
        for pair in query.find_all(exp.Coalesce):
            if isinstance(pair.this, exp.Column) and isinstance(other := pair.expressions[0], exp.Subquery):
                table, column = other.find(exp.Table), other.find(exp.Column)
                if table and column and (place := (table.db or current, table.name, column.name)) in known:
                    own[pair.this.name] = known[place]
        usual = Counter(
            name for place, name in known.items() if place[0] == current and name.startswith("utf8")
        )
        return own, max(usual, key=usual.__getitem__, default="utf8mb4_bin")

    def _sent(self, rows: pa.Table | None) -> SentRows | None:
        with self.seconds.spent_in("transfer"):
            return None if rows is None else SentRows.of(rows)

    def _text(self, query: exp.Expr, sent: SentRows | None) -> str:
        text = self._render(query)
        return with_first_step(sent.step(*self._collations(query)), text) if sent else text

    def _statement(
        self, query: exp.Query, sent: SentRows | None, timeout: float | None
    ) -> Callable[[Session], pa.Table]:
        return partial(Session.fetch, sql=self._text(query, sent), timeout=timeout)

    def _change(self, statement: exp.Expr, sent: SentRows | None) -> int:
        if sent and isinstance(statement.expression, exp.Query):
            statement = type(statement)(
                **statement.args | {"expression": exp.Var(this=self._text(statement.expression, sent))}
            )
        return self._run(partial(self._session.change, self._render(statement)))

    def _execute(self, text: str) -> list[tuple[Any, ...]]:
        return self._run(partial(self._session.execute, text))

    def _tidy(self, text: str) -> None:
        with suppress(QueryError, ConnectionLostError):
            self._execute(text)

    def _views(self) -> Views:
        return Views(self._execute(catalog_query("mysql_views")), self.dialect.name)

    def _run(self, action: Callable[[], T]) -> T:
        with self.seconds.spent_in("database"):
            return self._worker.run(action)


def _once_more_if_lost(statement: Callable[[Session], T], session: Session) -> T:
    with suppress(ConnectionLostError):
        return statement(session)
    try:
        session.reopen()
    except InputError as error:
        raise ConnectionLostError(
            f"the connection to MySQL was lost, and a new one failed: {error}"
        ) from None
    return statement(session)
