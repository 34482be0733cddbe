"""Windows without subtraction, for extremes, variances and sums of wild values.

Time is cut into blocks one window wide. Any window is then the end of one block and the start of the
next, and both of those are running states.
"""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.formulas import Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import EDGE, KNOWN_AT, Scan
from sqlfeat.compiler.shapes import timeline
from sqlfeat.compiler.shapes.base import MERGE, Shape, count_parts, functions, span_of
from sqlfeat.features.model import Aggregate

_ZERO = sql.literal(0)


class Blocks(Shape):
    title = "ranges"

    def applies(self, layout: Layout, aggregate: Aggregate) -> bool:
        used = functions(layout, aggregate)
        fits = timeline.fits(layout, aggregate) and timeline.is_ordered(layout, aggregate)
        return fits and bool(used) and "DISTINCT" not in used

    def variant(self, layout: Layout, aggregate: Aggregate) -> Hashable:
        return aggregate.window

    def cost(self, layout: Layout, aggregates: Sequence[Aggregate]) -> float:
        passes = 2 if aggregates[0].window else 1
        rows = layout.rows * (1 if _needs_each_row(layout, aggregates) else layout.instants)
        return passes * timeline.cost(rows + passes * layout.probes, count_parts(layout, aggregates))

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        span = span_of(next(iter(outputs)))
        each_row = _needs_each_row(scan.layout, list(outputs))
        line, windows = timeline.Timeline(scan, sorted({0, span})), _windows(scan, span)
        carried: dict[str, exp.Expr] = {}
        running: dict[str, exp.Expr] = {}
        inputs: dict[Hashable, str] = {}
        halves: dict[Hashable, list[exp.Expr]] = {}

        def in_each_half(aggregate: Aggregate, part: Part) -> list[exp.Expr]:
            if (key := scan.identity(aggregate, part)) in halves:
                return halves[key]
            if each_row:
                given = part._replace(function="EACH")
                if (source := scan.identity(aggregate, given)) not in inputs:
                    inputs[source] = scan.part_name(aggregate, given)
                    carried[inputs[source]] = scan.argument(aggregate, part)
                call = sql.call(part.function, sql.column(inputs[source]))
            else:
                state = scan.state(aggregate, part)
                carried[state] = sql.column(state)
                call = sql.call(MERGE[part.function], sql.column(state))
            names = [scan.part_name(aggregate, part) for _ in windows]
            running.update(
                {name: sql.over(call, window) for name, window in zip(names, windows, strict=True)}
            )
            halves[key] = [line.at(edge, name) for edge, name in zip(line.spans, names, strict=True)]
            return halves[key]

        def total(aggregate: Aggregate, part: Part) -> exp.Expr:
            found = in_each_half(aggregate, part)
            if len(found) == 1:
                return found[0]
            if part.function == "VAR_POP":
                counts, means = (in_each_half(aggregate, part._replace(function=f)) for f in ("COUNT", "AVG"))
                return _pooled_variance(counts, means, found)
            if part.function in ("MIN", "MAX"):
                return (sql.least if part.function == "MIN" else sql.greatest)(*found)
            return sql.plus(*(sql.coalesce(half, _ZERO) for half in found))

        for aggregate in outputs:
            for part in formulas.parts(scan.layout.template(aggregate)):
                total(aggregate, part)
        return line.answer(
            line.sweep(scan.rows if each_row else scan.merged, carried, running, windows), outputs, total
        )


def _needs_each_row(layout: Layout, aggregates: Sequence[Aggregate]) -> bool:
    """No window function pools variances, so they are taken over the rows themselves."""
    return any("VAR_POP" in functions(layout, aggregate) for aggregate in aggregates)


def _windows(scan: Scan, span: float) -> list[exp.Window]:
    if not span:
        return [timeline.so_far(scan)]
    block = scan.context.block(sql.column(KNOWN_AT), span)
    # Backwards, so that this frame too only grows. A row at the window's very start is in the window.
    backwards = [sql.descending(sql.column(KNOWN_AT)), exp.Ordered(this=sql.column(EDGE), nulls_first=True)]
    rest = sql.window(sql.name("rest_of_block"), [*scan.partition(), block], backwards, "UNBOUNDED")
    return [timeline.so_far(scan, block), rest]


def _pooled_variance(counts: list[exp.Expr], means: list[exp.Expr], variances: list[exp.Expr]) -> exp.Expr:
    """The variance of two sets of values together, by the formula of Chan, Golub and LeVeque."""
    sizes = [sql.cast(count, "double") for count in counts]
    both = sql.nonzero(sql.plus(*sizes))
    within = [sql.coalesce(sql.times(size, each), _ZERO) for size, each in zip(sizes, variances, strict=True)]
    apart = sql.times(
        sql.call("POWER", sql.minus(*means), sql.literal(2)), sql.divided(sql.times(*sizes), both)
    )
    return sql.divided(sql.plus(sql.plus(*within), sql.coalesce(apart, _ZERO)), both)
