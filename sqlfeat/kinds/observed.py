"""Columns that a derived table makes, each from one column of its source."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.known_rows import ColumnReader
from sqlfeat.kinds.growing import GrowingSchema
from sqlfeat.schema.model import Column, ColumnName, Role, Table

_CLASSES = 8  # of a category, whose shares are measures
FEWEST_GROUPS = 30  # with fewer, a category's values are classes, each with rows enough for a plain mean


@dataclass(frozen=True)
class Observed:
    """A column's values, or whether they equal one. With no column, the log of a holder's number of rows."""

    name: str
    column: str | None = None
    equals: bool | int | str | None = None


def carried(table: Table) -> tuple[Observed, ...]:
    """The numbers and categories that are known with their row."""
    usable = (
        c for c in table.columns if c.role in (Role.NUMBER, Role.CATEGORY, Role.CODE) and not c.known_at
    )
    return tuple(Observed(column.name, column.name) for column in usable if not column.source)


def classes(grown: GrowingSchema, table: Table, column: Column) -> list[Observed]:
    frequent = summary.frequent if (summary := grown.summaries.get((table.name, column.name))) else ()
    kept = frequent[:1] if column.distinct == 2 else frequent[:_CLASSES] * (column.distinct < FEWEST_GROUPS)
    return [Observed(f"{column.name}_{v}"[:48], column.name, v) for v in kept if not isinstance(v, float)]


def class_shares(grown: GrowingSchema, table: Table) -> list[Observed]:
    """The frequent classes of each stored category that is known with its row."""
    categories = (c for c in table.columns if c.role in (Role.CATEGORY, Role.CODE) and not c.known_at)
    return [share for c in categories if not c.source for share in classes(grown, table, c)]


def observed_value(measure: Observed) -> ColumnReader:
    def is_equal(column: Column, alias: str) -> exp.Expr:
        assert measure.equals is not None
        test = sql.equal(values.exact(column, alias), values.constant(column, measure.equals))
        return sql.cast(sql.cast(test, "int"), "double")

    return values.number if measure.equals is None else is_equal


def observed_inputs(source: Table, measures: Iterable[Observed], column: str, link: str) -> list[ColumnName]:
    """The column behind a measure, and the source's time. Without a time, its `link` may have changed."""
    names = [measure.column for measure in measures if measure.name == column]
    return [(source.name, name) for name in (*names, source.time or link) if name]


def with_used(table: Table, measures: Sequence[Any], used: Collection[str], or_all: bool = False) -> Table:
    """The table without the unused of its derivation's `measures`, or with all if none would be left."""
    unused = {measure.name for measure in measures}.difference(used)
    if or_all and len(unused) == len(measures):
        return table
    kept = tuple(measure for measure in measures if measure.name not in unused)
    columns = tuple(column for column in table.columns if column.name not in unused)
    return replace(table, columns=columns, derivation=replace(cast("Any", table.derivation), measures=kept))
