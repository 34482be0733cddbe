"""The tables and views of a session's catalog, and its temporary views."""

import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession, types
from pyspark.sql.pandas.types import from_arrow_schema
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects.spark import SPARK
from sqlfeat.engines.base import Database, call, draft_beside, dropping, renaming
from sqlfeat.engines.markers import marked
from sqlfeat.engines.spark.session import SessionSettings, explained, is_remote, remote_session
from sqlfeat.engines.worker import Worker, timed_out
from sqlfeat.errors import InputError, QueryError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column, Table, Type

T = TypeVar("T")

BATCH_ROWS = 16_384

_PLAIN_TYPES: dict[type[types.DataType], Type] = {
    types.BooleanType: Type.BOOLEAN,
    types.IntegerType: Type.INTEGER,
    types.LongType: Type.INTEGER,
    types.DecimalType: Type.DECIMAL,
    types.DoubleType: Type.FLOAT,
    types.StringType: Type.TEXT,
    types.DateType: Type.DATE,
    types.TimestampNTZType: Type.TIMESTAMP,
    types.TimestampType: Type.TIMESTAMPTZ,
    types.DayTimeIntervalType: Type.INTERVAL,
}
_VARIANT_TYPES: dict[type[types.DataType], Type] = {
    types.ByteType: Type.INTEGER,
    types.ShortType: Type.INTEGER,
    types.FloatType: Type.FLOAT,
    types.CharType: Type.TEXT,
    types.VarcharType: Type.TEXT,
}


class _CaselessCatalog(Catalog):
    """Spark lists tables in lower case, and finds them in any case."""

    def __contains__(self, name: str) -> bool:
        return super().__contains__(self.full_name(name))

    def full_name(self, name: str) -> str:
        return super().full_name(name if super().__contains__(name) else name.lower())

    def table(self, name: str, option: str = "table") -> Table:
        table = super().table(name, option)
        is_in_full = name.lower() == self.full_name(name)
        return replace(table, namespace=name.rpartition(".")[0] or None) if is_in_full else table


class SparkDatabase(Database):
    dialect = SPARK

    def __init__(self, source: SparkSession | str) -> None:
        super().__init__()
        if (
            not isinstance(source, str)
            and type(source).__name__ != "SparkSession"
            and not isinstance(source, SparkSession)
        ):
            raise InputError(f"database: found a {type(source).__name__}. Give a SparkSession.")
        self.session = session = remote_session(source) if isinstance(source, str) else source
        # A client that is left open keeps Python from exiting.
        self._stop = weakref.finalize(self, session.stop) if isinstance(source, str) else None
        with explained():
            self._settings = SessionSettings(session)
        self._rows_view = f"{sql.ROWS}_{uuid4().hex}"  # temporary views belong to the whole session
        # Tags belong to a thread, so this one marks our jobs and none of the user's.
        tag = f"sqlfeat-{uuid4().hex}"
        if is_remote(session):
            self._worker = Worker(lambda: session.interruptTag(tag))
            self._run(lambda: session.addTag(tag))
        else:  # a classic session's own tag can be cancelled only from the thread that set it
            self._worker = Worker(lambda: session.sparkContext.cancelJobsWithTag(tag))
            self._run(lambda: session.sparkContext.addJobTag(tag))

    def catalog(self) -> Catalog:
        [(current,)] = self._collect(sql.select([call("CURRENT_SCHEMA")]))
        found = {
            relation if is_temporary else f"{namespace}.{relation}": (namespace or None, relation)
            for (schema,) in self._collect(exp.Command(this="SHOW SCHEMAS"))
            for namespace, relation, is_temporary in self._collect(_show_tables(schema))
        }
        tables, forbidden = [], {}
        for name, (namespace, relation) in found.items():
            try:
                columns = self.describe(sql.select([exp.Star()], sql.table(relation, namespace=namespace)))
                tables.append(Table(name, columns, namespace))
            except QueryError as error:
                forbidden[name] = f"Spark cannot read it: {error}"
        # A temporary view hides the table of the same name.
        on_path = [
            name for name, (within, relation) in found.items() if within == current and relation not in found
        ]
        return _CaselessCatalog(tuple(tables), on_path=frozenset(on_path), forbidden=forbidden)

    def refresh(self, tables: Collection[exp.Table] | None = None) -> int:
        """A session remembers a table's files. A table that its user has cached is left so."""
        catalog = self.session.catalog

        def list_again(name: str) -> None:
            if catalog.tableExists(name) and not catalog.isCached(name):
                catalog.refreshTable(name)

        with self.lock:
            for name in sorted({self._render(sql.table(t.name, namespace=t.db)) for t in tables or ()}):
                with suppress(QueryError):  # a platform that keeps tables fresh by itself refuses these
                    self._run(partial(list_again, name))
        return 0

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        text = self._render(query)
        with self._settings.during(text):
            return tuple(map(_column, self._run(lambda: self.session.sql(text).schema, text)))

    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        text = self._render(query)
        with self._settings.during(text), self._showing(rows):
            return self._run(lambda: self.session.sql(text).toArrow(), text, timeout)

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        """One partition at a time. Arrow batches would need a Python with pyarrow on each executor."""
        text = self._render(query)
        with self._settings.during(text):
            frame = self._run(lambda: self.session.sql(text), text)
            schema = self._run(lambda: frame.limit(0).toArrow().schema, text)
            rows = self._run(lambda: _without_zones(frame).toLocalIterator(prefetchPartitions=True), text)
            chunks = iter(lambda: self._run(lambda: list(islice(rows, BATCH_ROWS)), text), [])
            batches = (pa.record_batch(list(zip(*chunk, strict=True)), schema) for chunk in chunks)
            yield pa.RecordBatchReader.from_batches(schema, batches)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Spark has no transactions: each statement reads the tables as they then are."""
        yield

    def write(self, statements: Sequence[exp.Expr], rows: pa.Table | None = None) -> None:
        """Each statement is as atomic as the table's format makes it."""
        with self._showing(rows):
            for statement in statements:
                self._collect(statement)

    def replace(self, create: exp.Create, rows: pa.Table | None = None) -> None:
        """With no transaction, the old table goes only once the new one stands."""
        target, kind = create.this, create.args["kind"]
        if kind == "VIEW":
            self.write([exp.Create(this=target, kind=kind, expression=create.expression, replace=True)])
            return
        new, old = draft_beside(target), draft_beside(target)
        with ExitStack() as undo:
            undo.callback(self._tidy, dropping(new, if_exists=True))
            self.write(
                [exp.Create(this=new, kind=kind, expression=create.expression), renaming(target, old)], rows
            )
            undo.callback(self._tidy, renaming(old, target))
            self.write([renaming(new, target)])
            undo.pop_all()
        self.write([dropping(old)])

    @contextmanager
    def appending(self, table: exp.Table) -> Iterator[None]:
        """In a Delta table, the second of two such inserts fails by itself."""
        column = exp.ColumnDef(this=sql.name("nothing"), kind=exp.DataType.build("int"))

        def create(marker: exp.Table) -> None:
            self._collect(exp.Create(this=exp.Schema(this=marker, expressions=[column]), kind="TABLE"))

        with marked(table, self.dialect, create, self._collect, partial(self._is_delta, table)):
            self.refresh([table])
            yield

    def append(self, insert: exp.Insert, rows: pa.Table | None = None, first: Sequence[exp.Expr] = ()) -> int:
        """Spark does not count the rows."""
        count = sql.select([exp.Count(this=exp.Star())], insert.this.this)
        [(before,)] = self._collect(count)
        self.write([*first, insert], rows)
        return int(self._collect(count)[0][0] - before)

    def close(self) -> None:
        self._worker.close()
        if self._stop:
            self._stop()

    def _render(self, statement: exp.Expr) -> str:
        statement = statement.copy()
        for node in statement.find_all(exp.Table):
            if node.name == sql.ROWS and not node.db:
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
                node.set("this", sql.name(self._rows_view))
        return self.dialect.render(statement)

    def _is_delta(self, table: exp.Table) -> bool:
        with suppress(QueryError):
            facts = self._collect(exp.Command(this="DESCRIBE TABLE EXTENDED", expression=self._render(table)))
            return ("Provider", "delta") in [(name, value) for name, value, _ in facts]
        return False

    def _collect(self, statement: exp.Expr) -> list[Row]:
        text = self._render(statement)
        with self._settings.during(text):
            return self._run(lambda: self.session.sql(text).collect(), text)

    def _tidy(self, statement: exp.Expr) -> None:
        with suppress(QueryError):
            self._collect(statement)

    @contextmanager
    def _showing(self, rows: pa.Table | None) -> Iterator[None]:
        if rows is None:
            yield
            return
        schema, view = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True), self._rows_view
        self._run(lambda: self.session.createDataFrame(rows, schema).createOrReplaceTempView(view))
        try:
            yield
        finally:
            self._run(lambda: self.session.catalog.dropTempView(view))

    def _run(self, action: Callable[[], T], text: str = "", timeout: float | None = None) -> T:
        try:
            with self.seconds.spent_in("database"), explained(text):
                return self._worker.run(action, timeout)
        except TimeoutError:
            raise timed_out(timeout, text) from None


def _show_tables(namespace: str) -> exp.Expr:
    """SHOW SCHEMAS has already quoted the name, if it needs that."""
    return exp.Command(this="SHOW TABLES IN", expression=namespace)


def _column(field: types.StructField) -> Column:
    kind = type(field.dataType)
    if kind in _VARIANT_TYPES:
        return Column(field.name, _VARIANT_TYPES[kind], cast=True)
    return Column(field.name, _PLAIN_TYPES.get(kind, Type.OTHER))


def _without_zones(frame: DataFrame) -> DataFrame:
    """The frame with zoned times in UTC. PySpark gives local times, in which an hour may repeat."""
    by_place = frame.toDF(*(f"c{place}" for place in range(len(frame.columns))))
    return by_place.select(*(by_place[field.name].cast(_naive(field.dataType)) for field in by_place.schema))


def _naive(kind: types.DataType) -> types.DataType:
    match kind:
        case types.TimestampType():
            return types.TimestampNTZType()
        case types.ArrayType():
            return types.ArrayType(_naive(kind.elementType))
        case types.MapType():
            return types.MapType(_naive(kind.keyType), _naive(kind.valueType))
        case types.StructType():
            return types.StructType([types.StructField(part.name, _naive(part.dataType)) for part in kind])
    return kind
