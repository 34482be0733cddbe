"""Totals and scores that follow all of a row's events, the later ones included.

A fixed attribute may predict the rate of an entity's events, but not its luck: among entities with the same
value, the totals still vary at least as much as chance makes them. Where they vary less, the value has
counted the events. That is a test of dispersion, against a compound Poisson process.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.inspection.audit.histories import TIME, History
from sqlfeat.inspection.audit.latest import correlation
from sqlfeat.schema.model import Column

_WORTH_TESTING = 0.45  # a correlation, below which a value cannot know the luck
_TESTS_FOR_EACH = 3
_BINS, _FEWEST_IN_BIN, _FEWEST_ENTITIES = 12, 5, 40
_EXACT, _UNDERDISPERSED, _SIGMAS = 0.05, 0.7, 4
_SCHEDULED = 0.25  # events that vary less than this share of chance keep a timetable, and have no luck
_LATER = 0.05  # the least share of events that come after their row and after the first cutoff
_ZERO, _ONE, _ROWS = sql.literal(0), sql.literal(1), exp.Count(this=exp.Star())


class Total(NamedTuple):
    function: str  # count, sum or mean
    amount: Column | None = None

    def words(self, history: History) -> str:
        return f"{self.function} of {f'{self.amount.name} over ' if self.amount else ''}{history.title}"

    def of(self, amount: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
        """The aggregate, and its variance by chance alone."""
        if self.function == "mean":
            others = sql.nonzero(sql.minus(exp.Count(this=amount), _ONE))
            return exp.Avg(this=amount), sql.divided(exp.VariancePop(this=amount), others)
        if self.function == "sum":
            return exp.Sum(this=amount), exp.Sum(this=sql.times(amount, amount))
        return sql.cast(_ROWS, "double"), sql.cast(_ROWS, "double")

    def or_empty(self, value: exp.Expr) -> exp.Expr:
        return value if self.function == "mean" else sql.coalesce(value, _ZERO)


class Correlation(NamedTuple):
    size: float
    column: Column
    total: Total
    history: History


def correlations(history: History, columns: Sequence[Column], first_cutoff: float) -> Iterator[Correlation]:
    """One cheap pass, of each column with each total. There is none if no event comes late enough to leak."""
    amounts, table, last = history.amounts, history.table, sql.column("last_at")
    totals = {Total("count"): _ONE}
    for place, amount in enumerate(amounts):
        totals |= dict.fromkeys([Total("sum", amount), Total("mean", amount)], sql.column(f"amount_{place}"))
    measures = {f"total_{place}": total.of(amount)[0] for place, (total, amount) in enumerate(totals.items())}
    own = {
        f"value_{place}": sql.coalesce(values.number(column), _ZERO) for place, column in enumerate(columns)
    }
    made = {"made_at": values.elapsed(table[table.time])} if table.time else {}
    entities, rows = history.by_entity(
        history.rows(amounts), measures | {last.name: exp.Max(this=TIME)}, own | made
    )
    is_later = [
        sql.at_least(last, sql.literal(first_cutoff)),
        *(sql.less(sql.column(name), last) for name in made),
    ]
    asked: list[exp.Expr] = [exp.Count(this=last), exp.Count(this=sql.when(is_later, _ONE))]
    asked += [exp.VariancePop(this=sql.column(name)) for name in own]
    for total, name in zip(totals, measures, strict=True):
        value = total.or_empty(sql.column(name))
        asked += [exp.Count(this=sql.column(name)), exp.VariancePop(this=value)]
        asked += [exp.CovarPop(this=sql.column(other), expression=value) for other in own]
    query = sql.select(sql.numbered(asked), sql.subquery(rows, "histories"))
    found = iter(history.draft.probes.rows_of(sql.with_step("entities", entities, query))[0])
    active, later, *variances = islice(found, 2 + len(own))
    for total in totals if later >= max(_LATER * active, 1) else ():
        filled, variance, *covariances = islice(found, 2 + len(own))
        for column, covariance, spread in zip(columns, covariances, variances, strict=True):
            if filled >= _FEWEST_ENTITIES:
                yield Correlation(round(correlation(covariance, spread, variance), 4), column, total, history)


def first_evidence(found: Sequence[Correlation]) -> str | None:
    """Tests one column against the totals that it is most like."""
    suspects = sorted(
        (pair for pair in found if abs(pair.size) >= _WORTH_TESTING), key=lambda pair: -abs(pair.size)
    )
    tests = (knows_the_luck(pair.history, pair.column, pair.total) for pair in suspects[:_TESTS_FOR_EACH])
    return next(filter(None, tests), None)


def knows_the_luck(history: History, column: Column, total: Total) -> str | None:
    """The evidence, if the total varies too little among entities with a like value."""
    bins = list(_bins(history, column, total))
    # How much chance there is, by the difference between the two halves of each entity's events.
    halves, expected = sum(row.halves for row in bins), sum(row.expected for row in bins)
    chance = min(halves / expected, 1) if expected >= _FEWEST_ENTITIES and total.function != "mean" else 1
    lucky = [row for row in bins if row.luck > 0 and row.entities >= _FEWEST_IN_BIN]
    weight = sum(row.active for row in lucky)
    if weight < _FEWEST_ENTITIES or chance < _SCHEDULED:
        return None
    dispersion = sum(row.active * min(row.unexplained / (chance * row.luck), 2) for row in lucky) / weight
    # Some events are steadier than chance whatever is known, so the value must also make the difference.
    is_exact = dispersion < _EXACT and _dispersion(bins) >= _SCHEDULED
    limit = min(_UNDERDISPERSED, 1 - _SIGMAS * (2 / weight) ** 0.5, _dispersion(lucky) / chance / 2)
    if not (is_exact or dispersion < limit):
        return None
    return (
        f"it follows the all-time {total.words(history)}, later rows included, and "
        f"knows {1 - dispersion:.0%} of its chance variation"
    )


class _Bin(NamedTuple):
    """Entities with a like value, and their totals."""

    entities: int
    active: int
    mean: float
    variance: float
    covariance: float
    own_variance: float
    luck: float
    halves: float
    expected: float

    @property
    def unexplained(self) -> float:
        """The variance about a line through the bin."""
        along = self.covariance**2 / self.own_variance if self.own_variance > 0 else 0
        return max(self.variance - along, 0) * self.entities / max(self.entities - 2, 1)


def _dispersion(bins: Sequence[_Bin]) -> float:
    """The variance of the totals in all of the bins together, over that of chance."""
    mean = sum(row.entities * row.mean for row in bins) / sum(row.entities for row in bins)
    variance = sum(row.entities * (row.variance + (row.mean - mean) ** 2) for row in bins)
    return variance / sum(row.entities * row.luck for row in bins)


def _bins(history: History, column: Column, total: Total) -> Iterator[_Bin]:
    events, keys = (
        history.rows([total.amount] if total.amount else []),
        list(map(sql.column, history.key_names)),
    )
    ends = (sql.window(end(this=TIME), keys) for end in (exp.Min, exp.Max))
    side = sql.when([sql.less(sql.plus(TIME, TIME), sql.plus(*ends))], _ONE, sql.literal(-1))
    events = sql.select([exp.Star(), sql.alias(side, "side")], sql.subquery(events, "events"))
    aggregate, luck = total.of(sql.column("amount_0"))
    measures = {
        "total": aggregate,
        "luck": luck,
        "n": _ROWS,
        "lopsided": sql.cast(exp.Sum(this=sql.column("side")), "double"),
    }
    entities, rows = history.by_entity(events, measures, {"own": sql.coalesce(values.number(column), _ZERO)})
    own, count, lopsided = map(sql.column, ("own", "n", "lopsided"))
    # Bins hold equal numbers of entities that have events, of which there may be few.
    before = exp.Window(this=exp.Count(this=count), order=exp.Order(expressions=[sql.ascending(own)]))
    share = sql.divided(sql.cast(before, "double"), sql.nonzero(sql.window(exp.Count(this=count), [])))
    number = sql.alias(exp.Ceil(this=sql.times(share, sql.literal(_BINS))), "bin")
    known = [sql.not_null(sql.column("luck"))] if total.function == "mean" else []
    binned = sql.select([exp.Star(), number], sql.subquery(rows, "histories"), where=known)
    value, several = total.or_empty(sql.column("total")), [sql.at_least(count, sql.literal(4))]
    asked = [
        _ROWS,
        exp.Count(this=count),
        exp.Avg(this=value),
        exp.VariancePop(this=value),
        exp.CovarPop(this=value, expression=own),
        exp.VariancePop(this=own),
        exp.Avg(this=sql.coalesce(sql.column("luck"), _ZERO)),
        exp.Sum(this=sql.when(several, sql.times(lopsided, lopsided))),
        sql.cast(exp.Sum(this=sql.when(several, sql.minus(count, sql.literal(2)))), "double"),
    ]
    query = sql.select(sql.numbered(asked), sql.subquery(binned, "binned"), group=[sql.column("bin")])
    for row in history.draft.probes.rows_of(sql.with_step("entities", entities, query)):
        yield _Bin(*(value or 0 for value in row))
