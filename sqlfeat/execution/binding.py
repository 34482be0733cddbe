"""A job, checked against one database: its tables are found, and read with the types that they have there."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.relations import read
from sqlfeat.engines import Database
from sqlfeat.engines.base import MANY_ROWS, scalar
from sqlfeat.engines.embedded import columns_of
from sqlfeat.errors import InputError, QueryError, warn
from sqlfeat.execution.exact import exact_columns
from sqlfeat.execution.job import Job
from sqlfeat.execution.label_sizes import counted
from sqlfeat.execution.outputs import Output, Predictions, Recommendations
from sqlfeat.execution.pieces import fetch_beside, fetch_in_pieces, is_worth_cutting
from sqlfeat.execution.retyping import retyped, with_actual_types
from sqlfeat.execution.stored_model import matrix
from sqlfeat.features.feature import Custom
from sqlfeat.plan.integrity import MAX_COLUMNS
from sqlfeat.plan.pruning import columns_read
from sqlfeat.recipes.candidates import candidates_of
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column, Query, Table, Type

POSITION = "sqlfeat_row"
CANDIDATES_AT_ONCE = 600_000  # with their features, about 1.5 GB in DuckDB


@dataclass(frozen=True)
class Binding:
    job: Job
    db: Database
    catalog: Catalog

    @property
    def labels(self) -> Table:
        """The label table, with all of the columns that it has in this database."""
        return self.job.label_table

    @cached_property
    def rows(self) -> LabelRows:
        return self.job.label_rows(self.db.dialect)

    @property
    def unchanged_rows(self) -> exp.Expr:
        """The label rows as they are stored or sent, as an item for a FROM clause."""
        return (
            read(self.job.context, self.labels, LABEL_ALIAS)
            if self.job.frame is None
            else sql.table(sql.ROWS)
        )

    @property
    def row_count(self) -> int:
        """A recipe's rows come from joins of whole tables, however few they are."""
        if self.labels.maker == "recipe":
            return MANY_ROWS
        return self.labels.rows or self.job.plan.schema.label_table.rows

    @property
    def column_names(self) -> list[str]:
        return [*self.job.own_columns, *self.job.outputs]

    def finds(self, table: Table) -> bool:
        """Whether this database has a table, with its key. It is not asked about a derived one."""
        name, catalog = _name_here(self.job, table), self.catalog
        return bool(table.derivation) or (
            catalog.is_readable(name)
            and {table[k].stored.name for k in table.key} <= {*catalog.table(name).by_name}
        )

    def ask(self, query: exp.Query, timeout: float | None = None) -> pa.Table:
        """The result of a query that may read the label rows. A frame's unread nested columns stay here."""
        needed = {self.labels[name].stored.name for name in self.job.needed_columns}
        stored = self.labels.stored.items()
        plain = [name for name, column in stored if column.type is not Type.OTHER or name in needed]
        with self.db.expecting(MANY_ROWS) if self.row_count == MANY_ROWS else nullcontext():
            return self.db.fetch(
                query, None if self.job.frame is None else self.job.frame.select(plain), timeout
            )

    def count(self, source: exp.Expr, where: Sequence[exp.Expr] = ()) -> int:
        query = sql.row_count(source, where)
        return int(scalar(self.ask(query)))

    def fetch(self) -> pa.Table:
        """A model is applied in Python, since the features come here anyway."""
        with self.db.expecting(self.row_count):
            if self.job.frame is not None:
                return self._finished(self._beside(self.job.frame))
            if self._is_shared_out and (
                stored := self.db.fetch(sql.select(self._own_stored, self.unchanged_rows))
            ):
                return self._finished(self._beside(stored))
            if self._is_cut:
                with self.db.snapshot():
                    return self._finished(fetch_in_pieces(self._features, self.db, self._own))
            if self._slices:
                with self.db.snapshot():
                    found = (self.db.fetch(job.query(self.db.dialect, own=self._own)) for job in self._slices)
                    return pa.concat_tables(found)
            return self._finished(self.db.fetch(self._features.query(self.db.dialect, own=self._own)))

    @contextmanager
    def stream(self) -> Iterator[pa.RecordBatchReader]:
        if self.job.frame is not None or self._is_shared_out or self._is_cut or self._slices:
            yield self.fetch().to_reader()
            return
        query = self._features.query(self.db.dialect, own=self._own)
        with self.db.expecting(self.row_count), self.db.stream(query) as batches:
            schema = self._finished(pa.RecordBatch.from_pylist([], batches.schema)).schema
            yield pa.RecordBatchReader.from_batches(schema, map(self._finished, batches))

    @property
    def _features(self) -> Job:
        """Recommendations are ranked in the database, so their model stays in the statement."""
        return self.job if self.job.output.is_ranked else replace(self.job, output=Output())

    def _finished(self, rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        """The rows with the model's outputs in place of its inputs, if the job has a model."""
        if not isinstance(output := self.job.output, Predictions) or output.is_ranked:
            return rows
        model, inputs = output.model, list(self.job.plan.features)
        predicted, rows = model.predict(matrix(rows, inputs)), rows.drop_columns(inputs)
        stamp = [pa.repeat(output.run_id, len(rows))] if output.run_id else []
        for name, column in zip(self.job.outputs, [*model.columns(predicted), *stamp], strict=True):
            rows = rows.append_column(name, column)
        return rows

    def _beside(self, frame: pa.Table) -> pa.Table:
        """Only the columns that features read, or that choose the rows, leave Python."""
        job, time = self._features, self.labels.time
        names = dict.fromkeys(
            [*job.needed_columns, *(name for name in job.where if name in frame.schema.names)]
        )
        needed = dict.fromkeys(self.labels[name].stored.name for name in names)
        sent = pa.table({POSITION: np.arange(len(frame)), **{name: frame[name] for name in needed}})
        columns = (*columns_of(sent.select([POSITION])), *(self.labels[name] for name in names))
        job = replace(job, labels=replace(self.labels, columns=columns), frame=sent)
        own = [POSITION, *([time] if time and job.as_of is not None else [])]
        kept = [sql.column(name, LABEL_ALIAS) for name in own]
        if self._is_shared_out:
            found = fetch_beside(job, self.db, kept)
        else:
            found = self.db.fetch(job.query(self.db.dialect, own=kept), sent).sort_by(POSITION)
        chosen = frame if len(found) == len(frame) else frame.take(found[POSITION])
        joined = {name: table[name] for table in (chosen, found) for name in table.column_names}
        return pa.table({name: joined[name] for name in (*self.job.own_columns, *job.plan.features)})

    @cached_property
    def _own(self) -> list[exp.Expr]:
        return exact_columns(self.db, self.rows, self.job.own_columns)

    @cached_property
    def _slices(self) -> list[Job]:
        """Recommendations for a share of the entities at a time, where all at once would fill the memory."""
        if not isinstance(output := self.job.output, Recommendations):
            return []
        plan, recipe = self.job.plan, candidates_of(self.job.plan.schema)
        assert recipe
        # There may be far more entities by now than the search saw.
        entities = plan.schema[recipe.outcomes.entities[0]]
        entities = replace(entities, rows=self.count(read(self.job.context, entities, "entities")))
        job = replace(self.job, plan=replace(plan, schema=plan.schema.with_tables([entities])))
        turns = ceil(job.label_rows(self.db.dialect).table.rows / CANDIDATES_AT_ONCE)
        shares = (replace(output, turn=turn, turns=turns) for turn in range(turns) if turns > 1)
        return [replace(job, output=share) for share in shares]

    @cached_property
    def _own_stored(self) -> list[exp.Expr]:
        return [sql.column(name) for name in self.labels.stored]

    @cached_property
    def _is_shared_out(self) -> bool:
        """A recipe's rows are too many to count beforehand, so those that the search saw stand for them."""
        job, rows = self.job, self.labels.rows or self.job.plan.schema.label_table.rows
        is_whole = not (job.where or job.eligible or job.output.is_ranked)
        return is_whole and is_worth_cutting(job, rows) and self.db.shares_out(rows)

    @cached_property
    def _is_cut(self) -> bool:
        labels, job = self.labels, self.job
        if labels.derivation or job.where or job.eligible or not is_worth_cutting(job, self.row_count):
            return False
        return self.db.lines_up(job.place(labels.namespace, labels.relation), labels.relation)


def bind(job: Job, db: Database, catalog: Catalog | None = None) -> Binding:
    """Refuse, before any feature is computed, a database that lacks something that the plan reads."""
    catalog, schema = catalog or db.catalog(), job.plan.schema

    def found(table: Table, wanted: Iterable[str]) -> Table:
        if isinstance(table.derivation, Query):
            return retyped(table, _described(job, db, table), wanted)
        stored = catalog.table(_name_here(job, table))
        return retyped(
            replace(table, key=stored.key) if table is job.labels else table, stored.columns, wanted
        )

    needed = columns_read(
        schema, job.plan.features.values(), making_labels=job.labels is None or job.eligible
    )
    sources = [
        found(schema[name], columns)
        for name, columns in needed.items()
        if schema[name].maker in ("database", "query")
    ]
    labels: Table | None = None
    if job.frame is not None:
        labels = retyped(job.label_table, _sent_columns(job.label_table, job.frame), job.needed_columns)
    elif job.label_table.maker != "recipe":
        labels = found(job.label_table, job.needed_columns)
    schema, labels = with_actual_types(job.plan, sources, labels)
    _check_room(labels, job)
    binding = Binding(replace(job, plan=replace(job.plan, schema=schema), labels=labels), db, catalog)
    _check_written_features(binding)
    if job.where:
        return _narrowed(binding)
    if labels.derivation:  # counting its rows would run its query twice
        return binding
    return Binding(
        replace(binding.job, labels=counted(binding.job, binding.unchanged_rows, binding.ask)), db, catalog
    )


def _sent_columns(planned: Table, frame: pa.Table) -> list[Column]:
    """A decimal that is too long for Arrow comes as text, as it does in our own outputs."""
    long = {name: c for name, c in planned.stored.items() if c.type is Type.DECIMAL and c.cast}
    return [long.get(c.name, c) if c.type is Type.TEXT else c for c in columns_of(frame)]


def _name_here(job: Job, table: Table) -> str:
    return ".".join(filter(None, [job.place(table.namespace, table.relation), table.relation]))


def _narrowed(binding: Binding) -> Binding:
    """The binding, with a count of the rows that `where` leaves."""
    asked = " and ".join(f"{column} = {value}" for column, value in binding.job.where.items())
    try:
        rows = binding.count(replace(binding.job, eligible=False).label_rows(binding.db.dialect).aliased)
    except QueryError as error:
        raise InputError(f"where {asked}: {error}. Check the values against the columns' types.") from error
    if not rows:
        warn(f"{binding.labels.name} has no row with {asked}.")
    return replace(binding, job=replace(binding.job, labels=replace(binding.labels, rows=rows or 1)))


def _described(job: Job, db: Database, table: Table) -> tuple[Column, ...]:
    try:
        return db.describe(sql.select([exp.Star()], read(job.context, table, "described")))
    except QueryError as error:
        raise InputError(f"table {table.name}: its query fails here: {error}") from error


def _check_written_features(binding: Binding) -> None:
    """An analyst's SQL is added with no database at hand. Trying it on no rows names the one at fault."""
    job = binding.job
    for name, feature in job.plan.features.items():
        if isinstance(feature, Custom):
            alone = replace(
                job,
                output=Output(),
                where={},
                keys_only=False,
                plan=replace(job.plan, features={name: feature}),
            )
            try:
                binding.ask(alone.query(binding.db.dialect, plain=True).limit(0))
            except QueryError as error:
                raise InputError(f"feature {name}: it cannot be computed: {error}") from error


def _check_room(labels: Table, job: Job) -> None:
    names = {name.lower() for name in job.plan.features}
    for column in labels.stored:
        if column.lower() in names:
            raise InputError(
                f"table {labels.name}: it already has a column {column}, which is a feature's name. "
                "Rename one of the two."
            )
    if (width := len(labels.stored) + len(names)) > MAX_COLUMNS:
        raise InputError(
            f"table {labels.name}: with the features it would have {width:,} columns, over the limit of "
            f"{MAX_COLUMNS:,}. Drop some features, or apply the plan to a narrower view."
        )
