"""Queries for the sizes and constants of one table. Constants come from rows that training could see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil

from sqlglot import exp

from sqlfeat.compiler import relations, sql, values
from sqlfeat.compiler.computed import applied, beginning, computed, nested
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.joins import join_instances
from sqlfeat.compiler.visibility import Interval, Stamp, visibility
from sqlfeat.features.feature import Body
from sqlfeat.schema.model import Column, Expression, Role, Table, Type
from sqlfeat.schema.spans import DAY

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
FREQUENT_VALUES = 120
SAMPLE_ROWS = 50_000
_SAMPLE_VALUES = 3_000_000  # so that a table of hundreds of columns gives fewer rows
_ROWS = exp.Count(this=exp.Star())
_SAMPLE = "sqlfeat_sample"
_JSON_BEGINNINGS = (
    '^ *[{][^a-zA-Z0-9]*["}]',
    r'^ *\[[^a-zA-Z]*(["0-9{]|\]|true|false|null)',
)  # of an object, and an array


@dataclass(frozen=True)
class TableQueries:
    context: Context
    table: Table
    cutoff: exp.Expr | None
    # Whether to read the rows that come with the query, in place of the table.
    is_given: bool = False

    def extent(self, numbers: Sequence[Column]) -> exp.Select:
        """The rows in all, their last time, then each number's greatest size."""
        sizes = [
            sql.literal(None) if _is_small(column) else exp.Max(this=exp.Abs(this=self._number(column)))
            for column in numbers
        ]
        table = relations.read(self.context, self.table, self._interval.alias)
        last = sql.literal(0) if self._time is None else exp.Max(this=self._time)
        return sql.select(sql.numbered([_ROWS, last, *sizes]), table)

    def quantiles(self, numbers: Sequence[Column]) -> exp.Select:
        """The sample's size, its first and last time, how many times are off the grain, then quantiles."""
        times: list[exp.Expr] = [sql.literal(0)] * 3
        if (time := self._time) is not None:
            grain = DAY if self.context.schema.is_temporal else 1
            whole = sql.times(exp.Floor(this=sql.divided(time, sql.literal(grain))), sql.literal(grain))
            off_grain = exp.Count(this=sql.when([sql.less(whole, time)], sql.literal(1)))
            times = [exp.Min(this=time), exp.Max(this=time), off_grain]
        points = [
            quantile(self._known(column, self._number(column)), share)
            for column in numbers
            for share in QUANTILES
        ]
        return self._visible(sql.numbered([_ROWS, *times, *points]), sampled=True)

    def frequencies(self, columns: Sequence[Column]) -> exp.Select:
        """For each frequent value: its column's place, the value, its rows, and sums over all values."""
        alias = self._interval.alias
        sample = self._visible(
            sql.numbered([self._known(c, values.exact(c, alias)) for c in columns]), sampled=True
        )
        rows, value = sql.column("n"), sql.column("value")
        branches = []
        for place in range(len(columns)):
            item = sql.column(f"c{place}")
            counted = sql.select(
                [sql.alias(sql.cast(item, "text"), "value"), sql.alias(sql.cast(_ROWS, "double"), "n")],
                sql.table(_SAMPLE),
                where=[sql.not_null(item)],
                group=[item],
            )
            once = exp.Count(this=sql.when([sql.equal(rows, sql.literal(1))], sql.literal(1)))
            totals = [_ROWS, once, exp.Sum(this=rows), exp.Sum(this=sql.times(rows, rows))]
            in_bytes = values.in_byte_order(Column("value", Type.TEXT))
            top = sql.select(
                sql.numbered([sql.literal(place), value, rows, *(sql.window(value, []) for value in totals)]),
                sql.subquery(counted, "counted"),
                order=[sql.descending(rows), sql.ascending(in_bytes)],
                limit=FREQUENT_VALUES,
            )
            branches.append(sql.select([exp.Star()], sql.subquery(top, "frequent")))
        return sql.with_step(_SAMPLE, sample, sql.union_all(branches))

    def times(self, most: int) -> exp.Select:
        """The distinct times, as numbers, up to a limit."""
        assert self._time is not None
        query = self._visible(sql.numbered([self._time]), where=[sql.not_null(self._time)])
        return query.distinct(copy=False).limit(most, copy=False)

    def key_size(self, columns: Sequence[str]) -> exp.Select:
        """Sums over the values of some columns: of 1, rows, rows squared, times, and rows by lifespan."""
        key = [values.typed(self.table[name], self._interval.alias) for name in columns]
        time = self._time or sql.literal(0)
        group = (
            [*key, values.typed(self.table[self.table.time], self._interval.alias)]
            if self._time and self.table.time
            else key
        )
        keys: list[exp.Expr] = [sql.column(f"c{place}") for place in range(len(key))]
        instants = self._visible(
            [*sql.numbered(key), sql.alias(time, "t"), sql.alias(_ROWS, "n")],
            where=[sql.not_null(value) for value in key],
            group=group,
        )
        rows, at = sql.column("n"), sql.column("t")
        each_key = {
            "n": sql.cast(exp.Sum(this=rows), "double"),
            "times": _ROWS,
            "life": sql.coalesce(sql.minus(exp.Max(this=at), exp.Min(this=at)), sql.literal(0)),
        }
        per_key = sql.select(
            [sql.alias(value, name) for name, value in each_key.items()],
            sql.subquery(instants, "instants"),
            group=keys,
        )
        summed = [rows, sql.times(rows, rows), sql.column("times"), sql.times(rows, sql.column("life"))]
        totals = [_ROWS, *(sql.cast(exp.Sum(this=value), "double") for value in summed)]
        return sql.select(sql.numbered(totals), sql.subquery(per_key, "each_key"))

    def rows_asked_for(self, column: str, label_column: Column) -> exp.Select:
        """The rows that match the given label rows. Keys are compared as text, in which some travel."""
        key = sql.cast(values.typed(self.table[column], self._interval.alias), "text")
        stored = values.typed(self.table[column], self._interval.alias)
        sizes = self._visible(sql.numbered([key, _ROWS]), where=[sql.not_null(stored)], group=[stored])
        same = sql.equal(
            sql.column("c0", "sizes"), sql.cast(sql.column(label_column.stored.name, "asked"), "text")
        )
        total = sql.cast(exp.Sum(this=sql.column("c1", "sizes")), "double")
        return sql.select(
            sql.numbered([total]),
            sql.subquery(sizes, "sizes"),
            [sql.join(sql.table(sql.ROWS, "asked"), [same])],
        )

    def text_shape(self, column: Column) -> exp.Select:
        """The sample's texts, the distinct ones, their mean spaces, and those that look like JSON."""
        text = self._known(column, values.typed(column, self._interval.alias))
        start = beginning(text)
        spaces = sql.minus(exp.Length(this=start), exp.Length(this=sql.translate(start, " ")))
        counts = exp.Count(this=text), exp.Count(this=exp.Distinct(expressions=[start]))
        figures = [*counts, exp.Avg(this=sql.cast(spaces, "double")), *_json_kinds(text)]
        return self._visible(sql.numbered(figures), sampled=True)

    def json_keys(self, column: Column, path: Sequence[str]) -> exp.Select:
        """The commonest keys of the objects at the end of a path, each with its rows."""
        keys = sql.native("json_keys", self._known(column, nested(column, self._interval.alias, path)))
        return _commonest(self._visible([sql.alias(keys, "value")], sampled=True), _ROWS, [], FREQUENT_VALUES)

    def json_shape(self, column: Column, path: Sequence[str]) -> exp.Select:
        """Counts of the values at a path: all of them, the distinct ones, numbers, objects and arrays."""
        text = column.through("json", Type.TEXT, *path)
        read = [self._known(column, computed(text, self._interval.alias))]
        value = sql.column("c0")
        number = applied(Expression("number", text), value, Type.TEXT)
        figures = [exp.Count(this=each) for each in (value, exp.Distinct(expressions=[value]), number)]
        sample = sql.subquery(self._visible(sql.numbered(read), sampled=True), "sample")
        return sql.select(sql.numbered([*figures, *_json_kinds(value), _ROWS]), sample)

    def frequent_pieces(
        self, holder: str, text: str, pieces: Callable[[Column, str], exp.Expr], test: exp.Expr, most: int
    ) -> exp.Select:
        """The commonest pieces of a text that pass a test on `value`, with the number of their holders.

        Each row also has three sums over all such pieces: of 1, of their holders, and of those squared.
        """
        alias, column = self._interval.alias, self.table[text]
        key = values.typed(self.table[holder], alias)
        read = [sql.alias(key, "holder"), sql.alias(pieces(column, alias), "value")]
        known = [sql.not_null(self._known(column, key))]
        holders = exp.Count(this=exp.Distinct(expressions=[sql.column("holder")]))
        return _commonest(self._visible(read, known, sampled=True), holders, [test], most)

    @property
    def step(self) -> int:
        """One row in this many is in the sample."""
        rows = min(SAMPLE_ROWS, _SAMPLE_VALUES / len(self.table.columns))
        return 1 if self.is_given else max(ceil(self.table.rows / rows), 1)

    @cached_property
    def _body(self) -> Body:
        return Body((self.table.name,), ())

    @cached_property
    def _interval(self) -> Interval:
        return visibility(self.context.schema, self._body, ())[0]

    @cached_property
    def _time(self) -> exp.Expr | None:
        if not (self.table.time and self.context.schema.cutoff):
            return None
        return values.elapsed(self.table[self.table.time], self._interval.alias)

    def _number(self, column: Column) -> exp.Expr:
        return values.number(column, self._interval.alias)

    def _known(self, column: Column, value: exp.Expr) -> exp.Expr:
        if not (column.known_at and self.cutoff):
            return value
        stamp = Stamp(self._interval.alias, self.table[column.known_at], column.delay)
        return sql.when(stamp.before(self.context, self.cutoff), value)

    def _visible(
        self,
        projections: list[exp.Expr],
        where: Sequence[exp.Expr] = (),
        group: Sequence[exp.Expr] = (),
        sampled: bool = False,
    ) -> exp.Select:
        context, interval = self.context, self._interval
        if self.is_given:
            return sql.select(projections, sql.table(sql.ROWS, interval.alias), where=where, group=group)
        joined = join_instances(self._body, [interval], [0], partial(relations.read, context), {})
        # A row that has expired was still there to be seen earlier.
        tests = [*where, *(replace(interval, end=None).holds(context, self.cutoff) if self.cutoff else ())]
        if sampled and self.step > 1:
            columns = [values.typed(self.table[name], interval.alias) for name in self._identity()]
            tests.append(values.one_in(self.step, columns))
        return sql.select(projections, joined.source, joined.joins, where=tests, group=group)

    def _identity(self) -> Sequence[str]:
        """Columns that mostly tell rows apart."""
        used = [
            column
            for column in self.table.columns
            if column.role is not Role.UNUSED and column.type is not Type.OTHER
            if not (column.known_at or column.source)
        ]
        ranked = sorted(
            used, key=lambda column: (column.role is not Role.TIME, column.role is not Role.IDENTIFIER)
        )
        return self.table.key or [column.name for column in ranked[:5]]


def quantile(value: exp.Expr, share: float) -> exp.Expr:
    return sql.native("quantile", value, sql.literal(share))


def _is_small(column: Column) -> bool:
    """Known to be, without reading all of its texts."""
    return column.expression is not None and column.expression.function == "length"


def _json_kinds(text: exp.Expr) -> list[exp.Expr]:
    return [
        exp.Count(this=sql.when([sql.matches(text, begins)], sql.literal(1))) for begins in _JSON_BEGINNINGS
    ]


def _commonest(rows: exp.Select, count: exp.Expr, where: Sequence[exp.Expr], most: int) -> exp.Select:
    value, n = sql.column("value"), sql.column("n")
    counted = sql.select(
        [value, sql.alias(sql.cast(count, "double"), "n")],
        sql.subquery(rows, "sample"),
        where=where,
        group=[value],
    )
    totals = [sql.window(total, []) for total in (_ROWS, exp.Sum(this=n), exp.Sum(this=sql.times(n, n)))]
    order = [sql.descending(n), sql.ascending(values.in_byte_order(Column("value", Type.TEXT)))]
    return sql.select(
        sql.numbered([value, n, *totals]), sql.subquery(counted, "counted"), order=order, limit=most
    )
