"""Range joins: each probe meets each of its visible rows. Best where a key has few."""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.formulas import Partial
from sqlfeat.compiler.scan import ROW, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes import paired, range_join, streaks, variance
from sqlfeat.compiler.shapes.shape import (
    MERGE,
    Shape,
    count_states,
    from_partials,
    functions,
    is_ranked,
    key_columns,
    span_of,
)
from sqlfeat.features.feature import Aggregate
from sqlfeat.schema.spans import widest

# Measured on DuckDB: to match a pair, and to merge a row into one state.
_MATCH_COST, _MERGE_COST = 0.4, 0.4


class MergedPairs(Shape):
    """Pairs with rows that have first been merged by key and time."""

    title = "summaries"

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        used = functions(spec, aggregate)
        if "DISTINCT" in used:
            return streaks.applies(spec, aggregate)
        return bool(used) and not is_ranked(spec, aggregate) and variance.can_pool(spec, aggregate)

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return streaks.variant(spec, aggregate)

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        merged = spec.instants if spec.far_is_timed else 1 / max(spec.route.far_rows, 1)
        states = count_states(spec, aggregates, by_window=True) + variance.pooled_states(spec, aggregates)
        pairing = _cost(spec, _reach(spec, aggregates), merged, paired.STATE_COST * states)
        merging = spec.rows * (2 + _MERGE_COST * count_states(spec, aggregates))
        return merging + streaks.cost(spec, aggregates) + pairing

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        states, streak_of = streaks.with_streaks(scan, list(outputs))
        reach = _reach(scan.spec, list(outputs))
        if scan.spec.periods and scan.links and scan.dialect.groups_faster_in_order:
            # With each key's rows together, the groups that they add to stay in the processor's cache.
            by_key = [sql.ascending(sql.column(link)) for link in scan.links]
            states = scan.add("by_key", sql.select([exp.Star()], sql.table(states), order=by_key))

        def total(aggregate: Aggregate, partial: Partial) -> exp.Expr:
            def over_window(function: str, first: exp.Expr, *others: exp.Expr) -> exp.Expr:
                return sql.aggregate(
                    function, sql.when(range_join.in_window(scan, span_of(aggregate), reach), first), *others
                )

            if streak := streak_of.get(aggregate):
                return _in_streaks(scan, span_of(aggregate), streak)
            if partial.function == "VAR_POP":
                return variance.pooled(over_window, variance.merged(scan, aggregate, partial)).variance
            return over_window(MERGE[partial.function], sql.column(scan.state(aggregate, partial), ROW))

        return range_join.joined(
            scan, states, reach, from_partials(scan, outputs, total), group=key_columns(scan)
        )


class Pairs(Shape):
    """Pairs with the rows themselves. This computes any aggregate."""

    title = "aggregates"

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        return True

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        # The latest rows are the latest that pass the conditions, so each set of those is ranked apart.
        if is_ranked(spec, aggregate):
            return aggregate.body.conditions
        # Where it takes windows over all of the pairs, those should be as few and as narrow as can be.
        return aggregate if paired.is_by_windows(spec, aggregate) else None

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        return _cost(spec, _widest(aggregates), 1, paired.work_per_pair(spec, aggregates))

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        aggregates = list(outputs)
        columns, reach = key_columns(scan), _widest(aggregates)
        if is_ranked(scan.spec, aggregates[0]):
            passing = [test.column for test in scan.tests(aggregates[0])]
            return paired.ranked(
                scan, outputs, lambda carried: range_join.joined(scan, scan.rows, reach, carried, passing)
            )
        for aggregate, name in outputs.items():
            only = [test.column for test in scan.tests(aggregate)] + range_join.in_window(
                scan, span_of(aggregate), reach
            )
            per_row = {
                variable: field.column for variable, field in paired.row_fields(scan, aggregate).items()
            }
            columns.append(paired.output(scan, aggregate, per_row, only, name))
        return range_join.joined(scan, scan.rows, reach, columns, group=key_columns(scan))


def _in_streaks(scan: Scan, span: float, streak: streaks.Streak) -> exp.Expr:
    begun = sql.column(streak.begun, ROW)
    if not span:
        return exp.Sum(this=begun)
    return exp.Sum(
        this=sql.when(
            range_join.in_window(scan, span), begun, sql.minus(begun, sql.column(streak.ended, ROW))
        )
    )


def _widest(aggregates: Sequence[Aggregate]) -> float:
    """The span that holds every aggregate's window; 0 if one of them looks at all history."""
    spans = [span_of(aggregate) for aggregate in aggregates]
    return widest(spans) if all(spans) else 0


def _reach(spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
    """The same over merged rows, where a streak may have begun at any time."""
    return (
        0
        if any("DISTINCT" in functions(spec, aggregate) for aggregate in aggregates)
        else _widest(aggregates)
    )


def _cost(spec: ScanSpec, span: float, merged: float, work: float) -> float:
    pairs = spec.probes * max(spec.route.far_rows * merged, 1)
    visible = min(
        span / spec.route.lifespan if span and spec.route.lifespan else 1,
        0.7 if spec.far_is_timed else 1,
    )
    matched = 2 * visible if range_join.is_banded(spec, span) else 1
    return spec.probes * 3 + spec.range_join_cost * pairs * (_MATCH_COST * matched + work * visible)
