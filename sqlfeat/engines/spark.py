"""Spark, through a classic session or Spark Connect: its catalog's tables and views, and temporary views."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC
from functools import partial
from itertools import islice
from typing import TypeVar, cast
from uuid import uuid4

import pyarrow as pa
from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Row, SparkSession, types
from pyspark.sql.pandas.types import from_arrow_schema
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects.spark import SPARK
from sqlfeat.engines.base import Database, call, draft_beside, dropping, renaming
from sqlfeat.engines.worker import Worker, timed_out
from sqlfeat.errors import ConnectionLostError, InputError, QueryError
from sqlfeat.passwords import masked
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column, Table, Type

T = TypeVar("T")

BATCH_ROWS = 16_384
# What our SQL takes for granted. The session gets its own values back after each statement.
SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
}
_GONE = ("StatusCode.UNAVAILABLE", "RETRIES_EXCEEDED", "NO_ACTIVE_SESSION", "INVALID_HANDLE.SESSION")
_SECONDS_TO_CONNECT = 10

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
        self._is_ours = isinstance(source, str)
        self.session = session = _remote_session(source) if isinstance(source, str) else source
        # Tags belong to a thread, so this one marks our jobs and none of the user's.
        tag = f"sqlfeat-{uuid4().hex}"
        if type(session).__module__.startswith("pyspark.sql.connect"):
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

    def describe(self, query: exp.Query) -> tuple[Column, ...]:
        text = self.dialect.render(query)
        with self._settings():
            return tuple(map(_column, self._run(lambda: self.session.sql(text).schema, text)))

    def fetch(self, query: exp.Query, rows: pa.Table | None = None, timeout: float | None = None) -> pa.Table:
        text = self.dialect.render(query)
        with self._settings(), self._showing(rows):
            return self._run(lambda: self.session.sql(text).toArrow(), text, timeout)

    @contextmanager
    def stream(self, query: exp.Query) -> Iterator[pa.RecordBatchReader]:
        """One partition at a time. Arrow batches would need a Python with pyarrow on each executor."""
        text = self.dialect.render(query)
        with self._settings():
            frame = self._run(lambda: self.session.sql(text), text)
            schema = self._run(lambda: frame.limit(0).toArrow().schema, text)
            rows = self._run(lambda: frame.toLocalIterator(prefetchPartitions=True), text)
            chunks = iter(lambda: self._run(lambda: list(islice(rows, BATCH_ROWS)), text), [])
            yield pa.RecordBatchReader.from_batches(schema, (_batch(chunk, schema) for chunk in chunks))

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

    def append(self, insert: exp.Insert, rows: pa.Table | None = None, first: Sequence[exp.Expr] = ()) -> int:
        """Spark has no lock to take, and does not count the rows."""
        count = sql.select([exp.Count(this=exp.Star())], insert.this.this)
        [(before,)] = self._collect(count)
        self.write([*first, insert], rows)
        return int(self._collect(count)[0][0] - before)

    def close(self) -> None:
        self._worker.close()
        if self._is_ours:
            self.session.stop()

    def _collect(self, statement: exp.Expr) -> list[Row]:
        text = self.dialect.render(statement)
        with self._settings():
            return self._run(lambda: self.session.sql(text).collect(), text)

    def _tidy(self, statement: exp.Expr) -> None:
        with suppress(QueryError):
            self._collect(statement)

    @contextmanager
    def _showing(self, rows: pa.Table | None) -> Iterator[None]:
        if rows is None:
            yield
            return
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        self._run(lambda: self.session.createDataFrame(rows, schema).createOrReplaceTempView(sql.ROWS))
        try:
            yield
        finally:
            self._run(lambda: self.session.catalog.dropTempView(sql.ROWS))

    def _run(self, action: Callable[[], T], text: str = "", timeout: float | None = None) -> T:
        try:
            with self.seconds.spent_in("database"):
                return self._worker.run(action, timeout)
        except TimeoutError:
            raise timed_out(timeout, text) from None
        except (PySparkException, Py4JJavaError) as error:
            cause = _first_line(error)
            if "SparkContext" in cause and ("stopped" in cause or "shut down" in cause):
                raise ConnectionLostError("the Spark session has been stopped") from None
            if any(sign in str(error) for sign in _GONE):
                raise ConnectionLostError("Spark Connect's server no longer answers") from None
            raise QueryError(cause, text) from None
        except (Py4JError, ConnectionError):
            raise ConnectionLostError("Spark's driver no longer answers") from None

    @contextmanager
    def _settings(self) -> Iterator[None]:
        conf = self.session.conf
        with ExitStack() as undo:
            for name, ours in SETTINGS.items():
                if (theirs := self._run(partial(conf.get, name))) != ours:
                    conf.set(name, ours)
                    undo.callback(conf.set, name, str(theirs))
            yield


def _remote_session(url: str) -> SparkSession:
    """The client would go on trying for ten minutes to reach a server that is not there."""
    try:
        import grpc
        from pyspark.sql.connect.client import DefaultChannelBuilder
        from pyspark.sql.connect.session import SparkSession as RemoteSession
    except ImportError:
        raise InputError(
            "database: Spark Connect needs its client. Run: pip install 'sqlfeat[spark]'"
        ) from None
    try:
        address = DefaultChannelBuilder(url)
    except (PySparkException, ValueError):  # its message quotes the URL, with any token
        raise InputError("database: the URL is not valid. Write sc://host:port/;name=value") from None
    try:
        with address.toChannel() as channel:
            grpc.channel_ready_future(channel).result(_SECONDS_TO_CONNECT)
    except grpc.FutureTimeoutError:
        raise InputError(
            f"database sc://{address.endpoint}: no server answers. Check the host and port."
        ) from None
    return cast(SparkSession, RemoteSession(address))


def _show_tables(namespace: str) -> exp.Expr:
    """SHOW SCHEMAS has already quoted the name, if it needs that."""
    return exp.Command(this="SHOW TABLES IN", expression=namespace)


def _column(field: types.StructField) -> Column:
    kind = type(field.dataType)
    if kind in _VARIANT_TYPES:
        return Column(field.name, _VARIANT_TYPES[kind], cast=True)
    return Column(field.name, _PLAIN_TYPES.get(kind, Type.OTHER))


def _batch(rows: list[Row], schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field, values in zip(schema, zip(*rows, strict=True), strict=True):
        # PySpark gives a zoned time as a naive one on this machine's clock.
        is_zoned = pa.types.is_timestamp(field.type) and field.type.tz
        columns.append([value and value.astimezone(UTC) for value in values] if is_zoned else values)
    return pa.record_batch(columns, schema)


def _first_line(error: Exception) -> str:
    """Spark goes on with the statement's plan and a Java stack."""
    text = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error)
    return masked(str(text)).strip().partition("\n")[0]
