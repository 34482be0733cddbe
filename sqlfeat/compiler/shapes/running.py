"""Running totals: a window's sum is the total at the cutoff, less the total at the window's start.

Probes whose edges coincide do not share them. That would take a join for each edge, and be slower.
"""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.formulas import Partial
from sqlfeat.compiler.scan import Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes import streaks, timeline
from sqlfeat.compiler.shapes.amounts import Amounts
from sqlfeat.compiler.shapes.shape import Shape, count_states, is_additive, span_of
from sqlfeat.features.feature import Aggregate

# Where merging the rows of one key and time would leave more than this share of them, it does not pay.
_MOSTLY_APART = 0.75


class Running(Shape):
    title = "totals"
    streams = True

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        fits = timeline.fits(spec, aggregate) and timeline.is_ordered(spec, aggregate)
        return fits and (is_additive(spec, aggregate) or streaks.applies(spec, aggregate))

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return streaks.variant(spec, aggregate)

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        rows = spec.rows * spec.instants + spec.probes * len({0, *map(span_of, aggregates)})
        return streaks.cost(spec, aggregates) + timeline.cost(rows, totals=count_states(spec, aggregates))

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        line = timeline.Timeline(scan, sorted({0, *map(span_of, outputs)}))
        additive = [aggregate for aggregate in outputs if is_additive(scan.spec, aggregate)]
        each_row = len(additive) == len(outputs) and scan.spec.instants > _MOSTLY_APART
        rows, streak_of = (scan.rows, {}) if each_row else streaks.with_streaks(scan, list(outputs))
        amounts = Amounts(scan, additive, each_row)
        added = amounts.by_state | {
            name: sql.column(name) for name in streaks.state_names(streak_of.values())
        }

        def total(aggregate: Aggregate, partial: Partial) -> exp.Expr:
            if aggregate in streak_of:
                return line.between(span_of(aggregate), *streak_of[aggregate])
            state = scan.state_name(aggregate, partial)
            running = line.between(span_of(aggregate), state, state)
            return amounts.total(aggregate, partial, running, is_grouped=len(line.spans) > 1)

        return line.answer(line.totals(rows, added), outputs, total, amounts.joins())
