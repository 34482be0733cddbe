"""Variances of rows that come in groups. Sums of squares would lose their digits, so none is used."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.formulas import Partial
from sqlfeat.compiler.scan import ROW, Scan
from sqlfeat.compiler.scan_spec import ScanSpec
from sqlfeat.compiler.shapes.shape import functions
from sqlfeat.features.feature import Aggregate

FUNCTIONS = ("COUNT", "SUM", "VAR_POP")  # that give the moments of some rows
_POOLED_STATES = 5
_ROUNDING = 1e-26  # of a variance, as a share of the squared mean
_ZERO = sql.literal(0)


class Moments(NamedTuple):
    size: exp.Expr
    total: exp.Expr
    variance: exp.Expr

    @property
    def mean(self) -> exp.Expr:
        return sql.divided(self.total, sql.nonzero(self.size))


def can_pool(spec: ScanSpec, aggregate: Aggregate) -> bool:
    return spec.has_covariance or "VAR_POP" not in functions(spec, aggregate)


def pooled_states(spec: ScanSpec, aggregates: Sequence[Aggregate]) -> int:
    """How many more states the aggregates take where their variances are pooled."""
    return _POOLED_STATES * sum("VAR_POP" in functions(spec, aggregate) for aggregate in aggregates)


def merged(scan: Scan, aggregate: Aggregate, partial: Partial) -> Moments:
    """The moments of one row of the scan's `merged` step."""
    return Moments(*(sql.column(scan.state(aggregate, partial._replace(function=f)), ROW) for f in FUNCTIONS))


def pooled(over: Callable[..., exp.Expr], group: Moments) -> Moments:
    """The moments of many groups: the variance within plus that between. `over` aggregates them."""
    size, total = over("SUM", group.size), over("SUM", group.total)
    mean = sql.divided(total, sql.nonzero(size))
    spread = sql.minus(
        over("COVAR_POP", group.total, group.mean), sql.times(mean, over("COVAR_POP", group.size, group.mean))
    )
    # Groups of one constant have means that differ by rounding. That must give 0, or a ratio would explode.
    rounding = sql.times(sql.literal(_ROUNDING), sql.times(total, mean))
    between = sql.greatest(sql.minus(sql.times(over("COUNT", group.mean), spread), rounding), _ZERO)
    within = over("SUM", sql.times(group.size, group.variance))
    return Moments(size, total, sql.divided(sql.plus(within, between), sql.nonzero(size)))


def of_both(halves: Sequence[Moments]) -> exp.Expr:
    """The variance of two sets of values together, by the formula of Chan, Golub and LeVeque."""
    sizes = [sql.coalesce(sql.cast(half.size, "double"), _ZERO) for half in halves]
    both = sql.nonzero(sql.plus(*sizes))
    within = [sql.coalesce(sql.times(half.size, half.variance), _ZERO) for half in halves]
    gap = exp.Pow(this=sql.minus(*(half.mean for half in halves)), expression=sql.literal(2))
    apart = sql.times(gap, sql.divided(sql.times(*sizes), both))
    return sql.divided(sql.plus(sql.plus(*within), sql.coalesce(apart, _ZERO)), both)
