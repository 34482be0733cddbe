"""Any aggregate of the last few rows. Each key's times are numbered, so a probe meets only those it needs."""

from collections.abc import Hashable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.scan import KNOWN_AT, PROBE, ROW, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes import paired, timeline
from sqlfeat.compiler.shapes.shape import Shape, is_ranked
from sqlfeat.features.feature import Aggregate

_PAIR_COST = 2  # of making a probe's number, and of finding the rows that have it


class LastRows(Shape):
    title = "aggregates"

    def applies(self, spec: ScanSpec, aggregate: Aggregate) -> bool:
        in_order = spec.follows_clock and not spec.expires
        return is_ranked(spec, aggregate) and in_order and spec.reads_far_only(aggregate)

    def variant(self, spec: ScanSpec, aggregate: Aggregate) -> Hashable:
        return aggregate.body.conditions, paired.is_by_windows(spec, aggregate) and aggregate.window

    def cost(self, spec: ScanSpec, aggregates: Sequence[Aggregate]) -> float:
        taken = max(paired.times_taken(spec, aggregate) for aggregate in aggregates)
        pairs = spec.probes * max(min(taken / spec.instants, spec.route.far_rows), 1)
        work = _PAIR_COST + paired.work_per_pair(spec, aggregates, has_recency=spec.route.is_single)
        return timeline.cost(spec.rows * (1 + spec.instants) + spec.probes) + pairs * work

    def build(self, scan: Scan, outputs: Mapping[Aggregate, str]) -> exp.Select:
        number, latest = scan.names.claim("time_number"), scan.names.claim("latest_number")
        rank = sql.window(exp.DenseRank(), scan.partition(), [sql.ascending(sql.column(KNOWN_AT))])
        passing = [test.column for test in scan.tests(next(iter(outputs)))]
        numbered = sql.select([exp.Star(), sql.alias(rank, number)], sql.table(scan.rows, ROW), where=passing)
        rows = scan.add("in_order", numbered)
        times = sql.select(map(sql.column, [*scan.links, KNOWN_AT, number]), sql.table(rows), distinct=True)

        own = [sql.column(name, PROBE) for name in dict.fromkeys([*scan.keys, *scan.links])]
        last, one = sql.column(number, ROW), sql.literal(1)
        wanted: exp.Expr = last
        if (taken := max(paired.times_taken(scan.spec, aggregate) for aggregate in outputs)) > 1:
            wanted = sql.native("series", sql.greatest(sql.minus(last, sql.literal(taken - 1)), one), last)
        columns = [*own, sql.alias(last, latest), sql.alias(wanted, number)]
        found = timeline.as_of(scan, scan.add("times", times), columns)
        probes = scan.add("wanted_times", found, materialized=True)

        on = [sql.equal(sql.column(name, ROW), sql.column(name, PROBE)) for name in (*scan.links, number)]
        join = sql.join(sql.table(rows, ROW), on)
        # With several near rows, each brings its own latest times, and those must be ranked together.
        recency = (
            sql.plus(sql.minus(sql.column(latest, PROBE), last), one) if scan.spec.route.is_single else None
        )
        return paired.ranked(
            scan, outputs, lambda carried: sql.select(carried, sql.table(probes, PROBE), [join]), recency
        )
