"""The label rows: read once, put in an order that no engine can change, encoded and split."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from math import ceil
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.compiler.values import one_in, typed
from sqlfeat.engines import Database
from sqlfeat.errors import InputError
from sqlfeat.execution.exact import exact_columns
from sqlfeat.models.base import Floats, Indices, TargetKind
from sqlfeat.schema.model import Column, Role, Schema, Type
from sqlfeat.searching.sample import draw_lots, stratified
from sqlfeat.searching.split import Part, Parts, Splitter, given_parts
from sqlfeat.searching.target import Target, cleaned

MAX_ROWS_HELD = 1_000_000
_FEWEST_ENTITIES = 50  # a column with fewer values, such as a region, is a category
_END_OF_TIME = 2.5e11  # seconds from 1970: DuckDB hands over an infinite time as a very distant one
_READ = "sqlfeat_read_"


@dataclass(frozen=True)
class Labels:
    rows: pa.Table
    total: int  # in the database; more than `rows` where those are a sample
    target: Target
    y: Floats
    parts: Parts
    splitter: Splitter
    lots: Floats  # samples take the rows with the lowest
    held_out_by: Literal["split", "time", "entity"]
    last_training_cutoff: datetime | float | None
    warnings: tuple[str, ...]

    def part(self, part: Part) -> Indices:
        return np.flatnonzero(self.parts == part)

    def sample(self, part: Part, size: int) -> Indices:
        return stratified(self.part(part), self.y, self.target.kind, size, self.lots)

    def positions_in(self, table: pa.Table) -> Indices | None:
        """Where each of these rows is in a table of features, or None if the label table has changed."""
        theirs = table.select(self.rows.column_names)
        order = _order(theirs)
        same = len(table) == len(self.rows) and all(
            _ranks(ours).tobytes() == _ranks(other.take(order)).tobytes()
            for ours, other in zip(self.rows.columns, theirs.columns, strict=True)
        )
        return order if same else None


def read_labels(
    db: Database, schema: Schema, kind: TargetKind | None, delay: float, seed: int, also: Collection[str] = ()
) -> Labels:
    """`also` names columns that are needed whatever their role."""
    label, cutoff = schema.label, schema.cutoff
    rows, total = _fetch(db, schema, _columns(schema, also))
    if not len(rows):
        raise InputError(f"table {label.table}: it has no rows, so there is nothing to learn from.")
    rows = rows.take(_order(rows))
    read, rows = _as_read(schema, rows)
    values = cleaned(rows[label.target], label.target)
    times = _as_numbers(read[cutoff.name]) if cutoff else None
    given = given_parts(rows[label.split], label.split) if label.split else None

    labelled = values.is_valid().to_numpy()
    if not labelled.any():
        raise InputError(f"target {label.target}: it is NULL in every row. Name a column that has values.")
    warnings = []
    if cutoff and times is not None and (untimed := labelled & np.isnan(times)).any():
        if not (labelled := labelled & ~untimed).any():
            raise InputError(f"time {cutoff.name}: it is NULL in every labelled row. Name another column.")
        warnings.append(f"{untimed.sum():,} labelled rows have no {cutoff.name}, so no model uses them.")
    if given is not None and (unplaced := labelled & (given == Part.UNLABELLED)).any():
        warnings.append(f"{unplaced.sum():,} labelled rows have no {label.split}, so no model uses them.")

    splitter = Splitter(times, _entities(schema, read), delay, seed)
    parts = splitter.complete(given, labelled)
    train = np.flatnonzero(parts == Part.TRAIN)
    if not len(train):
        raise InputError(_why_no_training_rows(schema, parts))
    target = Target.of(
        rows[label.target].filter(np.isin(parts, [Part.TRAIN, Part.VALID])), label.target, kind
    )
    y = target.encode(values)
    if (unseen := (parts == Part.TEST) & np.isnan(y)).any():
        parts[unseen] = Part.UNLABELLED
        warnings.append(
            f"{unseen.sum():,} test rows have a class that no earlier row has, and are not scored."
        )
    if len(rows) < total:
        warnings.append(
            f"The models and the row counts use a sample of {len(rows):,} of {total:,} label rows."
        )

    last = _as_cutoff(float(times[train].max()), cutoff.type) if cutoff and times is not None else None
    by = splitter.by(np.flatnonzero(labelled)) if given is None else "split"
    lots = draw_lots(splitter.entities, seed)
    return Labels(rows, total, target, y, parts, splitter, lots, by, last, tuple(warnings))


def _columns(schema: Schema, also: Collection[str]) -> list[str]:
    """The target is last, so that it orders only rows that are otherwise the same."""
    table, label = schema.label_table, schema.label
    needed = {*also, *table.key, table.time, label.split, *(column.known_at for column in table.columns)}
    needed |= {name for link in schema.links_from(table.name) for name in link.child_columns}
    needed |= {name for key in schema.unique_keys(table.name) for name in key}
    needed |= {
        c.name for c in table.columns if c.role not in (Role.UNUSED, Role.TEXT) and c.type is not Type.OTHER
    }
    stored = (table[name].stored.name for name in table.by_name if name in needed - {label.target})
    return [*dict.fromkeys(stored), label.target]


def _fetch(db: Database, schema: Schema, names: list[str]) -> tuple[pa.Table, int]:
    """All rows or, where there are too many, a share chosen by a hash that leaves the target out."""
    labels = LabelRows.of(Context(schema), schema.label_table)
    source, columns = labels.aliased, exact_columns(db, labels, names)
    hashed = [sql.column(name, LABEL_ALIAS) for name in names[:-1] or names]
    columns += [sql.alias(typed(column, LABEL_ALIAS), _READ + column.name) for column in _decoded(schema)]
    rows = db.fetch(sql.select(columns, source, limit=MAX_ROWS_HELD + 1))
    if len(rows) <= MAX_ROWS_HELD:
        return rows, len(rows)
    total: int = db.fetch(sql.select([sql.alias(exp.Count(this=exp.Star()), "n")], source))[0][0].as_py()
    drawn = one_in(ceil(total / MAX_ROWS_HELD), hashed)
    return db.fetch(sql.select(columns, source, where=[drawn])), total


def _decoded(schema: Schema) -> list[Column]:
    table = schema.label_table
    linked = (name for link in schema.links_from(table.name) for name in link.child_columns)
    return [table[name] for name in dict.fromkeys([table.time, *linked]) if name and table[name].expression]


def _as_read(schema: Schema, rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The rows with their cutoff and keys as features read them, and the rows as they are stored."""
    added = [_READ + column.name for column in _decoded(schema)]
    read = {name.removeprefix(_READ): rows[name] for name in rows.column_names}
    return pa.table(read), rows.drop_columns(added)


def _ranks(column: pa.ChunkedArray) -> Indices:
    """Equal values get equal numbers, in the values' order."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if pa.types.is_interval(column.type) or pa.types.is_nested(column.type):
        column = pa.array(map(str, column.to_pylist()), pa.string())
    return np.asarray(pc.rank(column, tiebreaker="dense").to_numpy(), np.intp)


def _order(rows: pa.Table) -> Indices:
    return np.lexsort([_ranks(column) for column in reversed(rows.columns)])


def _as_numbers(cutoffs: pa.ChunkedArray) -> Floats:
    if pa.types.is_temporal(cutoffs.type):
        microseconds = cutoffs.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        seconds = microseconds.cast(pa.float64(), safe=False).to_numpy() / 1e6
        return np.where(np.abs(seconds) < _END_OF_TIME, seconds, np.nan)
    return np.asarray(cutoffs.cast(pa.float64(), safe=False).to_numpy())


def _as_cutoff(number: float, kind: Type) -> datetime | float:
    return np.datetime64(round(number * 1e6), "us").item() if kind.is_temporal else number


def _entities(schema: Schema, rows: pa.Table) -> Indices:
    """Rows are grouped by the link that has the most values. With no such link, each row stands alone."""
    alone = np.arange(len(rows))
    groupings = []
    for link in schema.links_from(schema.label.table):
        group = np.zeros(len(rows), np.intp)
        for name in link.child_columns:
            group = np.unique(group * (len(rows) + 1) + _ranks(rows[name]), return_inverse=True)[1]
        if group.max() + 1 >= min(_FEWEST_ENTITIES, len(rows) / 10) and group.max() >= 9:
            unlinked = rows[link.child_columns[0]].is_null().to_numpy()
            groupings.append((group.max(), np.where(unlinked, group.max() + 1 + alone, group)))
    return max(groupings, key=lambda pair: pair[0])[1] if groupings else alone


def _why_no_training_rows(schema: Schema, parts: Parts) -> str:
    if (parts == Part.SET_ASIDE).any():
        return (
            "label_delay: no training row's label is known when the held-out rows begin. "
            "Add earlier label rows, or shorten the delay."
        )
    return f"split {schema.label.split}: no row that has a target says train. Mark the rows to learn from."
