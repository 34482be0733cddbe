"""The plain form: a correlated subquery that reads as the feature's definition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from sqlfeat.compiler import formulas, sql, values
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.expressions import expression
from sqlfeat.compiler.joins import join_instances
from sqlfeat.compiler.relations import read
from sqlfeat.compiler.visibility import visibility
from sqlfeat.features.feature import Aggregate, Condition, Feature, Recent, Span
from sqlfeat.features.names import Names
from sqlfeat.features.structure import reading_order
from sqlfeat.features.templates import variables


def source_rows(context: Context, aggregate: Aggregate, label: exp.Expr) -> exp.Select:
    """The rows behind the aggregate's value for the one row of `label`, with the columns that it uses.

    That row stands among the tables, so no engine needs a lateral join.
    """
    rows = AggregateRows(context, aggregate)
    names = Names([_RECENCY])
    shown = {}
    for instance, interval in enumerate(rows.intervals):
        stamps = [stamp.column.name for stamp in interval.starts]
        used = [ref.column for ref in aggregate.refs if ref.instance == instance]
        for name in dict.fromkeys([*interval.table.key, *stamps, *used]):
            title = name if len(rows.intervals) == 1 else f"{interval.alias}_{name}"
            shown[names.claim(title, keep=True)] = values.typed(interval.table[name], interval.alias)
    return rows.select(shown, [sql.column(name) for name in shown], [sql.join(label, [])])


def plain_expression(context: Context, feature: Feature, dialect: Dialect) -> exp.Expr:
    """The feature's value for the row that an enclosing query calls `label`."""
    return expression(context, feature, partial(_subquery, context, dialect))


_RECENCY = "recency"


class AggregateRows:
    """An aggregate's rows for one label row."""

    def __init__(self, context: Context, aggregate: Aggregate) -> None:
        self.context, self.aggregate = replace(context, lag=aggregate.lag), aggregate
        self.intervals = visibility(context.schema, aggregate.body, aggregate.refs)
        self.is_latest = context.templates[aggregate.function].rows == "latest"
        self.is_ranked = self.is_latest or isinstance(aggregate.window, Recent)

    def variables(self) -> dict[str, exp.Expr]:
        context, aggregate, known = self.context, self.aggregate, {}
        if ref := aggregate.value:
            owner = self.intervals[ref.instance]
            known["value"] = formulas.reading(context, aggregate, owner.table[ref.column], owner.alias)
        if aggregate.clock is not None and "age" in variables(
            context.templates[aggregate.function].definition
        ):
            clock = self.intervals[aggregate.clock].clock
            time = values.number(clock.column, clock.alias)
            known["age"] = sql.minus(context.in_units(context.cutoff), time)
        return known

    def select(
        self, inner: dict[str, exp.Expr], outer: list[exp.Expr], beside: Sequence[exp.Join] = ()
    ) -> exp.Select:
        """`outer` over the columns of `inner`, from the rows that count."""
        columns = [sql.alias(value, name) for name, value in inner.items()]
        rows = self.unranked([*columns, sql.alias(self._rank(), _RECENCY)] if self.is_ranked else columns)
        for join in beside:
            rows.append("joins", join)
        if not self.is_ranked:
            return rows
        window = self.aggregate.window
        count = window.count if isinstance(window, Recent) and not self.is_latest else 1
        recent = sql.at_most(sql.column(_RECENCY), sql.literal(count))
        return sql.select(outer, sql.subquery(rows, "history"), where=[recent])

    def unranked(self, projections: list[exp.Expr], only: Sequence[Condition] | None = None) -> exp.Select:
        """`only` are some of the body's conditions, which then stand for all."""
        context, aggregate, body = self.context, self.aggregate, self.aggregate.body
        joined = join_instances(
            body,
            self.intervals,
            reading_order(body),
            partial(read, context),
            {name: context.label_value(name) for name in body.label_columns},
        )
        joined.where += map(self.holds, body.conditions if only is None else only)
        if isinstance(aggregate.window, Span) and aggregate.clock is not None:
            edge = context.shifted(context.cutoff, -aggregate.window.length)
            joined.where += self.intervals[aggregate.clock].clock.not_before(context, edge)
        visible = [
            test
            for interval in self.intervals
            if interval.is_timed
            for test in interval.holds(context, context.cutoff)
        ]
        return sql.select(projections, joined.source, joined.joins, where=joined.where + visible)

    def holds(self, condition: Condition) -> exp.Expr:
        owner = self.intervals[condition.column.instance]
        return values.holds(condition, owner.table[condition.column.column], owner.alias)

    def recency(self) -> list[exp.Expr]:
        """The row's time and, where one row must be the latest, what breaks a tie."""
        assert self.aggregate.clock is not None
        owner = self.intervals[self.aggregate.clock]
        key = [values.in_byte_order(owner.table[name], owner.alias) for name in owner.table.key]
        value = [self.variables()["value"]] if self.aggregate.value else []
        return [owner.clock.value, *key, *value] if self.is_latest else [owner.clock.value]

    def _rank(self) -> exp.Expr:
        function = exp.RowNumber() if self.is_latest else exp.DenseRank()
        return sql.window(function, [], list(map(sql.descending, self.recency())))


def _subquery(context: Context, dialect: Dialect, aggregate: Aggregate) -> exp.Expr:
    rows = AggregateRows(context, aggregate)
    formula = context.templates[aggregate.function].definition
    per_row = rows.variables()
    known = formulas.constants(context, aggregate, rows.context.cutoff) if context.schema.cutoff else {}
    is_staged = not dialect.reads_outer_row_in_aggregates and bool(variables(formula) & {"age", "cutoff"})
    if is_staged and "cutoff" in variables(formula):
        per_row["cutoff"], formula = known["cutoff"], formula.transform(_aggregated_cutoff)
    known |= (
        {name: sql.column(name, "history") for name in per_row} if is_staged or rows.is_ranked else per_row
    )
    value = formulas.as_double(formulas.fill(formula, known))
    if rows.is_ranked:
        return sql.subquery(rows.select(per_row, [value]))
    if is_staged:
        return sql.subquery(sql.select([value], sql.subquery(rows.select(per_row, []), "history")))
    return sql.subquery(rows.unranked([value]))


def _aggregated_cutoff(node: exp.Expr) -> exp.Expr:
    is_cutoff = isinstance(node, exp.Column) and node.name == "cutoff"
    is_bare = is_cutoff and not node.find_ancestor(exp.AggFunc, exp.WithinGroup)
    return exp.Max(this=node.copy()) if is_bare else node
