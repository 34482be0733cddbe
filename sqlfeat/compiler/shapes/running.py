"""Running totals: a window's sum is the total at the cutoff, less the total at the window's start."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.formulas import Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import Scan
from sqlfeat.compiler.shapes import timeline
from sqlfeat.compiler.shapes.base import MERGE, Shape, count_parts, functions, is_additive, span_of
from sqlfeat.features.model import Aggregate


class Running(Shape):
    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        if not (timeline.fits(layout, aggregate) and timeline.is_ordered(layout, aggregate)):
            return False
        used = functions(layout, aggregate)
        return is_additive(layout, aggregate) if aggregate.window else bool(used) and used <= MERGE.keys()

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        edges = len({0, *map(span_of, aggregates)})
        return timeline.cost(
            layout.rows * layout.route.instants + layout.probes * edges, count_parts(layout, aggregates)
        )

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        line = timeline.Timeline(scan, sorted({0, *map(span_of, outputs)}))
        so_far = timeline.so_far(scan)
        carried: dict[str, exp.Expr] = {}
        running: dict[str, exp.Expr] = {}
        for aggregate in outputs:
            for part in formulas.parts(scan.layout.template(aggregate)):
                state = scan.state(aggregate, part)
                carried.setdefault(state, sql.column(state))
                if aggregate.window:
                    carried[state] = timeline.exact(part, sql.column(state))
                running[state] = sql.over(sql.call(MERGE[part.function], sql.column(state)), so_far)

        def total(aggregate: Aggregate, part: Part) -> exp.Expr:
            state = scan.state(aggregate, part)
            value = line.between(span_of(aggregate), state, state)
            return sql.cast(value, "double") if isinstance(carried[state], exp.Cast) else value

        return line.answer(line.sweep(scan.merged, carried, running, [so_far]), outputs, total)
