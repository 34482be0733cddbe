"""Distinct counts as running totals.

An item's occurrences form streaks, in which no gap is longer than the window. The item is in the
window from a streak's first occurrence until its last has left, so the distinct count is the streaks
begun by the cutoff, less those that ended before the window's start.
"""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import KNOWN_AT, ROW, Scan
from sqlfeat.compiler.shapes import timeline
from sqlfeat.compiler.shapes.base import Shape, functions, span_of
from sqlfeat.features.model import Aggregate
from sqlfeat.schema.spans import span_suffix


class Distinct(Shape):
    title = "distinct"

    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        only_counts = (
            functions(layout, aggregate) == {"DISTINCT"}
            and len(formulas.parts(layout.template(aggregate))) == 1
        )
        return only_counts and timeline.fits(layout, aggregate) and timeline.is_ordered(layout, aggregate)

    def variant(self, layout: Layout, aggregate: Aggregate) -> Hashable:
        return aggregate.function, aggregate.value, aggregate.codes, aggregate.body.conditions

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        edges = len({0, *map(span_of, aggregates)})
        streaks = timeline.cost(layout.rows, 1) if edges > 1 else 4 * layout.rows
        rows = layout.rows * layout.route.instants + layout.probes * edges
        return streaks + timeline.cost(rows, totals=2 * edges)

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        first = next(iter(outputs))
        item = scan.argument(first, formulas.parts(scan.layout.template(first))[0])
        spans = sorted(set(map(span_of, outputs)))
        links, time = [sql.column(name, ROW) for name in scan.links], sql.column(KNOWN_AT, ROW)
        before, after = scan.names.claim("seen_before"), scan.names.claim("seen_after")
        times: dict[str, exp.Expr]
        if spans == [0]:
            group, times = [*links, item], {KNOWN_AT: exp.Min(this=time)}
        else:
            group, order = [*links, item, time], [sql.ascending(time)]
            times = {
                KNOWN_AT: time,
                before: sql.window(exp.Lag(this=time), [*links, item], order),
                after: sql.window(exp.Lead(this=time), [*links, item], order),
            }
        columns = [*links, *(sql.alias(value, name) for name, value in times.items())]
        seen = scan.add(
            "seen", sql.select(columns, sql.table(scan.rows, ROW), where=[sql.not_null(item)], group=group)
        )

        def breaks(neighbour: str, earlier: exp.Expr, later: exp.Expr, span: float) -> exp.Expr:
            far_apart = [sql.less(earlier, scan.context.shifted(later, -span))] if span else []
            alone = [sql.any_of([sql.is_null(sql.column(neighbour)), *far_apart])] if spans != [0] else []
            return sql.cast(exp.Count(this=sql.when(alone, sql.literal(1))), "double")

        counts: dict[str, exp.Expr] = {}
        begun, ended = {}, {0.0: ""}
        for span in spans:
            suffix = span_suffix(span, scan.context.schema.is_temporal) if span else "ever"
            begun[span] = scan.names.claim(f"begun_{suffix}")
            counts[begun[span]] = breaks(before, sql.column(before), time, span)
            if span:
                ended[span] = scan.names.claim(f"ended_{suffix}")
                counts[ended[span]] = breaks(after, time, sql.column(after), span)
        totals = [sql.alias(value, name) for name, value in counts.items()]
        streaks = scan.add(
            "streaks", sql.select([*links, time, *totals], sql.table(seen, ROW), group=[*links, time])
        )

        line = timeline.Timeline(scan, sorted({0, *spans}))
        swept = line.totals(streaks, {name: sql.column(name) for name in counts})
        return line.answer(
            swept,
            outputs,
            lambda each, _: line.between(span_of(each), begun[span_of(each)], ended[span_of(each)]),
        )
