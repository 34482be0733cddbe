"""Rows and probes in one sorted list, so that a window pass can stand in for a range join."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.formulas import Partial
from sqlfeat.compiler.scan import CUTOFF, EDGE, KNOWN_AT, PROBE, ROW, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes.shape import from_partials, is_ranked, key_columns
from sqlfeat.features.feature import Aggregate

# A row of a timeline is sorted, then added to each state or each running total. Measured on DuckDB.
_SORT_COST, _STATE_COST, _TOTAL_COST = 13, 9, 1.8


def fits(spec: ScanSpec, aggregate: Aggregate) -> bool:
    """Whether each label row is one probe, and the aggregate sees all its rows in a stretch of time."""
    return spec.route.is_single and spec.far_is_timed and not is_ranked(spec, aggregate)


def is_ordered(spec: ScanSpec, aggregate: Aggregate) -> bool:
    """Whether rows leave the aggregate's window in the order in which they entered it."""
    return not spec.expires and (aggregate.window is None or spec.follows_clock)


def cost(rows: float, states: float = 0, totals: int = 0) -> float:
    return rows * (_SORT_COST + _STATE_COST * states + _TOTAL_COST * totals)


def rescanning_cost(spec: ScanSpec, rows: float, span: float, states: float) -> float:
    """Of an engine that goes through a row's whole frame for each of these states."""
    share = min(span / spec.route.lifespan, 1) if span and spec.route.lifespan else 1
    return spec.rescans_frames * states * rows * rows / max(spec.rows, 1) * spec.route.far_rows * share / 2


def so_far(scan: Scan, *partition: exp.Expr) -> exp.Window:
    """Up to the current row. At equal times probes come first, so they do not see those rows."""
    order = [sql.ascending(sql.column(name)) for name in (KNOWN_AT, EDGE)]
    return sql.window(sql.name("so_far"), [*scan.partition(), *partition], order, "UNBOUNDED")


@dataclass(frozen=True)
class Timeline:
    """Each probe appears once for each span, that long before its cutoff. Edge 0 is the cutoff itself."""

    scan: Scan
    spans: Sequence[float]

    def sweep(
        self,
        rows: str,
        carried: Mapping[str, exp.Expr],
        running: Mapping[str, exp.Expr],
        windows: Sequence[exp.Window],
    ) -> str:
        """The step with the `running` window functions over the values `carried` from the step `rows`."""
        timeline = self.scan.add("timeline", sql.union_all(self._branches(rows, carried)))
        return self._running(sql.table(timeline), running, windows)

    def totals(self, rows: str, amounts: Mapping[str, exp.Expr]) -> str:
        """The step with each key's running totals of the `amounts`, which must add up exactly."""
        scan, window = self.scan, so_far(self.scan)
        running = {name: sql.over(exp.Sum(this=sql.column(name)), window) for name in amounts}
        if not scan.dialect.streams_running_totals:
            return self.sweep(rows, amounts, running, [window])
        links: list[exp.Expr] = [sql.column(name) for name in scan.links]
        blanks = [sql.literal(None)] * (2 + len(self._own_keys))
        undone = [exp.Neg(this=exp.Sum(this=value)) for value in amounts.values()]
        resets = sql.select([*links, *blanks, *undone], sql.table(rows, ROW), group=links)
        timeline = scan.add(
            "timeline",
            sql.union_all([*self._branches(rows, amounts), resets]),
            "The last branch sets the totals back to zero after each key.",
        )
        order = [sql.ascending(sql.column(name)) for name in (*scan.links, KNOWN_AT, EDGE)]
        in_order = sql.subquery(sql.select([exp.Star()], sql.table(timeline), order=order), "in_order")
        return self._running(in_order, running, [sql.window(window.this, [], back="UNBOUNDED")])

    def at(self, span: float, name: str) -> exp.Expr:
        """A running value at one edge, for use in `answer`."""
        value = sql.column(name, PROBE)
        if len(self.spans) == 1:
            return value
        return exp.Max(
            this=sql.when([sql.equal(sql.column(EDGE, PROBE), sql.literal(self.spans.index(span)))], value)
        )

    def between(self, span: float, entered: str, left: str) -> exp.Expr:
        """What has entered by the cutoff, less what had `left` by the window's start."""
        if not span:
            return self.at(0, entered)
        signed = {
            0: sql.column(entered, PROBE),
            self.spans.index(span): exp.Neg(this=sql.column(left, PROBE)),
        }
        edges = [exp.If(this=sql.literal(edge), true=total) for edge, total in signed.items()]
        return exp.Sum(this=exp.Case(this=sql.column(EDGE, PROBE), ifs=edges))

    def answer(
        self,
        swept: str,
        outputs: Mapping[Aggregate, str],
        total: Callable[[Aggregate, Partial], exp.Expr],
        joins: Sequence[exp.Join] = (),
    ) -> exp.Select:
        return self.of_probes(swept, from_partials(self.scan, outputs, total), joins)

    def of_probes(
        self, swept: str, columns: Sequence[exp.Expr], joins: Sequence[exp.Join] = ()
    ) -> exp.Select:
        """One row for each probe, from its rows at all of the edges."""
        return sql.select(
            columns,
            sql.table(swept, PROBE),
            joins,
            where=[sql.not_null(sql.column(EDGE, PROBE))],
            group=key_columns(self.scan) if len(self.spans) > 1 else (),
        )

    @property
    def _own_keys(self) -> list[str]:
        return [key for key in self.scan.keys if key not in self.scan.links]

    def _branches(self, rows: str, carried: Mapping[str, exp.Expr]) -> list[exp.Query]:
        scan, own, nothing = self.scan, self._own_keys, sql.literal(None)
        events = {name: sql.column(name) for name in (*scan.links, KNOWN_AT)}
        columns = events | dict.fromkeys([EDGE, *own], nothing) | dict(carried)
        branches: list[exp.Query] = [
            sql.select([sql.alias(value, name) for name, value in columns.items()], sql.table(rows, ROW))
        ]
        for edge, span in enumerate(self.spans):
            time = scan.context.shifted(sql.column(CUTOFF), -span)
            probe = [*map(sql.column, scan.links), time, sql.literal(edge), *map(sql.column, own)]
            branches.append(sql.select(probe + [nothing] * len(carried), sql.table(scan.probes)))
        return branches

    def _running(
        self, timeline: exp.Expr, running: Mapping[str, exp.Expr], windows: Sequence[exp.Window]
    ) -> str:
        # Postgres sorts sooner by a time that stands before the columns with NULLs.
        kept = [sql.column(name) for name in (*self.scan.links, KNOWN_AT, EDGE, *self._own_keys)]
        totals = [sql.alias(value, name) for name, value in running.items()]
        return self.scan.add("running", sql.select(kept + totals, timeline, windows=windows))


def as_of(scan: Scan, states: str, columns: Sequence[exp.Expr]) -> exp.Select:
    """Each probe with the latest of the states before its cutoff."""
    source, time = sql.table(states, ROW), sql.column(KNOWN_AT, ROW)
    on = [sql.equal(sql.column(link, ROW), sql.column(link, PROBE)) for link in scan.links]
    if scan.dialect.has_asof_join:
        join = sql.join(source, [*on, sql.less(time, sql.column(CUTOFF, PROBE))])
        join.set("method", "ASOF")
        return sql.select(columns, sql.table(scan.probes, PROBE), [join])
    latest, window = scan.names.claim("latest_state"), so_far(scan)
    row_time = sql.when([sql.is_null(sql.column(EDGE))], sql.column(KNOWN_AT))
    found: exp.Expr = exp.Max(this=row_time)
    if scan.spec.rescans_frames:  # so the latest state is found by its number
        place = sql.window(exp.RowNumber(), scan.partition(), [sql.ascending(sql.column(KNOWN_AT))])
        numbered = sql.select([exp.Star(), sql.alias(place, latest)], sql.table(states))
        source, time = sql.table(scan.add("counted", numbered), ROW), sql.column(latest, ROW)
        found = exp.Count(this=row_time)
    swept = Timeline(scan, [0]).sweep(states, {}, {latest: sql.over(found, window)}, [window])
    join = sql.join(source, [*on, sql.equal(time, sql.column(latest, PROBE))])
    return sql.select(columns, sql.table(swept, PROBE), [join], where=[sql.not_null(sql.column(EDGE, PROBE))])
