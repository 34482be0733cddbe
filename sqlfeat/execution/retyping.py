"""A plan's tables, with the types that one database gives their columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from sqlfeat.errors import InputError, suggestion
from sqlfeat.features.feature import LABEL, aggregates
from sqlfeat.plan.data import PlanData
from sqlfeat.schema.collation import with_collated_keys
from sqlfeat.schema.model import Column, ColumnName, Schema, Table, Type

_LABEL_ROWS = ""  # in place of a table's name


def retyped(table: Table, actual: Sequence[Column], wanted: Iterable[str]) -> Table:
    """The table with its actual columns, each keeping what the plan knows about it."""
    found = {column.name: column for column in actual}
    columns = {
        name: _as_found(table[name], now) if name in table.by_name else now for name, now in found.items()
    }
    for name in sorted(name for name in wanted if not table[name].source):
        stored = table[name].stored
        if stored.name not in found:
            advice = suggestion(stored.name, found)
            if name == table.time and table.rows == 0:
                advice = "It is the cutoff: add it, or give one for all rows with --as-of."
            raise InputError(
                f"table {table.name}: the plan reads its column {stored.name}, which it lacks. {advice}"
            )
        columns[name] = _as_found(table[name], now := found[stored.name])
        if not (_are_alike(now.type, stored.type) or _is_decoded_already(table[name], now)):
            raise InputError(
                f"column {table.name}.{stored.name}: the plan was made for the type {stored.type}, and found "
                f"{now.type}. Cast it in a view, or search again."
            )
    for column in table.columns:
        if column.source and column.source.name in columns:
            columns[column.name] = column.over(columns[column.source.name])
    return replace(table, columns=tuple(columns.values()))


def with_actual_types(plan: PlanData, sources: Sequence[Table], labels: Table | None) -> tuple[Schema, Table]:
    """The schema and the label rows' table, given the stored tables as they were found."""
    planned = plan.schema
    tables = planned.with_tables(sources).by_name
    tables = with_collated_keys(tables | {_LABEL_ROWS: labels or planned.label_table}, _joins(plan))
    collated = tables.pop(_LABEL_ROWS)
    schema = planned.with_tables(tables.values())
    schema = schema.with_tables(
        _following(table, [(planned[name], schema[name]) for name in table.traits.sources])
        for table in schema.tables
        if table.traits.sources
    )
    return schema, collated if labels else schema.label_table


def _as_found(column: Column, actual: Column) -> Column:
    if _is_decoded_already(column, actual):
        column = replace(column, expression=None)
    return column.from_stored(actual)


def _is_decoded_already(column: Column, actual: Column) -> bool:
    """Whether a time that was a number or a text is a real one here."""
    return column.type.is_temporal and actual.type.is_temporal and not column.stored.type.is_temporal


def _joins(plan: PlanData) -> Iterator[tuple[ColumnName, ColumnName]]:
    schema = plan.schema

    def stored(table: str, column: str) -> ColumnName:
        return schema[table].traits.original(column) or (table, column)

    for body in {aggregate.body for feature in plan.features.values() for aggregate in aggregates(feature)}:
        for equal in body.equalities:
            names = [
                (_LABEL_ROWS, column) if instance == LABEL else stored(body.tables[instance], column)
                for instance, column in equal
                if not body.table(schema, instance)[column].source
            ]
            yield from combinations(names, 2)


def _following(table: Table, sources: Sequence[tuple[Table, Table]]) -> Table:
    """A derived table's columns that are copies of a source's change type with them."""
    return table.with_columns(
        replace(column, type=now[column.name].type)
        for before, now in sources
        for column in table.columns
        if column.name in before.by_name and column.name in now.by_name
        if before[column.name].type is column.type and not (column.source or column.name == _instant(table))
    )


def _instant(table: Table) -> str | None:
    """The column that holds a time that is computed from its source's, and is no copy of it."""
    return None if table.traits.has_links else table.time


def _are_alike(one: Type, other: Type) -> bool:
    """MySQL holds a boolean as a whole number, and a run may go to it from any engine, or come from it."""
    return _family(one) == _family(other) or {one, other} == {Type.BOOLEAN, Type.INTEGER}


def _family(kind: Type) -> str:
    """Parquet files hold a UUID as text."""
    return (
        "number" if kind.is_number else "time" if kind.is_temporal else "text" if kind is Type.UUID else kind
    )
