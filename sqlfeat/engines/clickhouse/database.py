"""A ClickHouse server, or its engine in this process. Each statement carries the settings that it needs."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, TypeVar
from uuid import uuid4

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from sqlglot import exp

from sqlfeat.compiler.dialects.clickhouse import CLICKHOUSE
from sqlfeat.engines.addresses import Address
from sqlfeat.engines.base import Database, catalog_query, draft_beside, dropping, lock_of, with_first_step
from sqlfeat.engines.clickhouse import types
from sqlfeat.engines.markers import marked
from sqlfeat.engines.pool import ConnectionPool, check_connections
from sqlfeat.engines.views import Views
from sqlfeat.engines.worker import Worker
from sqlfeat.errors import ConnectionLostError, InputError, QueryError, TimedOutError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column, Table

T = TypeVar("T")

_OPTIONS = ("secure", "ca_cert")
_USUAL_CONNECTIONS = 2  # a statement runs on all cores, but is planned on one, and that often takes longer
_MOST_SENT_BACK = 20_000  # label rows. Each mention decodes them anew, so more cost more than pieces save.
_HOURS_TO_WAIT = 24  # for an answer. The client's own five minutes would end a long statement.
# Most statements are run once and on few rows, and these steps then take longer than they save.
_FOR_SPEED = dict.fromkeys(
    [
        *("compile_expressions", "compile_aggregate_expressions", "compile_sort_description"),
        *(
            "query_plan_optimize_join_order_limit",
            "query_plan_join_swap_table",
            "enable_join_runtime_filters",
        ),
    ],
    "0",
)
_ENGINE = "ENGINE = MergeTree ORDER BY tuple()"


class ClickHouse(Database):
    dialect = CLICKHOUSE

    def __init__(self, source: str | Client, connections: int | None = None) -> None:
        super().__init__()
        check_connections(connections, has_url=isinstance(source, str))
        # A user's client may have a session, which runs one statement at a time.
        self.connections = connections or (_USUAL_CONNECTIONS if isinstance(source, str) else 1)
        self._address = Address.parse(source, _OPTIONS) if isinstance(source, str) else None
        with ExitStack() as resources:
            self._client: Any = (
                resources.enter_context(closing(_connected(self._address))) if self._address else source
            )
            self.lock, self._query_prefix = lock_of(self._client), f"sqlfeat-{uuid4().hex}"
            self._worker = resources.enter_context(closing(Worker(self._cancel)))
            self._pool = resources.enter_context(
                closing(ConnectionPool([self] * self.connections, ClickHouse._cancel, self.seconds))
            )
            self._settings: dict[str, Any] = {}
            self._agree_on_settings()
            [(self._current, self._zone)] = self._facts("SELECT currentDatabase(), timezone()")
            self._resources = resources.pop_all()

    def catalog(self) -> Catalog:
        """A sorting key need not be unique, and a foreign key is not kept. So neither is declared."""
        tables = [
            Table(
                f"{namespace}.{relation}",
                tuple(types.column_of(name, kind, self._zone) for *_, name, kind in own),
                namespace,
            )
            for (namespace, relation), own in groupby(
                self._facts(catalog_query("clickhouse_columns")), lambda row: row[:2]
            )
        ]
        on_path = frozenset(t.name for t in tables if t.namespace == self._current)
        return self._views().noted_in(Catalog(tuple(tables), on_path=on_path))

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        declared = self._run(partial(self._declared, self._render(query)))
        return tuple(types.column_of(name, kind, self._zone) for name, kind in declared)

    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        return self._run(partial(self._fetched, self._render(query), self._step(rows), timeout))

    def fetch_many(
        self, queries: Iterable[exp.Query], rows: pa.Table | None = None, timeout: float | None = None
    ) -> Iterator[pa.Table | QueryError]:
        step = self._step(rows)
        statements = (
            partial(ClickHouse._fetched, text=self._render(query), step=step, timeout=timeout)
            for query in queries
        )
        with closing(self._pool.run(statements)) as results:
            yield from results

    def shares_out(self, label_rows: int) -> bool:
        return self.connections > 1 and label_rows <= _MOST_SENT_BACK

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        """The whole result arrives first, since an error would come in the midst of a stream as data."""
        yield self.fetch(query).to_reader()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """It has no transactions: each statement reads the tables as they then are."""
        yield

    def write(self, statements: Sequence[exp.Expr], rows: pa.Table | None = None) -> int | None:
        """A query that fails would leave some of its rows. So they go to a draft, and on from there."""
        *first, last = statements
        if not isinstance(last.expression, exp.Query) or last.args.get("kind") == "VIEW":
            for statement in statements:
                self._command(self._render(statement))
            return None
        target = last.this.this if isinstance(last, exp.Insert) else last.this
        with self._draft(target, last.expression, rows) as (draft, count):
            for statement in first:
                self._command(self._render(statement))
            if isinstance(last, exp.Insert):
                self._command(f"INSERT INTO {self._render(last.this)} SELECT * FROM {draft}")
            else:
                self._command(f"RENAME TABLE {draft} TO {self._render(target)}")
        return count

    def replace(self, create: exp.Create, rows: pa.Table | None = None) -> int | None:
        target, kind = create.this, create.args["kind"]
        self._views().check_spares_sources(create, self._current)
        if kind == "VIEW":
            return self.write(
                [exp.Create(this=target, kind=kind, expression=create.expression, replace=True)]
            )
        with self._draft(target, create.expression, rows) as (draft, count):
            self._command(f"EXCHANGE TABLES {draft} AND {self._render(target)}")
        return count

    @contextmanager
    def appending(self, table: exp.Table) -> Iterator[None]:
        def create(marker: exp.Table) -> None:
            self._command(f"CREATE TABLE {self._render(marker)} (nothing UInt8) ENGINE = Null")

        with marked(table, self.dialect, create, lambda statement: self._command(self._render(statement))):
            yield

    def close(self) -> None:
        self._resources.close()

    def _agree_on_settings(self) -> None:
        """With readonly = 1 no setting may change, so those that answers rest on must be the user's own."""
        now = dict(self._facts("SELECT name, value FROM system.settings"))
        self._is_bound = now["readonly"] == "1"
        needed = {**CLICKHOUSE.carried_settings, **CLICKHOUSE.bulk_settings}
        if not self._is_bound:
            self._settings = {**CLICKHOUSE.bulk_settings, "output_format_arrow_string_as_string": "1"}
            self._settings |= {name: value for name, value in _FOR_SPEED.items() if name in now}
        elif wrong := [
            f"{name} = {value}" for name, value in needed.items() if now.get(name, value) != value
        ]:
            raise InputError(
                "database: this user has readonly = 1, and so cannot change the settings without which "
                "ClickHouse gives wrong answers. Ask for readonly = 2, which still forbids all writing, "
                f"or for a profile with: {', '.join(wrong)}."
            )
        # An older server lacks some, and already does as they say.
        self.dialect = replace(
            CLICKHOUSE, carried_settings={n: v for n, v in CLICKHOUSE.carried_settings.items() if n in now}
        )

    @contextmanager
    def _draft(self, target: exp.Table, query: exp.Expr, rows: pa.Table | None) -> Iterator[tuple[str, int]]:
        """A new table with the query's rows, and their number. Whatever then has its name is dropped."""
        name = self._render(draft := draft_beside(target))
        try:
            self._command(
                f"CREATE TABLE {name} {_ENGINE} AS {with_first_step(self._step(rows), self._render(query))}"
            )
            [(count,)] = self._facts(f"SELECT count() FROM {name}")
            yield name, count
        finally:
            with suppress(QueryError, ConnectionLostError):
                self._command(self._render(dropping(draft, if_exists=True)))

    def _step(self, rows: pa.Table | None) -> str:
        with self.seconds.spent_in("transfer"):
            return "" if rows is None else types.rows_step(rows)

    def _fetched(self, text: str, step: str = "", timeout: float | None = None) -> pa.Table:
        found = self._arrow(text, step, timeout)
        columns = found.columns
        if any(types.may_mislead(field.type) for field in found.schema):
            kinds = (kind for _, kind in self._declared(text, step))
            columns = [types.as_declared(*pair, self._zone) for pair in zip(columns, kinds, strict=True)]
        return pa.table(list(map(types.as_usual, columns)), found.column_names)

    def _declared(self, text: str, step: str = "") -> list[tuple[str, str]]:
        found = self._arrow(f"DESCRIBE ({with_first_step(step, text)})")
        return list(zip(found["name"].to_pylist(), found["type"].to_pylist(), strict=True))

    def _arrow(self, text: str, step: str = "", timeout: float | None = None) -> pa.Table:
        limit = {} if timeout is None or self._is_bound else {"max_execution_time": max(timeout, 0.001)}
        with _explained(text):
            data = self._client.raw_query(
                with_first_step(step, text),
                settings=self._named_settings() | limit,
                fmt="ArrowStream",
            )
        return pa.ipc.open_stream(data).read_all()

    def _facts(self, text: str) -> list[tuple[Any, ...]]:
        found = self._run(partial(self._arrow, text))
        return list(zip(*(column.to_pylist() for column in found.columns), strict=True))

    def _command(self, text: str) -> None:
        with _explained(text[:10_000]):
            self._run(lambda: self._client.command(text, settings=self._named_settings()))

    def _named_settings(self) -> dict[str, Any]:
        """The name lets `_cancel` find the statement."""
        return self._settings | {"query_id": f"{self._query_prefix}-{uuid4().hex}"}

    def _views(self) -> Views:
        return Views(self._facts(catalog_query("clickhouse_views")), self.dialect.name)

    def _run(self, action: Callable[[], T]) -> T:
        with self.seconds.spent_in("database"):
            return self._worker.run(action)

    def _cancel(self) -> None:
        """It takes a second client, and so an address. On a user's own, the statement runs to its end."""
        if self._address:
            with suppress(ClickHouseError, InputError), closing(_connected(self._address)) as other:
                other.command(f"KILL QUERY WHERE startsWith(query_id, '{self._query_prefix}') ASYNC")


def _connected(address: Address) -> Client:
    is_secure = address.options.get("secure", str(address.port in (443, 8443))).lower() in ("true", "1")
    try:
        return clickhouse_connect.get_client(
            host=address.host,
            port=address.port or 0,
            username=address.user,
            password=os.environ.get("CLICKHOUSE_PASSWORD", "")
            if address.password is None
            else address.password,
            database=address.database,
            secure=is_secure,
            ca_cert=address.options.get("ca_cert"),
            client_name="sqlfeat",
            autogenerate_session_id=False,
            send_receive_timeout=3600 * _HOURS_TO_WAIT,
        )
    except ClickHouseError as error:
        raise address.refusal(_reason(error)) from None


@contextmanager
def _explained(text: str) -> Iterator[None]:
    try:
        yield
    except OperationalError as error:
        raise ConnectionLostError(f"the connection to ClickHouse was lost: {_reason(error)}") from None
    except ClickHouseError as error:
        raise (TimedOutError if "TIMEOUT_EXCEEDED" in str(error) else QueryError)(
            _reason(error), text
        ) from None


def _reason(error: Exception) -> str:
    """Its first sentences and its code. The rest would repeat the statement, and so the label rows."""
    text = str(error).partition("DB::Exception: ")[2] or str(error)
    start = re.split(r"\.? [Ii]n (?:scope|query) |: [Ww]hile |\n", text)[0][:300]
    return " ".join(
        [start, *(code for code in re.findall(r"\([A-Z_]{6,}\)", text)[-1:] if code not in start)]
    )
