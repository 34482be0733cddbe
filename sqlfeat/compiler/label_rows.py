"""The rows that get features: an argument of every statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.relations import read
from sqlfeat.features.feature import LABEL, Feature, Ref, aggregates
from sqlfeat.schema.model import Column, Table, Type

SQL_TYPES = {
    Type.BOOLEAN: "boolean",
    Type.INTEGER: "bigint",
    Type.DECIMAL: "decimal(38, 12)",
    Type.FLOAT: "double",
    Type.TEXT: "text",
    Type.UUID: "uuid",
    Type.DATE: "date",
    Type.TIMESTAMP: sql.NAIVE,
    Type.TIMESTAMPTZ: "timestamptz",
    Type.INTERVAL: "interval",
    Type.OTHER: "text",
}


@dataclass(frozen=True)
class LabelRows:
    table: Table  # their columns and sizes
    source: exp.Expr  # an item for a FROM clause
    columns: tuple[exp.Expr, ...] = (exp.Star(),)

    @classmethod
    def of(cls, context: Context, table: Table) -> LabelRows:
        return cls(table, read(context, table, "labelled" if table.derivation else table.relation))

    @classmethod
    def sent(cls, context: Context, table: Table, features: Iterable[Feature]) -> LabelRows:
        """Rows that come with the statement, and have all of the table's columns.

        Arrow lacks some types. A UUID is cast again, and a text takes the collation of its join's other end.
        """
        uuids, collated = [column for column in table.columns if column.type is Type.UUID], {}
        for name, source, other in _other_ends(context, features):
            if name not in table.by_name:  # it is computed from one that is sent
                continue
            if other.type is Type.UUID and _is_bare_text(table[name]):
                uuids.append(table[name])
            elif not source.derivation and _is_bare_text(table[name], other):
                none = sql.select([sql.column(other.name)], read(context, source, "other"), limit=0)
                collated[name] = sql.coalesce(sql.column(name), sql.subquery(none))
        cast = (replace(column, type=Type.UUID, cast=True) for column in uuids)
        return cls(table.with_columns(cast), sql.table(sql.ROWS)).replacing(collated)

    @classmethod
    def from_parameters(cls, table: Table) -> LabelRows:
        """One row, whose stored columns are a prepared statement's parameters."""

        def given(number: int, column: Column) -> exp.Expr:
            value = sql.native("parameter", sql.literal(number))
            if column.type is Type.DECIMAL:  # a cast would fix its places
                return sql.native("open_decimal", value)
            return sql.cast(value, SQL_TYPES[column.type])

        columns = (
            sql.alias(given(n, column), column.name) for n, column in enumerate(table.stored.values(), 1)
        )
        return cls(table, sql.subquery(sql.select(list(columns) or [sql.literal(1)]), "given"))

    def select(self, *more: exp.Expr) -> exp.Select:
        return sql.select([*self.columns, *more], self.source)

    def adding(self, value: exp.Expr, name: str) -> LabelRows:
        return replace(self, columns=(*self.columns, sql.alias(value, name)))

    def replacing(self, values: Mapping[str, exp.Expr]) -> LabelRows:
        """The same rows with other values in some stored columns. The table must list all that it has."""
        columns = (sql.alias(values.get(name) or sql.column(name), name) for name in self.table.stored)
        return replace(self._nested(), columns=tuple(columns)) if values else self

    def where(self, tests: Sequence[exp.Expr]) -> LabelRows:
        """The tests call a row `label`."""
        return self.picked(sql.select([exp.Star()], self.aliased, where=tests)) if tests else self

    def picked(self, query: exp.Select) -> LabelRows:
        """The rows of a query that selects from `aliased`."""
        return LabelRows(self.table, sql.subquery(query, LABEL_ALIAS))

    @property
    def aliased(self) -> exp.Expr:
        return sql.subquery(self.select(), LABEL_ALIAS)

    def as_of(self, time: exp.Expr, cutoff: Column, dialect: Dialect) -> LabelRows:
        """The same rows with one cutoff for all, which is a number or a naive time in UTC."""
        name, read = (
            cutoff.name,
            Column(cutoff.name, Type.TIMESTAMP if cutoff.type.is_temporal else cutoff.type),
        )
        if units := cutoff.units_per_second:  # as the label table stores it, so that both fit one table
            time = sql.cast(
                exp.Floor(this=sql.times(sql.native("seconds", time), sql.literal(units))), "bigint"
            )
            read = Column(name, Type.INTEGER).through("epoch", Type.TIMESTAMP, units)
        if name in self.table.stored:
            rows = self.replacing({name: time})
        elif dialect.all_columns_but:  # a table of which only some columns are known may have it after all
            others = sql.spelt(dialect.all_columns_but, sql.literal(name), sql.column(name))
            rows = replace(self._nested(), columns=(others,)).adding(time, name)
        else:
            rows = self.adding(time, name)
        return replace(rows, table=self.table.with_columns([replace(read, distinct=1)]))

    def _nested(self) -> LabelRows:
        return self if self.columns == (exp.Star(),) else LabelRows(self.table, self.aliased)


def _other_ends(context: Context, features: Iterable[Feature]) -> Iterator[tuple[str, Table, Column]]:
    """Each label column that is joined, with a table and a column that it is joined to."""
    for body in dict.fromkeys(aggregate.body for feature in features for aggregate in aggregates(feature)):
        for name in body.label_columns:
            if other := next((ref for ref in body.equal_to(Ref(LABEL, name)) if ref.instance != LABEL), None):
                yield name, body.table(context.schema, other.instance), body.column(context.schema, other)


def _is_bare_text(*columns: Column) -> bool:
    return all(column.type is Type.TEXT and not (column.cast or column.expression) for column in columns)
