"""Periods: where label rows share a few cutoffs, times can be rounded down to the latest window edge.

No cutoff or window starts inside a period, so a row is seen by the same label rows before and after the
rounding, and a key's rows of one period merge into one. Any cutoffs give the right answer; few make it pay.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.ctes import Ctes
from sqlfeat.schema.model import Table

FEW_CUTOFFS = 2_000  # from this many on, periods are not considered
# Rows find their period by an equality on blocks of time. One in a far longer period keeps its own time.
_BLOCKS_PER_PERIOD, _MOST_BLOCKS = 4, 1000
_EDGE, _STARTS_AT, _ENDS_AT, _BLOCK = "edge", "starts_at", "ends_at", "block"
_COMMENT = "Rows between two neighbouring edges are always seen together, so they can be merged."


@dataclass(frozen=True)
class Periods:
    spans: tuple[float, ...]  # 0 for the cutoff itself
    count: float  # as estimated
    block: float
    lag: float

    @classmethod
    def of(cls, labels: Table, cutoffs: int, spans: Collection[float], lag: float) -> "Periods":
        spans = sorted({0, *spans})
        count = float(cutoffs * len(spans))
        if step := labels.grain:
            # Weekly cutoffs and windows of whole weeks share their edges.
            offsets = Counter(span % step for span in spans).values()
            count = sum(min(cutoffs * count, (labels.lifespan + spans[-1]) / step + 1) for count in offsets)
        block = (labels.lifespan + spans[-1]) / count / _BLOCKS_PER_PERIOD
        return cls(tuple(spans), count + 1, float(f"{block:.1g}") or 1, lag)

    def round_down(self, ctes: Ctes, time: exp.Expr, alias: str) -> tuple[exp.Expr, list[exp.Join]]:
        """The rounded time, and any join that it needs."""
        context = ctes.context
        edges = ctes.shared((_EDGE, self.spans, self.lag), "window_edges", self._edges(ctes))
        joins: list[exp.Join] = []
        if ctes.dialect.bisect and context.schema.is_temporal:
            start = sql.spelt(ctes.dialect.bisect, self._array(ctes, edges), time)
        else:
            start, joins = self._joined(ctes, edges, time, alias)
        first = sql.subquery(sql.select([exp.Min(this=sql.column(_EDGE))], sql.table(edges)))
        return sql.when([sql.less(time, first)], context.long_ago, start), joins

    def _array(self, ctes: Ctes, edges: str) -> exp.Expr:
        """The edges in order. Bisecting them beats a join."""
        edge = sql.column(_EDGE)
        ordered = sql.select(
            [edge], sql.table(edges), where=[sql.not_null(edge)], group=[edge], order=[sql.ascending(edge)]
        )
        listed = sql.select([sql.alias(exp.Array(expressions=[ordered]), _STARTS_AT)])
        periods = ctes.shared(self, "periods", listed, _COMMENT)
        return sql.subquery(sql.select([sql.column(_STARTS_AT)], sql.table(periods)))

    def _joined(self, ctes: Ctes, edges: str, time: exp.Expr, alias: str) -> tuple[exp.Expr, list[exp.Join]]:
        periods = ctes.shared(self, "periods", self._blocks(ctes, edges), _COMMENT)
        starts_at, ends_at, block = (sql.column(name, alias) for name in (_STARTS_AT, _ENDS_AT, _BLOCK))
        on = [
            sql.equal(ctes.context.block(time, self.block), block),
            sql.at_least(time, starts_at),
            sql.less(time, ends_at),
        ]
        return sql.coalesce(starts_at, time), [sql.join(sql.table(periods, alias), on, "LEFT")]

    def _edges(self, ctes: Ctes) -> exp.Query:
        context = ctes.context
        distinct = sql.select([sql.alias(context.cutoff, _EDGE)], ctes.labels, distinct=True)
        cutoffs = sql.table(ctes.shared(_EDGE, "cutoffs", distinct))
        edges = (context.shifted(context.shifted(sql.column(_EDGE), -self.lag), -span) for span in self.spans)
        return sql.union_all(sql.select([sql.alias(time, _EDGE)], cutoffs) for time in edges)

    def _blocks(self, ctes: Ctes, edges: str) -> exp.Select:
        """Each period, once for each block of time that it touches."""
        edge, starts_at, ends_at = map(sql.column, (_EDGE, _STARTS_AT, _ENDS_AT))
        following = sql.window(exp.Lead(this=edge), [], [sql.ascending(edge)])
        bounds = sql.select(
            [sql.alias(edge, _STARTS_AT), sql.alias(following, _ENDS_AT)], sql.table(edges), group=[edge]
        )
        first, last = (ctes.context.block(name, self.block) for name in (starts_at, ends_at))
        blocks = sql.native("series", sql.cast(first, "bigint"), sql.cast(last, "bigint"))
        return sql.select(
            [sql.alias(blocks, _BLOCK), starts_at, ends_at],
            sql.subquery(bounds, "bounds"),
            where=[sql.less(sql.minus(last, first), sql.literal(_MOST_BLOCKS))],
        )
