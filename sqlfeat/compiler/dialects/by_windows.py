"""Quantiles, modes and covariances for an engine that lacks them, exactly, from a step of windows before.

A covariance is taken of the distances from one of its own pairs, since plain sums would lose their digits.
"""

from collections.abc import Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.dialects.rewriting import is_native, own_nodes, replace_with, sources_of

_CLAUSES = "expressions", "group", "having", "order", "windows"
_WINDOWS_IN_A_STEP = 100  # MySQL allows 127
_ONE = sql.literal(1)


def with_windows(select: exp.Select) -> None:
    """Change the SELECT, if it calls one of those. Its ORDER BYs must already suit the engine."""
    calls = [node for node in own_nodes(select, "expressions", "having") if _is_lacking(node)]
    if calls:
        step = _StepBefore(select)
        for call in calls:
            replace_with(call.parent if isinstance(call.parent, exp.Window) else call, step.exact)
        step.finish()


def _is_lacking(node: exp.Expr) -> bool:
    return isinstance(node, exp.WithinGroup | exp.CovarPop | exp.RegrSlope) or is_native(node, "quantile")


class _StepBefore:
    """It takes over the SELECT's rows, and adds columns to them."""

    def __init__(self, select: exp.Select) -> None:
        self._select = select
        self._levels: list[dict[exp.Expr, str]] = [{}, {}, {}]  # each may read those before it
        sources, outputs = {s.alias_or_name for s in sources_of(select)}, set(select.named_selects)
        for column in [node for node in own_nodes(select, *_CLAUSES) if isinstance(node, exp.Column)]:
            order = column.find_ancestor(exp.Order)
            is_output = column.name in outputs and order and order.parent is select
            is_argument = column.find_ancestor(exp.AggFunc, exp.WithinGroup, exp.Select) is not select
            if column.table in sources or is_argument or not (column.table or is_output):
                replace_with(column, lambda node: self._column(0, node))
        self._group = list(group.expressions) if (group := select.args.get("group")) else []

    def exact(self, call: exp.Expr) -> exp.Expr:
        if isinstance(call, exp.Window):
            frame = next((w for w in self._select.args["windows"] if w.this == call.args.get("alias")), call)
            order = frame.args["order"].expressions
            return self._covariance(
                call.this.this, call.this.expression, frame.args["partition_by"], order, call
            )
        if isinstance(call, exp.CovarPop):
            return self._covariance(call.this, call.expression, self._group)
        if isinstance(call, exp.RegrSlope):
            variance = exp.VariancePop(
                this=sql.when([sql.not_null(call.this.copy())], call.expression.copy())
            )
            covariance = self._covariance(call.this, call.expression, self._group)
            return sql.parenthesised(sql.divided(covariance, sql.nonzero(variance)))
        if not isinstance(call, exp.WithinGroup):
            return self._quantile(*call.expressions)
        key = call.expression.expressions[-1]
        if isinstance(call.this, exp.Mode):
            return self._mode(key.this)
        share = sql.minus(_ONE, call.this.this) if key.args.get("desc") else call.this.this
        return (self._quantile if isinstance(call.this, exp.PercentileDisc) else self._between)(
            key.this, share
        )

    def finish(self) -> None:
        select, (first, *others) = self._select, self._levels
        rows = sql.select(map(sql.alias, first, first.values()) if first else [_ONE])
        for clause in ("from_", "joins", "where", "operation_modifiers"):
            rows.set(clause, select.args.get(clause))
            select.set(clause, None)
        for columns in (list(map(sql.alias, level, level.values())) for level in others):
            for start in range(0, len(columns), _WINDOWS_IN_A_STEP):
                rows = sql.select(
                    [exp.Star(), *columns[start : start + _WINDOWS_IN_A_STEP]], sql.subquery(rows, "step")
                )
        select.set("from_", exp.From(this=sql.subquery(rows, "step")))

    def _column(self, level: int, value: exp.Expr) -> exp.Expr:
        return sql.column(
            self._levels[level].setdefault(value.copy(), f"step_{level}_{len(self._levels[level])}")
        )

    def _number(self, level: int, partition: Sequence[exp.Expr], *order: exp.Expr) -> exp.Expr:
        """Unlike a count over the whole partition, it is found without holding the rows, ten times sooner."""
        return self._column(level, sql.cast(sql.window(exp.RowNumber(), partition, order), "bigint"))

    def _place_and_count(self, value: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
        """Among the values that are not NULL."""
        nulls_last = _lowest_first(sql.is_null(value))
        place = self._number(1, self._group, nulls_last, _lowest_first(value))
        from_the_end = self._number(2, self._group, nulls_last, sql.descending(place))
        return place, sql.minus(sql.plus(place, from_the_end), _ONE)

    def _quantile(self, value: exp.Expr, share: exp.Expr) -> exp.Expr:
        place, count = self._place_and_count(value)
        return exp.Min(this=sql.when([sql.at_least(place, sql.times(share, count))], value))

    def _between(self, value: exp.Expr, share: exp.Expr) -> exp.Expr:
        """The two values around the exact place, each weighed by how near it is."""
        place, count = self._place_and_count(value)
        gap = exp.Abs(this=sql.minus(sql.minus(place, _ONE), sql.times(share, sql.minus(count, _ONE))))
        return exp.Sum(this=sql.when([sql.less(gap, _ONE)], sql.times(value, sql.minus(_ONE, gap.copy()))))

    def _mode(self, value: exp.Expr) -> exp.Expr:
        so_far = self._number(1, [*self._group, value])
        order = _lowest_first(sql.is_null(value)), sql.descending(so_far), _lowest_first(value)
        return exp.Min(this=sql.when([sql.equal(self._number(2, self._group, *order), _ONE)], value))

    def _covariance(
        self,
        one: exp.Expr,
        other: exp.Expr,
        partition: Sequence[exp.Expr],
        order: Sequence[exp.Expr] = (),
        running: exp.Window | None = None,
    ) -> exp.Expr:
        """A `running` frame must start with its partition, so that it holds the first pair if any."""
        are_known = sql.all_of([sql.not_null(one), sql.not_null(other)])
        first = [
            _lowest_first(exp.Not(this=sql.parenthesised(are_known))),
            *(order or map(_lowest_first, (one, other))),
        ]
        x, y = (
            sql.when(
                [are_known],
                sql.minus(
                    sql.cast(v, "double"),
                    self._column(1, sql.window(exp.FirstValue(this=v), partition, first, "UNBOUNDED")),
                ),
            )
            for v in (one, other)
        )

        def mean(value: exp.Expr) -> exp.Expr:
            call = exp.Avg(this=value.copy())
            return exp.Window(**running.copy().args | {"this": call}) if running else call

        return sql.parenthesised(sql.minus(mean(sql.times(x, y)), sql.times(mean(x), mean(y))))


def _lowest_first(value: exp.Expr) -> exp.Expr:
    return exp.Ordered(this=value, nulls_first=True)
