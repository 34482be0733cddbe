"""What every part of the compiler needs to know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

import sqlglot
from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.computed import applied
from sqlfeat.compiler.dialects import DEFAULT, Dialect
from sqlfeat.compiler.written import stored_tables
from sqlfeat.features.feature import LABEL_ALIAS as LABEL_ALIAS
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Column, Schema, Table, Type

Reader = Callable[[Table, str], exp.Expr]  # gives a table under an alias, as an item for a FROM clause
Place = Callable[[str | None, str], str | None]  # gives the namespace that a table is in now


@dataclass(frozen=True)
class Context:
    schema: Schema
    templates: Templates = field(default_factory=dict)
    # The rows that get features, and the CTE that holds them, where they are not the schema's label table.
    labels: Table | None = None
    label_cte: str | None = None
    place: Place = lambda namespace, _: namespace
    lag: float = 0  # of the aggregates at hand, whose cutoff is that much earlier
    dialect: Dialect = DEFAULT
    views: Mapping[str, str] = field(default_factory=dict)  # that stand for derived tables
    # For a derived table: tests on its source, under an alias, that keep only the keys that are asked for.
    wanted: Callable[[Table, str], list[exp.Expr]] = lambda *_: []

    def label_column(self, name: str) -> Column:
        if (planned := self.schema.label_table.by_name.get(name)) and planned.source:
            return planned.over(self.label_column(planned.source.name))
        own = self.labels and self.labels.by_name.get(name)
        return own or self.schema.label_table[name]

    def label_value(self, name: str) -> exp.Expr:
        """A function of the cutoff moves back with it."""
        column, cutoff = self.label_column(name), self.schema.cutoff
        if self.lag and cutoff and column.expression and column.source and column.source.name == cutoff.name:
            kind = Type.TIMESTAMP if self.schema.is_temporal else cutoff.type
            return applied(column.expression, self.cutoff, kind)
        return values.typed(column, LABEL_ALIAS)

    def written(self, text: str, dialect: str) -> exp.Expr:
        """SQL that the user wrote, with its tables where they are now."""
        tree = sqlglot.parse_one(text, dialect=dialect)
        for table in stored_tables(tree):
            self.move(table)
        return tree

    def move(self, table: exp.Table) -> None:
        if (namespace := self.place(table.db or None, table.name)) != (table.db or None):
            table.set("db", sql.name(namespace) if namespace else None)

    @property
    def cutoff(self) -> exp.Expr:
        assert self.schema.cutoff
        return self.shifted(
            values.instant(self.label_column(self.schema.cutoff.name), LABEL_ALIAS), -self.lag
        )

    @property
    def long_ago(self) -> exp.Expr:
        if self.schema.is_temporal:
            return sql.moment(datetime(1, 1, 2))
        return sql.native("whole_time", sql.moment(-(10**18)))

    def shifted(self, time: exp.Expr, span: float) -> exp.Expr:
        return sql.shifted(time, span, self.schema.is_temporal)

    def in_units(self, time: exp.Expr) -> exp.Expr:
        """An instant as templates see it: in days, or in the time column's own units."""
        return values.days(time) if self.schema.is_temporal else sql.cast(time, "double")

    def block(self, time: exp.Expr, span: float) -> exp.Expr:
        """Which block an instant lies in, when time is cut into blocks one span wide."""
        number = sql.native("seconds", time) if self.schema.is_temporal else sql.cast(time, "double")
        return exp.Floor(this=sql.divided(number, sql.literal(span)))
