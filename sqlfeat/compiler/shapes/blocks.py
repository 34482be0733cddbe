"""Windows without subtraction, for extremes, variances and sums of wild values.

Time is cut into blocks one window wide. Any window is then the end of one block and the start of the
next, and both of those are running states.
"""

import functools
from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.formulas import Partial
from sqlfeat.compiler.scan import EDGE, KNOWN_AT, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes import timeline, variance
from sqlfeat.compiler.shapes.shape import MERGE, Shape, count_states, functions, has_fixed_width, span_of
from sqlfeat.features.feature import Aggregate


class Blocks(Shape):
    title = "ranges"

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        used = functions(spec, aggregate)
        fits = timeline.fits(spec, aggregate) and timeline.is_ordered(spec, aggregate)
        return fits and has_fixed_width(aggregate) and bool(used) and "DISTINCT" not in used

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return aggregate.window

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        return min(_cost(spec, aggregates, each_row) for each_row in _ways(spec, aggregates))

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        spec, aggregates = scan.spec, list(outputs)
        each_row = min(_ways(spec, aggregates), key=lambda way: _cost(spec, aggregates, way))
        span = span_of(aggregates[0])
        line, windows = timeline.Timeline(scan, sorted({0, span})), halves(scan, span)
        carried: dict[str, exp.Expr] = {}
        running: dict[str, exp.Expr] = {}
        names: dict[exp.Expr, str] = {}

        def over(half: int, function: str, *arguments: exp.Expr) -> exp.Expr:
            call = sql.over(sql.aggregate(function, *arguments), windows[half])
            if call not in names:
                names[call] = scan.names.claim(f"{function.lower()}_{next(call.find_all(exp.Column)).name}")
                running[names[call]] = call
            return line.at(line.spans[half], names[call])

        def given(aggregate: Aggregate, partial: Partial) -> exp.Expr:
            """What a row of the timeline holds for the part."""
            if each_row:
                name = scan.state_name(aggregate, partial._replace(function="EACH"))
                carried[name] = scan.argument(aggregate, partial)
            else:
                name = scan.state(aggregate, partial)
                carried[name] = sql.column(name)
            return sql.column(name)

        def moments(aggregate: Aggregate, partial: Partial, half: int) -> variance.Moments:
            held = {
                function: given(aggregate, partial._replace(function=function))
                for function in variance.FUNCTIONS
            }
            if each_row:
                return variance.Moments(*(over(half, function, held[function]) for function in held))
            return variance.pooled(functools.partial(over, half), variance.Moments(*held.values()))

        def total(aggregate: Aggregate, partial: Partial) -> exp.Expr:
            if partial.function == "VAR_POP":
                both = [moments(aggregate, partial, half) for half in range(len(windows))]
                return variance.of_both(both) if span else both[0].variance
            function = partial.function if each_row else MERGE[partial.function]
            found = [over(half, function, given(aggregate, partial)) for half in range(len(windows))]
            if partial.function in ("MIN", "MAX") or not span:
                return (sql.least if partial.function == "MIN" else sql.greatest)(*found)
            return sql.plus(*(sql.coalesce(half, sql.literal(0)) for half in found))

        for aggregate in outputs:
            for partial in formulas.partials(spec.template(aggregate)):
                total(aggregate, partial)
        swept = line.sweep(scan.rows if each_row else scan.merged, carried, running, windows)
        return line.answer(swept, outputs, total)


def _ways(spec: ScanSpec, aggregates: Sequence[Aggregate]) -> list[bool]:
    """Whether to take each row by itself. That spares the pooling of variances, but has more to sort."""
    if not all(variance.can_pool(spec, aggregate) for aggregate in aggregates):
        return [True]
    return [False, True] if variance.pooled_states(spec, aggregates) and not spec.periods else [False]


def _cost(spec: ScanSpec, aggregates: Sequence[Aggregate], each_row: bool) -> float:
    passes, rows, states = 2 if aggregates[0].window else 1, spec.rows, count_states(spec, aggregates)
    if not each_row:
        rows *= spec.instants
        states += variance.pooled_states(spec, aggregates)
    rows += passes * spec.probes
    unsummed = sum(not functions(spec, aggregate) <= {"COUNT", "SUM"} for aggregate in aggregates)
    rescanning = timeline.rescanning_cost(spec, rows, span_of(aggregates[0]), unsummed)
    return passes * (timeline.cost(rows, states) + rescanning)


def halves(scan: Scan, span: float) -> list[exp.Window]:
    """The frames of a window: its cutoff's block so far, and the rest of the block in which it starts."""
    if not span:
        return [timeline.so_far(scan)]
    block = scan.context.block(sql.column(KNOWN_AT), span)
    # Backwards, so that this frame too only grows. A row at the window's very start is in the window.
    backwards = [sql.descending(sql.column(KNOWN_AT)), exp.Ordered(this=sql.column(EDGE), nulls_first=True)]
    rest = sql.window(sql.name("rest_of_block"), [*scan.partition(), block], backwards, "UNBOUNDED")
    return [timeline.so_far(scan, block), rest]
