"""A job, checked against one database: its tables are found, and read with the types that they have there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.relations import read
from sqlfeat.engines import Database, connect
from sqlfeat.errors import InputError, QueryError, suggestion
from sqlfeat.features.model import Custom
from sqlfeat.plan.job import Job
from sqlfeat.plan.pieces import fetch_in_pieces, is_worth_cutting
from sqlfeat.plan.reach import columns_read
from sqlfeat.plan.validation import MAX_COLUMNS
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.derivations import Outcomes, Query
from sqlfeat.schema.model import Column, Table, Type


@contextmanager
def opened(db: Any, writable: bool = False) -> Iterator[Database]:
    """What is opened here is closed here, and a database that was open stays so."""
    if isinstance(db, Database):
        yield db
    else:
        with connect(db, writable=writable) as database:
            yield database


@dataclass(frozen=True)
class Binding:
    job: Job
    db: Database
    catalog: Catalog
    labels: Table  # with all of the columns that it has in this database

    @property
    def query(self) -> exp.Select:
        return self.job.query(self.db.dialect)

    @property
    def label_rows(self) -> int:
        return self.labels.rows or self.job.plan.schema.label_table.rows

    @property
    def column_names(self) -> list[str]:
        added = [self.labels.time] if self.labels.time and self.job.as_of is not None else []
        return list(dict.fromkeys([*self.labels.by_name, *added, *self.job.plan.features]))

    def rows_of(self, table: Table, alias: str) -> exp.Expr:
        """An item for a FROM clause."""
        query = sql.select([exp.Star()], read(self.job.plan.schema, table, self.db.dialect, alias))
        source: exp.Expr = self.job.moved(query).args["from_"].this
        return source

    def fetch(self) -> pa.Table:
        with self.db.expecting(self.label_rows):
            return fetch_in_pieces(self.job, self.db) if self._is_cut else self.db.fetch(self.query)

    @contextmanager
    def stream(self) -> Iterator[pa.RecordBatchReader]:
        if self._is_cut:
            yield self.fetch().to_reader()
        else:
            with self.db.expecting(self.label_rows), self.db.stream(self.query) as batches:
                yield batches

    @cached_property
    def _is_cut(self) -> bool:
        labels = self.labels
        if labels.derivation or not is_worth_cutting(self.job, self.label_rows):
            return False
        return self.db.lines_up(self.job.place(labels.namespace, labels.relation), labels.relation)


def bind(job: Job, db: Database) -> Binding:
    """Refuse, before any feature is computed, a database that lacks something that the plan reads."""
    catalog, schema = db.catalog(), job.plan.schema

    def found(table: Table, wanted: Iterable[str]) -> Table:
        if isinstance(table.derivation, Query):
            columns = _described(job, db, table)
        else:
            namespace = job.place(table.namespace, table.relation)
            columns = catalog.table(".".join(filter(None, [namespace, table.relation]))).columns
        return _retyped(table, columns, wanted)

    needed = columns_read(schema, job.plan.features.values(), making_labels=job.labels is None)
    sources = [
        found(schema[name], columns)
        for name, columns in needed.items()
        if schema[name].derivation is None or isinstance(schema[name].derivation, Query)
    ]
    schema = schema.with_tables(sources)
    schema = schema.with_tables(
        _following(table, [schema[name] for name in table.derivation.sources], job)
        for table in schema.tables
        if table.derivation and table.derivation.sources
    )
    if job.labels is None and isinstance(schema.label_table.derivation, Outcomes):
        labels = schema.label_table
    else:
        labels = found(job.labels or job.plan.schema.label_table, job.needed_columns)
    _check_room(labels, job)
    binding = Binding(replace(job, plan=replace(job.plan, schema=schema), labels=labels), db, catalog, labels)
    _check_written_features(binding)
    if labels.derivation:  # counting its rows would run its query twice
        return binding
    labels = _counted(binding)
    return replace(binding, job=replace(binding.job, labels=labels), labels=labels)


def _counted(binding: Binding) -> Table:
    """The label table with its rows and its cutoffs counted, for the choice of shapes."""
    labels, count = binding.labels, exp.Count(this=exp.Star())
    times = [name for name in binding.job.needed_columns if name == labels.time]
    source = binding.rows_of(labels, labels.relation)
    by_time = sql.select([sql.alias(count, "n")], source, group=list(map(sql.column, times)))
    totals = [sql.alias(count, "cutoffs"), sql.alias(exp.Sum(this=sql.column("n")), "labels")]
    [found] = binding.db.fetch(sql.select(totals, sql.subquery(by_time, "by_time"))).to_pylist()
    labels = labels.with_columns(replace(labels[name], distinct=found["cutoffs"]) for name in times)
    return replace(labels, rows=int(found["labels"] or 1))


def count_rows(db: Database, source: exp.Expr, where: Sequence[exp.Expr] = ()) -> int:
    query = sql.select([sql.alias(exp.Count(this=exp.Star()), "n")], source, where=where)
    return int(db.fetch(query)[0][0].as_py())


def _described(job: Job, db: Database, table: Table) -> tuple[Column, ...]:
    try:
        return db.describe(job.moved(sql.select([exp.Star()], read(None, table, db.dialect, "described"))))
    except QueryError as error:
        raise InputError(f"table {table.name}: its query fails here: {error}") from error


def _retyped(table: Table, actual: tuple[Column, ...], wanted: Iterable[str]) -> Table:
    """The table with its actual columns, each keeping what the plan knows about it."""
    by_name = {column.name: column for column in actual}
    for name in sorted(wanted):
        if name not in by_name:
            advice = suggestion(name, by_name)
            if name == table.time and table.rows == 0:
                advice = "It is the cutoff: add it, or give one for all rows with --as-of."
            raise InputError(
                f"table {table.name}: the plan reads its column {name}, which it lacks. {advice}"
            )
        if _family(was := table[name].type) != _family(now := by_name[name].type):
            raise InputError(
                f"column {table.name}.{name}: the plan was made for the type {was}, and found {now}. "
                "Cast it in a view, or search again."
            )
    columns = (replace(table.by_name.get(c.name, c), type=c.type, cast=c.cast) for c in actual)
    return replace(table, columns=tuple(columns))


def _following(table: Table, sources: list[Table], job: Job) -> Table:
    """A derived table's columns that are copies of a source's change type with them."""
    planned = job.plan.schema
    return table.with_columns(
        replace(column, type=source[column.name].type, cast=source[column.name].cast)
        for source in sources
        for column in table.columns
        if (before := planned[source.name].by_name.get(column.name))
        and column.name in source.by_name
        and (before.type, before.cast) == (column.type, column.cast)
    )


def _family(kind: Type) -> str:
    """Parquet files hold a UUID as text."""
    return (
        "number" if kind.is_number else "time" if kind.is_temporal else "text" if kind is Type.UUID else kind
    )


def _check_written_features(binding: Binding) -> None:
    """An analyst's SQL is added with no database at hand. Trying it on no rows names the one at fault."""
    job, db = binding.job, binding.db
    for name, feature in job.plan.features.items():
        if isinstance(feature, Custom):
            alone = replace(job, plan=replace(job.plan, features={name: feature}))
            try:
                db.fetch(alone.query(db.dialect, plain=True).limit(0))
            except QueryError as error:
                raise InputError(f"feature {name}: it cannot be computed: {error}") from error


def _check_room(labels: Table, job: Job) -> None:
    names = {name.lower() for name in job.plan.features}
    for column in labels.columns:
        if column.name.lower() in names:
            raise InputError(
                f"table {labels.name}: it already has a column {column.name}, which is a feature's name. "
                "Rename one of the two."
            )
    if (width := len(labels.columns) + len(names)) > MAX_COLUMNS:
        raise InputError(
            f"table {labels.name}: with the features it would have {width:,} columns, over the limit of "
            f"{MAX_COLUMNS:,}. Drop some features, or apply the plan to a narrower view."
        )
