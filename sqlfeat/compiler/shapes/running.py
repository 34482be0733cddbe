"""Running totals: a window's sum is the total at the cutoff, less the total at the window's start."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.formulas import Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import Scan
from sqlfeat.compiler.shapes import streaks, timeline
from sqlfeat.compiler.shapes.base import Shape, count_parts, is_additive, span_of
from sqlfeat.features.model import Aggregate

# Where merging the rows of one key and time would leave more than this share of them, it does not pay.
_MOSTLY_APART = 0.75


class Running(Shape):
    title = "totals"
    streams = True

    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        fits = timeline.fits(layout, aggregate) and timeline.is_ordered(layout, aggregate)
        return fits and (is_additive(layout, aggregate) or streaks.applies(layout, aggregate))

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        rows = layout.rows * layout.instants + layout.probes * len({0, *map(span_of, aggregates)})
        return streaks.cost(layout, aggregates) + timeline.cost(rows, totals=count_parts(layout, aggregates))

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        line = timeline.Timeline(scan, sorted({0, *map(span_of, outputs)}))
        additive = [each for each in outputs if is_additive(scan.layout, each)]
        each_row = len(additive) == len(outputs) and scan.layout.instants > _MOSTLY_APART
        rows, streak_of = (scan.rows, {}) if each_row else streaks.with_streaks(scan, list(outputs))
        amounts = timeline.exact_amounts(scan, additive, each_row)
        amounts |= {name: sql.column(name) for name in streaks.state_names(streak_of.values())}

        def total(aggregate: Aggregate, part: Part) -> exp.Expr:
            if aggregate in streak_of:
                return line.between(span_of(aggregate), *streak_of[aggregate])
            state = scan.state_name(aggregate, part)
            value = line.between(span_of(aggregate), state, state)
            return sql.cast(value, "double") if part.function == "SUM" else value

        return line.answer(line.totals(rows, amounts), outputs, total)
