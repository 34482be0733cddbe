"""The queries that sum up a table's rows, period by period. Only the sums reach Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.joins import Joined, join_instances
from sqlfeat.compiler.relations import read
from sqlfeat.compiler.visibility import Interval, known_at, visibility
from sqlfeat.execution.binding import Binding
from sqlfeat.features.model import Body
from sqlfeat.monitoring.bands import Measure, Tally
from sqlfeat.monitoring.profile import Parent
from sqlfeat.plan.reach import columns_read
from sqlfeat.schema.model import Constant, Schema, Table, Type

_PERIOD = sql.column("period")


@dataclass
class Tallies:
    """Periods count back from a moment: 0 is the latest."""

    by_measure: defaultdict[Measure, dict[int, Tally]] = field(default_factory=lambda: defaultdict(dict))
    ages: dict[int, tuple[float, float]] = field(
        default_factory=dict
    )  # of a period's last row, and its first

    def series(self, measure: Measure, periods: Iterable[int]) -> list[Tally]:
        empty = Tally(0, measure.kind == "rows")
        return [self.by_measure[measure].get(period, empty) for period in periods]


@dataclass(frozen=True)
class Survey:
    """Some rows of one table."""

    binding: Binding
    table: Table
    alias: str
    rows: Joined
    columns: Sequence[str]  # that features read
    age: exp.Expr | None  # how long before the moment a row became known
    period: exp.Expr
    timeout: float | None

    @classmethod
    def of_source(
        cls,
        binding: Binding,
        name: str,
        moment: float | None,
        period: float | None,
        count: int,
        timeout: float | None,
    ) -> Survey:
        """The rows that became known in so many periods before the moment. With no period, all of them."""
        context, schema = binding.job.context, binding.job.plan.schema
        columns = sorted(columns_read(schema, binding.job.plan.features.values())[name])
        interval = interval_of(schema, name)
        survey = partial(cls, binding, schema[name], interval.alias)
        if period is None or moment is None:
            whole = Joined(read(context, schema[name], interval.alias))
            return survey(whole, columns, None, sql.literal(0), timeout)
        rows = join_instances(Body((name,), ()), [interval], [0], partial(read, context), {})
        end, known = sql.moment(as_time(schema, moment)), known_at(context, [interval])
        start = sql.moment(as_time(schema, moment - period * count))
        rows.where += interval.holds(context, end)
        if len(interval.starts) == 1 and not interval.parents:  # an index can find these
            rows.where += interval.starts[0].not_before(context, start)
        else:
            rows.where.append(sql.at_least(known, start))
        elapsed = sql.native("seconds", known) if schema.is_temporal else sql.cast(known, "double")
        age = sql.minus(sql.double(moment), elapsed)
        number = sql.minus(exp.Ceil(this=sql.divided(age, sql.double(period))), sql.literal(1))
        return survey(rows, columns, age, sql.greatest(number, sql.literal(0)), timeout)

    @classmethod
    def of_label_rows(
        cls, binding: Binding, moment: float | None, period: float | None, count: int, timeout: float | None
    ) -> Survey:
        """By their cutoffs, up to the moment itself. All before so many periods make up one more."""
        table, number, rows = binding.rows.table, sql.literal(0), Joined(binding.rows.aliased)
        if period is not None and moment is not None and table.time in table.by_name and table.time:
            age = sql.minus(sql.double(moment), values.elapsed(table[table.time], LABEL_ALIAS))
            periods = exp.Floor(this=sql.divided(age, sql.double(period)))
            number = sql.least(sql.greatest(periods, sql.literal(0)), sql.literal(count))
            rows.where.append(sql.at_least(sql.coalesce(age, sql.literal(0)), sql.literal(0)))
        return cls(binding, table, LABEL_ALIAS, rows, binding.job.needed_columns, None, number, timeout)

    def frequent_values(self, name: str, most: int, least_rows: int) -> list[Constant]:
        value, rows = sql.column("value"), exp.Count(this=exp.Star())
        query = sql.select(
            [value],
            self._selecting({"value": values.typed(self.table[name], self.alias)}),
            where=[sql.not_null(value)],
            group=[value],
            having=sql.at_least(rows, sql.literal(least_rows)),
            order=[sql.descending(rows), sql.ascending(value)],
            limit=most,
        )
        return sorted(found for (found,) in self._ask(query))

    def tally(self, measures: Sequence[Measure], parents: Sequence[Parent]) -> Tallies:
        found = Tallies()
        self._tally_totals([m for m in measures if m.kind not in ("value", "other")], parents, found)
        for name in dict.fromkeys(measure.column for measure in measures if measure.kind == "value"):
            self._tally_values([m for m in measures if (m.kind, m.column) == ("value", name)], found)
        return found

    def _tally_totals(self, measures: Sequence[Measure], parents: Sequence[Parent], found: Tallies) -> None:
        """Each measure is the mean of a term, which is NULL in the rows that it leaves out."""
        joins, terms = list[exp.Join](), dict[str, exp.Expr]()
        totals: list[exp.Expr] = [exp.Count(this=exp.Star())]
        for number, measure in enumerate(measures):
            name = f"term_{number}"
            terms[name], term = self._term(measure, parents, joins), sql.column(name)
            if measure.kind == "copies":
                totals += [totals[0], exp.Count(this=exp.Distinct(expressions=[term]))]
            else:
                totals += [exp.Sum(this=term), exp.Count(this=term)]
            totals += [exp.Sum(this=sql.times(term, term))] if measure.kind == "level" else []
        terms["age"], age = self.age or sql.literal(0), sql.column("age")
        doubles = [sql.cast(total, "double") for total in (exp.Min(this=age), exp.Max(this=age), *totals)]
        query = sql.select([_PERIOD, *sql.numbered(doubles)], self._selecting(terms, joins), group=[_PERIOD])
        for period, last, first, rows, *sums in self._ask(query):
            found.ages[period], remaining = (last, first), iter(sums)
            for measure in measures:
                tally = Tally(*(next(remaining) or 0 for _ in range(2 + (measure.kind == "level"))))
                found.by_measure[measure][period] = Tally(rows, 1) if measure.kind == "rows" else tally

    def _term(self, measure: Measure, parents: Sequence[Parent], joins: list[exp.Join]) -> exp.Expr:
        if measure.kind == "rows":
            return sql.literal(1)
        if measure.kind == "copies":
            return sql.native("hash", *(values.typed(self.table[name], self.alias) for name in self._content))
        if measure.kind == "orphan":
            parent = next(
                p for p in parents if (p.columns[0], p.table.name) == (measure.column, measure.detail)
            )
            return self._orphan(parent, joins)
        column = self.table[measure.column]
        if measure.kind == "missing":
            value = values.item(column, self.alias)
            blank = [sql.equal(value, sql.literal(""))] if column.type is Type.TEXT else []
            return _share([], sql.any_of([sql.is_null(value), *blank]))
        number, zero = values.number(column, self.alias), sql.literal(0)
        if measure.kind == "level":
            return exp.Ln(this=sql.nonzero(exp.Abs(this=number)))
        return _share(
            [sql.not_null(number)], (sql.equal if measure.kind == "zero" else sql.less)(number, zero)
        )

    @property
    def _content(self) -> list[str]:
        """A row that is loaded twice may get a new serial number and a new time of loading."""
        table = self.table
        if self.age is None and table.key:
            return list(table.key)
        renewed = {table.loaded_at, *(table.key if len(table.key) == 1 else ())}
        return [name for name in self.columns if name not in renewed] or list(self.columns)

    def _orphan(self, parent: Parent, joins: list[exp.Join]) -> exp.Expr:
        alias = f"sqlfeat_parent_{len(joins)}"
        own = [values.typed(self.table[name], self.alias) for name in parent.columns]
        keys = sql.numbered(values.typed(column, "parent") for column in parent.table.columns)
        listed = sql.select(keys, read(self.binding.job.context, parent.table, "parent"), distinct=True)
        theirs = [sql.column(key.alias_or_name, alias) for key in keys]
        joins.append(sql.join(sql.subquery(listed, alias), map(sql.equal, theirs, own), "LEFT"))
        return _share(list(map(sql.not_null, own)), sql.is_null(theirs[0]))

    def _tally_values(self, measures: Sequence[Measure], found: Tallies) -> None:
        column, code = self.table[measures[0].column], sql.column("code")
        coded = sql.coalesce(values.code(column, self.alias, [m.detail for m in measures]), sql.literal(0))
        rows = self._selecting({"code": sql.when([sql.not_null(values.typed(column, self.alias))], coded)})
        counted = [_PERIOD, code, sql.alias(exp.Count(this=exp.Star()), "n")]
        counts = defaultdict[int, dict[int, int]](dict)
        for period, number, n in self._ask(
            sql.select(counted, rows, where=[sql.not_null(code)], group=[_PERIOD, code])
        ):
            counts[period][number] = n
        for period, by_code in counts.items():
            for number, measure in enumerate([Measure("other", column.name), *measures]):
                found.by_measure[measure][period] = Tally(by_code.get(number, 0), sum(by_code.values()))

    def _selecting(self, terms: dict[str, exp.Expr], joins: Sequence[exp.Join] = ()) -> exp.Expr:
        columns = map(sql.alias, [sql.cast(self.period, "int"), *terms.values()], ["period", *terms])
        query = sql.select(columns, self.rows.source, [*self.rows.joins, *joins], where=self.rows.where)
        return sql.subquery(query, "surveyed")

    def _ask(self, query: exp.Select) -> Iterator[tuple[Any, ...]]:
        binding = self.binding
        ask = binding.ask if self.alias == LABEL_ALIAS else binding.db.fetch
        return (tuple(row.values()) for row in ask(query, timeout=self.timeout).to_pylist())


def interval_of(schema: Schema, table: str) -> Interval:
    """A row counts from when it is known, even if it expires."""
    return replace(visibility(schema, Body((table,), ()), [])[0], end=None)


def as_time(schema: Schema, moment: float) -> datetime | float:
    """From seconds since 1970, or from the time column's own units."""
    if not schema.is_temporal:
        return moment
    epoch = datetime(1970, 1, 1)
    least, most = ((edge - epoch).total_seconds() for edge in (datetime(1, 1, 2), datetime(9999, 12, 30)))
    return epoch + timedelta(seconds=min(max(moment, least), most))


def _share(counts: Sequence[exp.Expr], test: exp.Expr) -> exp.Expr:
    return sql.when(counts, sql.when([test], sql.literal(1), sql.literal(0)))
