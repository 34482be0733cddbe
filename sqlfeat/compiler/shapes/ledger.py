"""Running totals for rows that come late or expire: each is entered once, and taken out again."""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import EXPIRES_AT, KNOWN_AT, ROW, Scan
from sqlfeat.compiler.shapes import timeline
from sqlfeat.compiler.shapes.base import Shape, count_parts, is_additive, span_of
from sqlfeat.features.model import Aggregate


class Ledger(Shape):
    title = "totals"
    streams = True

    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        leaves = layout.expires or aggregate.window is not None
        return timeline.fits(layout, aggregate) and leaves and is_additive(layout, aggregate)

    def variant(self, layout: Layout, aggregate: Aggregate) -> Hashable:
        return aggregate.window

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        rows = 2 * layout.rows * layout.instants + layout.probes
        return timeline.cost(rows, totals=count_parts(layout, aggregates))

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        amounts = timeline.exact_amounts(scan, outputs)
        ends: list[exp.Expr] = [sql.column(EXPIRES_AT)] if scan.layout.expires else []
        if span := span_of(next(iter(outputs))):
            ends.append(scan.context.shifted(scan.clock.column, span))
        end, merged = sql.least(*ends), sql.table(scan.merged, ROW)
        links: list[exp.Expr] = [sql.column(name) for name in scan.links]
        entries = sql.select(
            [*links, sql.column(KNOWN_AT), *(sql.alias(v, n) for n, v in amounts.items())], merged
        )
        exits = sql.select(
            [
                *links,
                sql.greatest(sql.column(KNOWN_AT), end),
                *(exp.Neg(this=each) for each in amounts.values()),
            ],
            merged,
            where=[sql.not_null(end)],
        )
        line, ledger = timeline.Timeline(scan, [0]), scan.add("ledger", sql.union_all([entries, exits]))
        swept = line.totals(ledger, {name: sql.column(name) for name in amounts})
        return line.answer(
            swept, outputs, lambda each, part: sql.cast(line.at(0, scan.state(each, part)), "double")
        )
