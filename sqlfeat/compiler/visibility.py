"""No future: when each row of a join may be seen. Every query takes that rule from `visibility`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.computed import computed, stored_bound
from sqlfeat.compiler.context import LABEL_ALIAS, Context
from sqlfeat.features.feature import LABEL, Aggregate, Body, Ref
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Column, Link, Schema, Table, Type, per_schema
from sqlfeat.schema.spans import DAY, is_calendar

_REST_OF_DAY = exp.Interval(this=sql.literal("86399.999999"), unit=exp.Var(this="SECOND"))


@dataclass(frozen=True)
class Stamp:
    """A time in a row. A date stands for the last instant of its day."""

    alias: str
    column: Column
    delay: float = 0

    @property
    def value(self) -> exp.Expr:
        return computed(self.column, self.alias)

    def instant(self, context: Context) -> exp.Expr:
        time = context.shifted(values.instant(self.column, self.alias), self._wait)
        return sql.plus(time, _REST_OF_DAY) if self.column.type is Type.DATE else time

    def before(self, context: Context, moment: exp.Expr) -> list[exp.Expr]:
        if is_calendar(self.delay):  # a month back from March 28 is not where January 31 leads
            return [sql.less(self.instant(context), moment)]
        moment = context.shifted(moment, -self._wait)
        return [*stored_bound(self.column, self.alias, moment, True), sql.less(*self._compared(moment))]

    def not_before(self, context: Context, moment: exp.Expr) -> list[exp.Expr]:
        assert not self.delay
        return [*stored_bound(self.column, self.alias, moment, False), sql.at_least(*self._compared(moment))]

    @property
    def _wait(self) -> float:
        is_whole = self.column.type is not Type.DATE or is_calendar(self.delay)
        return self.delay if is_whole else self.delay // DAY * DAY

    def _compared(self, moment: exp.Expr) -> tuple[exp.Expr, exp.Expr]:
        """The moment is brought to the column's type, so that indexes and partitions stay of use."""
        if self.column.type is Type.DATE:
            return self.value, sql.cast(moment, "date")
        if self.column.type is Type.TIMESTAMPTZ:
            return self.value, sql.native("zoned", moment)
        return values.instant(self.column, self.alias), moment


@dataclass(frozen=True)
class Interval:
    """A row is visible once all of `starts` have passed, until `end` has, and while its parents are."""

    table: Table
    alias: str
    starts: tuple[Stamp, ...]
    end: Stamp | None
    parents: tuple[tuple[Link, Interval], ...]

    @property
    def is_timed(self) -> bool:
        return bool(self.starts or self.end or self.parents)

    @property
    def clock(self) -> Stamp:
        assert self.table.time
        return Stamp(self.alias, self.table[self.table.time])

    def with_ancestors(self) -> Iterator[Interval]:
        yield self
        for _, parent in self.parents:
            yield from parent.with_ancestors()

    def holds(self, context: Context, cutoff: exp.Expr | None, given: Collection[str] = ()) -> list[exp.Expr]:
        """The tests that the row is visible at a cutoff. With none: that it ever becomes known.

        The label row is visible to itself. It is recognised as a parent if its key is among the `given`.
        """
        tests = [
            test
            for start in self.starts
            for test in (start.before(context, cutoff) if cutoff else [sql.not_null(start.value)])
        ]
        if self.end and cutoff:
            lasts = sql.all_of(self.end.not_before(context, cutoff))
            tests.append(sql.any_of([sql.is_null(self.end.value), lasts]))
        for link, parent in self.parents:
            unlinked = [sql.is_null(computed(self.table[name], self.alias)) for name in link.child_columns]
            key = computed(parent.table[link.parent_columns[0]], parent.alias)
            found = [] if parent.starts else [sql.not_null(key)]
            ways = [*unlinked, sql.all_of(found + parent.holds(context, cutoff, given))]
            if link.parent == context.schema.label.table and {*link.parent_columns} <= {*given}:
                ways.append(self._belongs_to_label_row(context, link))
            tests.append(sql.any_of(ways))
        return tests

    def _belongs_to_label_row(self, context: Context, link: Link) -> exp.Expr:
        return sql.all_of(
            sql.equal(values.typed(self.table[own], self.alias), context.label_value(key))
            for own, key in zip(link.child_columns, link.parent_columns, strict=True)
        )


def intervals_of(schema: Schema, aggregate: Aggregate) -> tuple[Interval, ...]:
    return _shared_intervals(schema, (aggregate.body.joins, late_refs(schema, aggregate)))


@per_schema
def late_refs(schema: Schema, aggregate: Aggregate) -> frozenset[Ref]:
    """The columns that it uses, and that are known only after their rows."""
    own = (ref for ref in aggregate.refs if ref.instance != LABEL)
    return frozenset(ref for ref in own if aggregate.body.column(schema, ref).known_at)


@per_schema
def _shared_intervals(schema: Schema, reading: tuple[Body, frozenset[Ref]]) -> tuple[Interval, ...]:
    return visibility(schema, *reading)


def table_interval(schema: Schema, table: str, *columns: str) -> Interval:
    """That of a table by itself, of which these columns are used."""
    return visibility(schema, Body((table,), ()), [Ref(0, name) for name in columns])[0]


def visibility(
    schema: Schema, body: Body, used: Iterable[Ref], named: Sequence[str] = ()
) -> tuple[Interval, ...]:
    """The interval of each instance of a body, given the columns that a feature uses.

    Where the instances are `named` already, their aliases come first, and then any others to avoid.
    """
    aliases = Names([LABEL_ALIAS, *named])
    own_aliases = named[: len(body.tables)] or [
        aliases.claim(schema[table].relation, keep=True) for table in body.tables
    ]
    used = list(used)

    def interval(table: Table, alias: str, instance: int | None, path: tuple[str, ...]) -> Interval:
        if schema.cutoff is None:
            return Interval(table, alias, (), None, ())
        late = sorted({ref.column for ref in used if ref.instance == instance and table[ref.column].known_at})
        stamps = filter(None, (table.time, table.loaded_at))
        starts = [Stamp(alias, table[name], table.traits.reveal_delay) for name in stamps]
        starts += [Stamp(alias, table[table[name].known_at or name], table[name].delay) for name in late]
        parents = []
        for link in schema.links_that_date(table.name):
            if link.parent not in path and (instance is None or not _is_joined(schema, body, instance, link)):
                parent = schema[link.parent]
                above = interval(
                    parent, aliases.claim(parent.relation, keep=True), None, (*path, parent.name)
                )
                parents += [(link, above)] if above.is_timed else []
        end = Stamp(alias, table[table.valid_until]) if table.valid_until else None
        return Interval(table, alias, tuple(dict.fromkeys(starts)), end, tuple(parents))

    return tuple(
        interval(schema[table], alias, instance, (table,))
        for instance, (table, alias) in enumerate(zip(body.tables, own_aliases, strict=True))
    )


def as_known(context: Context, table: Table, column: Column, alias: str) -> exp.Expr:
    """A visible row's stored value, or what it held at the cutoff if it has been filled in since."""
    value = sql.column(column.stored.name, alias)
    when = column.name if column.name == table.valid_until else column.known_at
    if when is None or context.schema.cutoff is None:
        return value
    known = Stamp(alias, table[when], column.delay).before(context, context.cutoff)
    return sql.when(known, value, _never(column))


def _never(column: Column) -> exp.Expr | None:
    """What the database stores in place of NULL for a time that has not come, where that is known."""
    read, stored = column.expression, column.stored.type
    while read and read.function != "unless":
        read = read.input.expression
    if read is None or (stored.is_number and column.type.is_temporal):
        return None
    never = sql.literal(read.arguments[0])
    if stored is Type.TIMESTAMPTZ:
        return sql.native("zoned", sql.cast(never, sql.NAIVE))
    return sql.cast(never, "date" if stored is Type.DATE else sql.NAIVE) if stored.is_temporal else never


def _is_joined(schema: Schema, body: Body, instance: int, link: Link) -> bool:
    """Whether the parent is in the body already, to be judged by itself, or is the label row."""
    return any(
        body.table(schema, other).name == link.parent
        and all(
            Ref(other, parent) in body.equal_to(Ref(instance, child))
            for child, parent in zip(link.child_columns, link.parent_columns, strict=True)
        )
        for other in (LABEL, *range(len(body.tables)))
    )


def known_at(context: Context, intervals: Iterable[Interval]) -> exp.Expr:
    """The instant at which the last part of a joined row became known."""
    intervals = list(intervals)
    stamps = [start for own in intervals for interval in own.with_ancestors() for start in interval.starts]
    instants = [stamp.instant(context) for stamp in stamps]
    if not any(own.starts for own in intervals):
        instants.append(context.long_ago)
    return sql.greatest(*instants)


def expires_at(context: Context, intervals: Iterable[Interval]) -> exp.Expr | None:
    """The instant at which the first part of a joined row expires, if any part can."""
    ends = [
        interval.end.instant(context)
        for own in intervals
        for interval in own.with_ancestors()
        if interval.end
    ]
    return sql.least(*ends) if ends else None
