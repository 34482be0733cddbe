"""The rows of one table that a profile or a check reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.joins import Joined, join_instances
from sqlfeat.compiler.relations import read
from sqlfeat.compiler.visibility import Interval, known_at, table_interval
from sqlfeat.execution.binding import Binding
from sqlfeat.features.feature import Body
from sqlfeat.monitoring.time_grid import TimeGrid, as_time
from sqlfeat.schema.model import Column, Schema, Table


@dataclass(frozen=True)
class WatchedRows:
    """Some rows of one table, and the columns to sum up."""

    binding: Binding
    table: Table
    alias: str
    rows: Joined
    columns: Sequence[Column]
    periods: TimeGrid | None = None
    time: exp.Expr | None = None  # at which a row became known, as a moment

    @classmethod
    def of_source(
        cls, binding: Binding, name: str, columns: Sequence[Column], periods: TimeGrid | None
    ) -> WatchedRows:
        """The rows that became known in these periods. With none, all rows."""
        context, schema = binding.job.context, binding.job.plan.schema
        interval = interval_of(schema, name)
        if periods is None:
            whole = Joined(read(context, schema[name], interval.alias))
            return cls(binding, schema[name], interval.alias, whole, columns)
        rows = join_instances(Body((name,), ()), [interval], [0], partial(read, context), {})
        start, end = (sql.moment(as_time(schema, at)) for at in (periods.start(0), periods.moment))
        known = known_at(context, [interval])
        rows.where += interval.holds(context, end)
        if len(interval.starts) == 1 and not interval.parents:  # an index can find these
            rows.where += interval.starts[0].not_before(context, start)
        else:
            rows.where.append(sql.at_least(known, start))
        time = sql.native("seconds", known) if schema.is_temporal else sql.cast(known, "double")
        return cls(binding, schema[name], interval.alias, rows, columns, periods, time)

    @classmethod
    def of_label_rows(
        cls, binding: Binding, columns: Sequence[Column], periods: TimeGrid | None
    ) -> WatchedRows:
        """The rows whose cutoffs lie in these periods. One that lacks its cutoff counts in the last."""
        table, rows = binding.rows.table.with_columns(columns), Joined(binding.rows.aliased)
        if periods is None or not (table.time and table.time in table.by_name):
            return cls(binding, table, LABEL_ALIAS, rows, columns)
        start, end = sql.double(periods.start(0)), sql.double(periods.moment)
        time = sql.coalesce(values.elapsed(table[table.time], LABEL_ALIAS), end)
        rows.where += [sql.at_least(time, start), sql.at_most(time, end)]
        return cls(binding, table, LABEL_ALIAS, rows, columns, periods, time)

    @property
    def is_of_label_rows(self) -> bool:
        return self.alias == LABEL_ALIAS


def interval_of(schema: Schema, table: str) -> Interval:
    """A row counts from when it is known, even if it expires."""
    interval = table_interval(schema, table)
    return Interval(interval.table, interval.alias, interval.starts, None, interval.parents)
