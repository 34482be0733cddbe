"""What every part of the compiler needs to know."""

from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.sql import Dialect
from sqlfeat.features.templates import Templates
from sqlfeat.schema.model import Column, Schema, Table

LABEL_ALIAS = "label"


@dataclass(frozen=True)
class Context:
    schema: Schema
    templates: Templates
    dialect: Dialect
    # The rows that get features, where they are not those of the schema's label table.
    labels: Table | None = None

    def label_column(self, name: str) -> Column:
        own = self.labels and self.labels.by_name.get(name)
        return own or self.schema.label_table[name]

    def label_value(self, name: str) -> exp.Expr:
        return values.stored(self.label_column(name), LABEL_ALIAS)

    @property
    def cutoff(self) -> exp.Expr:
        assert self.schema.cutoff
        return values.instant(self.label_column(self.schema.cutoff.name), LABEL_ALIAS, self.dialect)

    @property
    def long_ago(self) -> exp.Expr:
        return values.moment(datetime(1, 1, 2) if self.schema.is_temporal else -(10**18))

    def shifted(self, time: exp.Expr, span: float) -> exp.Expr:
        return values.shifted(time, span, self.schema.is_temporal)

    def in_units(self, time: exp.Expr) -> exp.Expr:
        """An instant as templates see it: in days, or in the time column's own units."""
        return values.days(time, self.dialect) if self.schema.is_temporal else sql.cast(time, "double")

    def block(self, time: exp.Expr, span: float) -> exp.Expr:
        """Which block an instant lies in, when time is cut into blocks one span wide."""
        number = values.seconds(time, self.dialect) if self.schema.is_temporal else sql.cast(time, "double")
        return exp.Floor(this=sql.divided(number, sql.literal(span)))
