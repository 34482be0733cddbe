"""Range joins: each probe meets each of its visible rows. Best where a key has few."""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql, values
from sqlfeat.compiler.formulas import HIGHEST, Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import CUTOFF, EXPIRES_AT, KNOWN_AT, PROBE, ROW, Field, Scan
from sqlfeat.compiler.shapes import streaks, variance
from sqlfeat.compiler.shapes.base import (
    MERGE,
    Shape,
    constants,
    count_parts,
    from_parts,
    functions,
    is_ranked,
    key_columns,
    span_of,
)
from sqlfeat.features.model import Aggregate, Recent
from sqlfeat.features.templates import variables

# The work for each pair, measured on DuckDB: to match it, to add it to one state, and to sort it.
_MATCH_COST, _STATE_COST, _SORT_COST = 0.4, 0.2, 12
# The work of one aggregate that keeps its values (a median, a distinct count) or calls a costly function.
_HOLISTIC_COST = 2


class MergedPairs(Shape):
    """Pairs with rows that have first been merged by key and time."""

    title = "summaries"

    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        used = functions(layout, aggregate)
        if "DISTINCT" in used:
            return streaks.applies(layout, aggregate)
        return bool(used) and not is_ranked(layout, aggregate)

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        merged = layout.instants if layout.far_is_timed else 1 / max(layout.route.far_rows, 1)
        states = count_parts(layout, aggregates, by_window=True) + variance.pooled_states(layout, aggregates)
        pairing = _cost(layout, _reach(layout, aggregates), merged, _STATE_COST * states)
        return layout.rows * 2 + streaks.cost(layout, aggregates) + pairing

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        states, streak_of = streaks.with_streaks(scan, list(outputs))
        reach = _reach(scan.layout, list(outputs))
        if scan.layout.periods and scan.links and scan.context.dialect == "duckdb":
            # With each key's rows together, the groups that they add to stay in the processor's cache.
            by_key = [sql.ascending(sql.column(link)) for link in scan.links]
            states = scan.add("by_key", sql.select([exp.Star()], sql.table(states), order=by_key))

        def total(aggregate: Aggregate, part: Part) -> exp.Expr:
            def over_window(function: str, first: exp.Expr, *others: exp.Expr) -> exp.Expr:
                return sql.call(
                    function, sql.when(_in_window(scan, span_of(aggregate), reach), first), *others
                )

            if streak := streak_of.get(aggregate):
                return _in_streaks(scan, span_of(aggregate), streak)
            if part.function == "VAR_POP":
                return variance.pooled(over_window, variance.merged(scan, aggregate, part)).variance
            return over_window(MERGE[part.function], sql.column(scan.state(aggregate, part), ROW))

        return _joined(scan, states, reach, from_parts(scan, outputs, total), group=key_columns(scan))


class Pairs(Shape):
    """Pairs with the rows themselves. This computes any aggregate."""

    title = "aggregates"

    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        return True

    def variant(self, layout: Layout, aggregate: Aggregate) -> Hashable:
        # The latest rows are the latest that pass the conditions, so each set of those is ranked apart.
        return aggregate.body.conditions if is_ranked(layout, aggregate) else None

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        holistic = sum(
            {part.function for part in formulas.parts(layout.template(each))} <= {"DISTINCT"}
            and layout.template(each).rows != "one"
            for each in aggregates
        )
        work = _STATE_COST * count_parts(layout, aggregates, by_window=True) + _HOLISTIC_COST * holistic
        if is_ranked(layout, aggregates[0]):
            work += _SORT_COST * len({_ranking(layout, each) for each in aggregates})
        return _cost(layout, _widest(aggregates), 1, work)

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        aggregates = list(outputs)
        if is_ranked(scan.layout, aggregates[0]):
            return _ranked(scan, outputs)
        columns, reach = key_columns(scan), _widest(aggregates)
        for aggregate, name in outputs.items():
            only = [test.column for test in scan.tests(aggregate)] + _in_window(
                scan, span_of(aggregate), reach
            )
            per_row = {variable: field.column for variable, field in _row_fields(scan, aggregate).items()}
            columns.append(_output(scan, aggregate, per_row, only, name))
        return _joined(scan, scan.rows, reach, columns, group=key_columns(scan))


def _in_streaks(scan: Scan, span: float, streak: streaks.Streak) -> exp.Expr:
    begun = sql.column(streak.begun, ROW)
    if not span:
        return exp.Sum(this=begun)
    return exp.Sum(
        this=sql.when(_in_window(scan, span), begun, sql.minus(begun, sql.column(streak.ended, ROW)))
    )


def _ranking(layout: Layout, aggregate: Aggregate) -> tuple[bool, Hashable]:
    """The columns, beyond the clock, that decide which rows are the latest."""
    template = layout.template(aggregate)
    if template.rows != "latest":
        return False, None
    assert layout.clock is not None
    # Of rows that tie, the one with the highest value counts. MAX finds that one by itself.
    by_value = None if formulas.parts(template) == (HIGHEST,) else (aggregate.value, aggregate.codes)
    return bool(layout.intervals[layout.clock].table.key), by_value


def _widest(aggregates: Sequence[Aggregate]) -> float:
    """The span that holds every aggregate's window; 0 if one of them looks at all history."""
    spans = [span_of(each) for each in aggregates]
    return max(spans) if all(spans) else 0


def _reach(layout: Layout, aggregates: Sequence[Aggregate]) -> float:
    """The same over merged rows, where a streak may have begun at any time."""
    return 0 if any("DISTINCT" in functions(layout, each) for each in aggregates) else _widest(aggregates)


def _is_banded(layout: Layout, span: float) -> bool:
    """Whether to join on blocks of time too, so that a probe only meets rows near its cutoff."""
    is_far = layout.clock in layout.route.far
    return is_far and 0 < 4 * span < layout.route.lifespan and layout.route.far_rows > 30


def _cost(layout: Layout, span: float, merged: float, work: float) -> float:
    pairs = layout.probes * max(layout.route.far_rows * merged, 1)
    visible = min(
        span / layout.route.lifespan if span and layout.route.lifespan else 1,
        0.7 if layout.far_is_timed else 1,
    )
    matched = 2 * visible if _is_banded(layout, span) else 1
    return layout.probes * 3 + layout.pair_cost * pairs * (_MATCH_COST * matched + work * visible)


def _in_window(scan: Scan, span: float, joined_within: float = 0) -> list[exp.Expr]:
    if span in (0, joined_within):
        return []
    return [sql.at_least(scan.clock.column, scan.window_start(span))]


def _joined(
    scan: Scan,
    rows: str,
    span: float,
    columns: Sequence[exp.Expr],
    where: Sequence[exp.Expr] = (),
    group: Sequence[exp.Expr] = (),
) -> exp.Select:
    on = [sql.equal(sql.column(link, ROW), sql.column(link, PROBE)) for link in scan.links]
    on += _in_window(scan, span)
    cutoff, probes = sql.column(CUTOFF, PROBE), scan.windowed_probes
    if _is_banded(scan.layout, span):
        block = scan.names.claim("block")
        own = scan.context.block(sql.column(CUTOFF), span)
        blocks = [
            sql.select([exp.Star(), sql.alias(each, block)], sql.table(probes))
            for each in (own, sql.minus(own, sql.literal(1)))
        ]
        probes = scan.add("blocks", sql.union_all(blocks))
        on.append(sql.equal(scan.context.block(scan.clock.column, span), sql.column(block, PROBE)))
    if scan.layout.far_is_timed:
        on.append(sql.less(sql.column(KNOWN_AT, ROW), cutoff))
    if scan.layout.expires:
        expiry = sql.column(EXPIRES_AT, ROW)
        on.append(sql.any_of([sql.is_null(expiry), sql.at_least(expiry, cutoff)]))
    return sql.select(
        columns, sql.table(probes, PROBE), [sql.join(sql.table(rows, ROW), on)], where=where, group=group
    )


def _row_fields(scan: Scan, aggregate: Aggregate) -> dict[str, Field]:
    """The fields behind the template's `value`, and the `time` behind its `age`."""
    fields = {"value": scan.value(aggregate)} if aggregate.value else {}
    if aggregate.clock is not None and "age" in variables(scan.layout.template(aggregate).definition):
        clock = scan.layout.intervals[aggregate.clock].clock
        time = values.number(clock.column, clock.alias, scan.context.dialect)
        fields["time"] = scan.field("time", aggregate.clock, "row_time", time)
    return fields


def _output(
    scan: Scan, aggregate: Aggregate, per_row: dict[str, exp.Expr], only: list[exp.Expr], name: str
) -> exp.Expr:
    known = constants(scan, aggregate) | per_row
    if "time" in known:
        known["age"] = sql.minus(known["cutoff"], known["time"])
    value = formulas.fill(scan.layout.template(aggregate).definition, known, only)
    return sql.alias(formulas.as_double(value), name)


def _ranked(scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
    layout, keys, aggregates = scan.layout, key_columns(scan), list(outputs)
    carried = {scan.clock.name: scan.clock.column}
    ranks: dict[Hashable, str] = {}
    columns = key_columns(scan)
    for aggregate, name in outputs.items():
        fields = _row_fields(scan, aggregate)
        carried |= {field.name: field.column for field in fields.values()}
        is_latest = layout.template(aggregate).rows == "latest"
        if (ranking := _ranking(layout, aggregate)) not in ranks:
            ranks[ranking] = scan.names.claim("recency")
            by_key, by_value = ranking
            order = [scan.clock, *(scan.tie_breaks() if by_key else [])]
            order += [fields["value"]] if by_value and aggregate.value else []
            function = exp.RowNumber() if by_value else exp.DenseRank()
            carried[ranks[ranking]] = sql.window(
                function, keys, [sql.descending(each.column) for each in order]
            )
        count = aggregate.window.count if isinstance(aggregate.window, Recent) and not is_latest else 1
        only: list[exp.Expr] = [
            exp.LTE(this=sql.column(ranks[ranking], PROBE), expression=sql.literal(count))
        ]
        if span := span_of(aggregate):
            edge = scan.context.shifted(sql.column(CUTOFF, PROBE), -span)
            only.append(sql.at_least(sql.column(scan.clock.name, PROBE), edge))
        per_row: dict[str, exp.Expr] = {
            variable: sql.column(field.name, PROBE) for variable, field in fields.items()
        }
        columns.append(_output(scan, aggregate, per_row, only, name))
    passing = [test.column for test in scan.tests(aggregates[0])]
    pairs = _joined(
        scan, scan.rows, _widest(aggregates), keys + [sql.alias(v, n) for n, v in carried.items()], passing
    )
    return sql.select(columns, sql.table(scan.add("ranked", pairs), PROBE), group=keys)
