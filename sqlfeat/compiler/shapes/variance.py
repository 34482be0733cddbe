"""Variances of rows that come in groups. Sums of squares would lose their digits, so none is used."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp

from sqlfeat.compiler import sql

POOLED_STATES = 5  # that `pooled` adds up, beyond a count
_ROUNDING = 1e-26  # of a variance, as a share of the squared mean
_ZERO = sql.literal(0)


class Moments(NamedTuple):
    size: exp.Expr
    total: exp.Expr
    variance: exp.Expr

    @property
    def mean(self) -> exp.Expr:
        return sql.divided(self.total, sql.nonzero(self.size))


FUNCTIONS = ("COUNT", "SUM", "VAR_POP")  # that give the moments of some rows


def pooled(over: Callable[..., exp.Expr], group: Moments) -> Moments:
    """Of many groups: the variance within them, plus that between. `over` calls an aggregate on them."""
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
    sizes = [sql.coalesce(sql.cast(each.size, "double"), _ZERO) for each in halves]
    both = sql.nonzero(sql.plus(*sizes))
    within = [sql.coalesce(sql.times(each.size, each.variance), _ZERO) for each in halves]
    gap = sql.call("POWER", sql.minus(*(each.mean for each in halves)), sql.literal(2))
    apart = sql.times(gap, sql.divided(sql.times(*sizes), both))
    return sql.divided(sql.plus(sql.plus(*within), sql.coalesce(apart, _ZERO)), both)
