"""What sqlfeat needs of a database: its catalog, and the rows of a query as Arrow."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from time import perf_counter
from typing import Any, Literal, Self, cast
from uuid import uuid4
from weakref import WeakKeyDictionary

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.errors import QueryError
from sqlfeat.resources import SQL_TEMPLATES
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column

Prepared = Callable[[pa.Table], list[tuple[Any, ...]]]

MANY_ROWS = 2**62  # for `expecting`, where a statement joins whole tables whatever it returns

_LOCKS: WeakKeyDictionary[object, RLock] = WeakKeyDictionary()


@dataclass
class Seconds:
    """Where the time of all statements so far has gone."""

    database: float = 0
    transfer: float = 0

    @contextmanager
    def spent_in(self, part: Literal["database", "transfer"]) -> Iterator[None]:
        started = perf_counter()
        try:
            yield
        finally:
            setattr(self, part, getattr(self, part) + perf_counter() - started)


class Database(ABC):
    """A connection. Statements raise QueryError or ConnectionLostError, and Ctrl-C cancels them."""

    dialect: Dialect
    folder: Path | None = None  # where its tables are files
    label_frame: pa.Table | None = None  # rows that stand in for the label table's
    connections = 1  # to a server

    def __init__(self) -> None:
        self.seconds = Seconds()
        self.lock = RLock()  # held by a thread that shares the connection with others
        self._label_rows = 0

    @abstractmethod
    def catalog(self) -> Catalog: ...

    def refresh(self, tables: Collection[exp.Table] | None = None) -> int:
        """Catch up with these tables, or all, where the engine works from a copy or a list of files.

        The number changes whenever their columns may have.
        """
        return 0

    def widen(self) -> None:  # noqa: B027
        """Much work is coming: open more connections, if the user has left their number to us."""

    @abstractmethod
    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        """The columns that the query would return."""

    @abstractmethod
    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        """The query's result. It may read `rows` as the table `compiler.sql.ROWS`."""

    def fetch_many(
        self, queries: Iterable[exp.Query], rows: pa.Table | None = None, timeout: float | None = None
    ) -> Iterator[pa.Table | QueryError]:
        """Each query's result or failure, in order. An engine may run several at once."""
        for query in queries:
            try:
                yield self.fetch(query, rows, timeout)
            except QueryError as error:
                yield error

    def prepare(self, query: exp.Query, schema: pa.Schema) -> Prepared:
        """The query as a function of a few rows with this schema. Any threads may call it."""
        printed = exp.Var(this=self._render(query))

        def run(rows: pa.Table) -> list[tuple[Any, ...]]:
            with self.lock:
                return [
                    tuple(row.values()) for row in self.fetch(cast("exp.Query", printed), rows).to_pylist()
                ]

        return run

    def lines_up(self, namespace: str | None, relation: str) -> bool:
        """Whether the statements of `fetch_many` run at once, and their rows of this table can be matched."""
        return False

    def shares_out(self, label_rows: int) -> bool:
        """Whether so many rows are best fetched, and sent back with statements that run at once."""
        return False

    @abstractmethod
    def stream(self, query: exp.Query) -> AbstractContextManager[pa.RecordBatchReader]:
        """The query's result, a batch at a time."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """A context in which all statements see the same data."""

    @contextmanager
    def expecting(self, label_rows: int) -> Iterator[None]:
        """A context that tells the engine about how many label rows its statements will handle."""
        before, self._label_rows = self._label_rows, label_rows
        try:
            yield
        finally:
            self._label_rows = before

    @abstractmethod
    def write(self, statements: Sequence[exp.Expr], rows: pa.Table | None = None) -> int | None:
        """Run all of the statements, or none. Give the rows that they stored, if the engine says."""

    @abstractmethod
    def replace(self, create: exp.Create, rows: pa.Table | None = None) -> int | None:
        """Like `write`, in place of a table or view of that name. A failure leaves that one as it was."""

    @abstractmethod
    def appending(self, table: exp.Table) -> AbstractContextManager[None]:
        """A context in which no other run appends to this table, which need not exist yet."""

    def append(self, insert: exp.Insert, rows: pa.Table | None = None, first: Sequence[exp.Expr] = ()) -> int:
        """Run the statements `first`, then insert, and give the number of rows."""
        return self.write([*first, insert], rows) or 0

    @abstractmethod
    def close(self) -> None:
        """Close the connection, unless it was the user's own."""

    def _render(self, statement: exp.Expr) -> str:
        return self.dialect.render(statement)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def lock_of(connection: object) -> RLock:
    """One for all that use a connection, since a user may give the same one to several."""
    return _LOCKS.setdefault(connection, RLock())


def catalog_query(name: str) -> str:
    return (SQL_TEMPLATES / "catalog" / f"{name}.sql").read_text(encoding="utf-8")


def call(function: str, *arguments: exp.Expr) -> exp.Expr:
    """One engine's own function, which is printed as it is spelt."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def dropping(table: exp.Table, kind: str = "TABLE", if_exists: bool = False) -> exp.Expr:
    # sqlglot takes one table as `this` up to version 30.17, and a list of `tables` after it.
    target: dict[str, Any] = {"tables": [table]} if "tables" in exp.Drop.arg_types else {"this": table}
    return exp.Drop(**target, kind=kind, exists=if_exists)


def renaming(table: exp.Table, new: exp.Table) -> exp.Expr:
    return exp.Alter(this=table, kind="TABLE", actions=[exp.AlterRename(this=new)])


def draft_beside(table: exp.Table) -> exp.Table:
    return sql.table(f"sqlfeat_{uuid4().hex}", namespace=table.db or None)


def with_first_step(step: str, query: str) -> str:
    """The query's text, with that of one more CTE. In a subquery it would lose its order."""
    if not step:
        return query
    start = re.match(r"WITH (RECURSIVE )?", query)
    return f"{start[0]}{step}, {query[start.end() :]}" if start else f"WITH {step} {query}"


def scalar(result: pa.Table) -> Any:
    """The value of a result that has one row and one column."""
    [[value]] = result.to_pydict().values()
    return value
