"""Rows and probes in one sorted list, so that a window pass can stand in for a range join."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.formulas import Part
from sqlfeat.compiler.layout import Layout
from sqlfeat.compiler.scan import CUTOFF, EDGE, KNOWN_AT, PROBE, ROW, Scan
from sqlfeat.compiler.shapes.base import from_parts, key_columns
from sqlfeat.features.model import Aggregate, Recent

# A row of a timeline is sorted, then read once for each running state. Measured on DuckDB.
_SORT_COST, _STATE_COST = 14, 2.5
# Sums of this type are exact, so an outlier long ago cancels out completely.
_FIXED_POINT = "decimal(38, 9)"


def fits(layout: Layout, aggregate: Aggregate) -> bool:
    """Whether each label row is one probe, and the aggregate sees all its rows in a stretch of time."""
    whole = layout.template(aggregate).rows != "latest" and not isinstance(aggregate.window, Recent)
    return layout.route.is_single and layout.far_is_timed and whole


def is_ordered(layout: Layout, aggregate: Aggregate) -> bool:
    """Whether rows leave the aggregate's window in the order in which they entered it."""
    return not layout.expires and (aggregate.window is None or layout.follows_clock)


def cost(rows: float, states: int) -> float:
    return rows * (_SORT_COST + _STATE_COST * states)


def exact(part: Part, state: exp.Expr) -> exp.Expr:
    return sql.cast(state, _FIXED_POINT) if part.function == "SUM" else state


def so_far(scan: Scan, *partition: exp.Expr) -> exp.Window:
    """Up to the current row. At equal times probes come first, so they do not see those rows."""
    order = [sql.ascending(sql.column(KNOWN_AT)), sql.ascending(sql.column(EDGE))]
    return sql.window(sql.name("so_far"), [*map(sql.column, scan.links), *partition], order, "UNBOUNDED")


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
        where: Sequence[exp.Expr] = (),
    ) -> str:
        """The step with the `running` window functions over the values `carried` from the step `rows`."""
        scan = self.scan
        own = [key for key in scan.keys if key not in scan.links]
        nothing = sql.literal(None)
        events = {name: sql.column(name) for name in (*scan.links, KNOWN_AT)}
        columns = events | dict.fromkeys([EDGE, *own], nothing) | dict(carried)
        branches = [
            sql.select([sql.alias(v, name) for name, v in columns.items()], sql.table(rows, ROW), where=where)
        ]
        for edge, span in enumerate(self.spans):
            time = scan.context.shifted(sql.column(CUTOFF), -span)
            probe = [*map(sql.column, scan.links), time, sql.literal(edge), *map(sql.column, own)]
            branches.append(sql.select(probe + [nothing] * len(carried), sql.table(scan.probes)))
        timeline = scan.add("timeline", sql.union_all(branches))
        kept = [sql.column(name) for name in (*scan.links, EDGE, *own)]
        totals = [sql.alias(value, name) for name, value in running.items()]
        return scan.add("running", sql.select(kept + totals, sql.table(timeline), windows=windows))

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
        return sql.minus(self.at(0, entered), sql.coalesce(self.at(span, left), sql.literal(0)))

    def answer(
        self, swept: str, outputs: Mapping[Aggregate, str], total: Callable[[Aggregate, Part], exp.Expr]
    ) -> exp.Select:
        return sql.select(
            from_parts(self.scan, outputs, total),
            sql.table(swept, PROBE),
            where=[sql.not_null(sql.column(EDGE, PROBE))],
            group=key_columns(self.scan) if len(self.spans) > 1 else (),
        )
