"""The latest rows: roll the states over each key's last few times, then find each probe's latest time."""

import functools
from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import formulas, sql
from sqlfeat.compiler.formulas import HIGHEST, LOWEST, Partial
from sqlfeat.compiler.scan import CUTOFF, KNOWN_AT, PROBE, ROW, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes import timeline, variance
from sqlfeat.compiler.shapes.shape import MERGE, Shape, count_states, from_partials, functions, span_of
from sqlfeat.features.feature import Aggregate, Recent


class Latest(Shape):
    title = "latest"

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        used, template = functions(spec, aggregate), spec.template(aggregate)
        if not (used and spec.route.is_single and spec.follows_clock and not spec.expires):
            return False
        if template.rows == "latest":
            return formulas.partials(template) == (HIGHEST,)
        if aggregate.window is None:
            return _reads_clock(spec, aggregate) and set(formulas.partials(template)) <= {HIGHEST, LOWEST}
        return (
            isinstance(aggregate.window, Recent)
            and "DISTINCT" not in used
            and variance.can_pool(spec, aggregate)
        )

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return aggregate.body.conditions, _needs_tie_break(spec, aggregate)

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        times = spec.rows * spec.instants
        ranking = timeline.cost(spec.rows) if _needs_tie_break(spec, aggregates[0]) else 0
        recent = [aggregate for aggregate in aggregates if aggregate.window]
        rolled = count_states(spec, recent, by_window=True) + variance.pooled_states(spec, recent)
        rolling = timeline.cost(times, rolled / 2) if rolled else 0
        return ranking + rolling + timeline.cost(times + spec.probes, len(aggregates) / 10)

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        ranked = _needs_tie_break(scan.spec, next(iter(outputs)))
        states, names = (_last_rows if ranked else _rolling)(scan, list(outputs))

        def total(aggregate: Aggregate, partial: Partial) -> exp.Expr:
            edge = scan.context.shifted(sql.column(CUTOFF, PROBE), -span_of(aggregate))
            in_window = [sql.at_least(sql.column(KNOWN_AT, ROW), edge)] if span_of(aggregate) else []
            return sql.when(in_window, sql.column(names[aggregate, partial], ROW))

        return timeline.as_of(scan, states, from_partials(scan, outputs, total))


_Columns = dict[tuple[Aggregate, Partial], str]


def _reads_clock(spec: ScanSpec, aggregate: Aggregate) -> bool:
    """Then the highest value is at the latest time, and the lowest at the first."""
    ref = aggregate.value
    is_time = ref is not None and spec.intervals[ref.instance].table.time == ref.column
    return is_time and ref is not None and ref.instance == spec.clock and not aggregate.codes


def _needs_tie_break(spec: ScanSpec, aggregate: Aggregate) -> bool:
    has_key = spec.clock is not None and bool(spec.intervals[spec.clock].table.key)
    return has_key and spec.template(aggregate).rows == "latest"


def _rolling(scan: Scan, aggregates: Sequence[Aggregate]) -> tuple[str, _Columns]:
    links, time = [sql.column(name, ROW) for name in scan.links], sql.column(KNOWN_AT, ROW)
    order = [sql.ascending(time)]
    names: _Columns = {}
    rolled: dict[tuple[str, int], str] = {}
    columns: list[exp.Expr] = [*links, time]

    def over(count: int, function: str, *arguments: exp.Expr) -> exp.Expr:
        return sql.window(sql.aggregate(function, *arguments), scan.partition(), order, count - 1)

    for aggregate in aggregates:
        template, window = scan.spec.template(aggregate), aggregate.window
        latest = window.count if isinstance(window, Recent) and template.rows != "latest" else 1
        for partial in formulas.partials(template):
            state = scan.state(aggregate, partial)
            count = 0 if window is None and partial == LOWEST else latest
            if (state, count) not in rolled:
                rolled[state, count] = scan.names.claim(f"{state}_last_{count}" if count else f"{state}_ever")
                value: exp.Expr = sql.column(state, ROW)
                if count > 1 and partial.function == "VAR_POP":
                    value = variance.pooled(
                        functools.partial(over, count), variance.merged(scan, aggregate, partial)
                    ).variance
                elif count > 1:
                    value = over(count, MERGE[partial.function], value)
                elif not count:
                    earliest = exp.FirstValue if scan.spec.rescans_frames else exp.Min
                    value = sql.window(earliest(this=value), scan.partition(), order, "UNBOUNDED")
                columns.append(sql.alias(value, rolled[state, count]))
            names[aggregate, partial] = rolled[state, count]
    passing = []
    if scan.tests(aggregates[0]):
        passing = [
            sql.less(sql.literal(0), sql.column(scan.state(aggregates[0], Partial("COUNT", None)), ROW))
        ]
    return scan.add("rolling", sql.select(columns, sql.table(scan.merged, ROW), where=passing)), names


def _last_rows(scan: Scan, aggregates: Sequence[Aggregate]) -> tuple[str, _Columns]:
    """At each time, the values in the row with the highest key."""
    instant: list[exp.Expr] = [sql.column(name, ROW) for name in (*scan.links, KNOWN_AT)]
    fields = list(dict.fromkeys(scan.value(aggregate) for aggregate in aggregates))
    order = [sql.descending(field.column) for field in scan.tie_breaks()]
    place = scan.names.claim("place")
    ranked = sql.select(
        [
            *instant,
            *(field.column for field in fields),
            sql.alias(sql.window(exp.DenseRank(), instant, order), place),
        ],
        sql.table(scan.rows, ROW),
        where=[test.column for test in scan.tests(aggregates[0])],
    )
    last = sql.select(
        [*instant, *(sql.alias(exp.Max(this=field.column), field.name) for field in fields)],
        sql.table(scan.add("ranked", ranked), ROW),
        where=[sql.equal(sql.column(place, ROW), sql.literal(1))],
        group=instant,
    )
    return scan.add("last_rows", last), {
        (aggregate, HIGHEST): scan.value(aggregate).name for aggregate in aggregates
    }
