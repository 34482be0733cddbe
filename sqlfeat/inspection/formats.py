"""Times as databases hold them: counts since 1970, yyyymmdd, ISO text, and dates kept as midnights."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.computed import computed
from sqlfeat.errors import InputError
from sqlfeat.inspection.draft import Draft, can_join, column_of
from sqlfeat.schema.model import Column, Link, Table, Type
from sqlfeat.schema.spans import DAY
from sqlfeat.schema.task import TimeFormat
from sqlfeat.schema.words import is_id_like, mentions, vocabulary

_EPOCHS: Mapping[TimeFormat, int] = {
    "epoch seconds": 1,
    "epoch milliseconds": 10**3,
    "epoch microseconds": 10**6,
    "epoch nanoseconds": 10**9,
}
_TIME_WORDS = vocabulary("at on date datetime day dt epoch time timestamp ts unix when")
_YEAR = 365.25 * DAY
_NEARLY_ALL = 0.98
_FEWEST_VALUES = 10  # from which a column's values can speak for themselves


class Era(NamedTuple):
    """Seconds since 1970 between which a time is plausible."""

    first: float
    last: float

    def around(self) -> "Era":
        return Era(self.first - 20 * _YEAR, self.last + 5 * _YEAR)


_ANY_ERA = Era(10 * _YEAR, 130 * _YEAR)


def decoded(column: Column, form: TimeFormat) -> Column | None:
    """The column read in a format, if its type allows that."""
    if form in _EPOCHS and column.type.is_number:
        return column.through("epoch", Type.TIMESTAMP, _EPOCHS[form])
    if form == "yyyymmdd" and column.type.is_number:
        return column.through("yyyymmdd", Type.DATE)
    if form == "yyyymmdd" and column.type is Type.TEXT:
        return column.through("number", Type.FLOAT).through("yyyymmdd", Type.DATE)
    if form == "iso" and column.type is Type.TEXT:
        return column.through("iso_timestamp", Type.TIMESTAMP)
    if form == "date" and column.type in (Type.TIMESTAMP, Type.TIMESTAMPTZ, Type.TEXT):
        return column.through("iso_date", Type.DATE) if column.type is Type.TEXT else as_date(column)
    return column if form == "as stored" else None


def as_date(column: Column) -> Column:
    if (expression := column.expression) and expression.function == "iso_timestamp":
        return replace(column, type=Type.DATE, expression=replace(expression, function="iso_date"))
    return as_naive(column).through("date", Type.DATE)


def as_naive(column: Column) -> Column:
    return column.through("naive", Type.TIMESTAMP) if column.type is Type.TIMESTAMPTZ else column


def apply_formats(draft: Draft, name: str, formats: Mapping[str, TimeFormat], option: str) -> None:
    for column_name, form in formats.items():
        column = column_of(draft.tables[name], column_name, option)
        if (name, column_name) in draft.formats:
            continue
        if not (read := decoded(column, form)):
            raise InputError(f"{option}: {column_name} is of type {column.type}, which cannot hold {form}.")
        _adopt(draft, name, read, form, "given in the task")


def infer_formats(
    draft: Draft,
    table: Table,
    era: Era | None,
    stated: Collection[str | None] = (),
    only_epochs: bool = False,
) -> None:
    """`era` is that of the cutoffs. `stated` names the columns that the task gives as times."""
    columns = [
        column
        for column in draft.usable(table)
        if (column.type.is_number or column.type is Type.TEXT)
        and (table.name, column.name) not in draft.formats
    ]
    for column, filled in _long_enough(draft, table, columns):
        is_named = column.name in stated or mentions(column.name, _TIME_WORDS)
        plausible = era.around() if era and not is_named else _ANY_ERA
        for form, read, (fitting, distinct, first, last) in _readings(draft, table, column, plausible):
            is_alone = era is not None or form in ("iso", "yyyymmdd")
            is_telling = is_alone and distinct >= _FEWEST_VALUES and last - first >= DAY
            is_telling &= form not in _EPOCHS or not (is_id_like(column.name) or column.name in table.key)
            needed = 0.5 if column.name in stated else _NEARLY_ALL
            if (
                fitting >= needed * filled
                and (is_named or is_telling)
                and (form in _EPOCHS or not only_epochs)
            ):
                _adopt(draft, table.name, read, form, f"{fitting / filled:.0%} of sampled values read so")
                break


def era_of(draft: Draft, table: Table, time: Column) -> Era | None:
    number = values.elapsed(time)
    first, last = draft.probes.ask([exp.Min(this=number), exp.Max(this=number)], draft.probes.source(table))
    return None if first is None else Era(first, last)


def read_midnights_as_dates(draft: Draft, table: Table) -> None:
    """Otherwise a row would be visible all through the day on which it may yet happen."""
    joined = draft.linked_columns(table.name) | draft.referenced_columns(table.name)
    joined |= {name for link in draft.matches for end, name in sum(link.pairs, ()) if end == table.name}
    stamps = [
        column
        for column in draft.usable(table)
        if column.type in (Type.TIMESTAMP, Type.TIMESTAMPTZ)
        and column.name not in joined
        and draft.formats.get((table.name, column.name)) != "as stored"
        and (table.name, column.name) != (draft.label, table.time)
    ]
    measures = []
    for column in stamps:
        time = values.instant(column.as_selected)
        later = sql.when([sql.less(sql.cast(sql.cast(time, "date"), sql.NAIVE), time)], sql.literal(1))
        measures += [exp.Count(this=exp.Distinct(expressions=[time])), exp.Count(this=later)]
    found = draft.probes.ask(measures, draft.probes.sample(table, [c.name for c in stamps])) if stamps else ()
    for column, distinct, later_in_the_day in zip(stamps, found[::2], found[1::2], strict=True):
        if distinct > 1 and not later_in_the_day:
            draft.add(draft.tables[table.name].with_columns([as_date(column)]))
            draft.evidence[table.name].append(f"{column.name} is read as a date: each value is a midnight")


def align(draft: Draft, link: Link) -> None:
    """Where one end of a link is a decoded time, the other is decoded too."""
    for pair in link.pairs:
        for end, other in (pair, pair[::-1]):
            column, form = draft.tables[other[0]][other[1]], draft.formats.get(end)
            fits = can_join(column, draft.tables[end[0]][end[1]].stored) and not column.expression
            if form and fits and (read := decoded(column, form)):
                _adopt(draft, other[0], read, form, f"as is {'.'.join(end)}")


def _adopt(draft: Draft, table: str, read: Column, form: TimeFormat, why: str) -> None:
    draft.add(draft.tables[table].with_columns([read]))
    draft.formats[table, read.name] = form
    draft.evidence[table].append(f"{read.name} is read as {form}: {why}")


def _long_enough(draft: Draft, table: Table, columns: Sequence[Column]) -> Iterator[tuple[Column, int]]:
    """Those whose values mostly have the length of a time, each with the sampled rows that hold one."""

    def tests(column: Column) -> list[exp.Expr]:
        value = sql.column(column.name)
        if column.type is not Type.TEXT:
            return [sql.less(sql.literal(0), value), sql.at_least(value, sql.literal(1000_01_01))]
        length, head = exp.Length(this=value), sql.substring(value, sql.literal(1), sql.literal(2))
        begins = exp.In(this=head, expressions=[sql.literal("19"), sql.literal("20")])
        is_blank = exp.In(this=head, expressions=list(map(sql.literal, ("", "00", "99"))))
        return [exp.Not(this=is_blank), sql.all_of([sql.between(length, 8, 35), begins])]

    for start in range(0, len(columns), 200):
        part = columns[start : start + 200]
        counts = [
            exp.Count(this=sql.when([test], sql.literal(1))) for column in part for test in tests(column)
        ]
        found = draft.probes.ask(counts, draft.probes.sample(table, [column.name for column in part]))
        for column, filled, long in zip(part, found[::2], found[1::2], strict=True):
            if long and long >= filled / 2:
                yield column, filled


def _readings(
    draft: Draft, table: Table, column: Column, era: Era
) -> Iterator[tuple[TimeFormat, Column, tuple[float, ...]]]:
    """In each format: the sampled values that are plausible, how many differ, the first and the last."""
    forms: list[TimeFormat] = ["iso", "yyyymmdd", *_EPOCHS]
    readings = {form: read for form in forms if (read := decoded(column, form))}
    measures: list[exp.Expr] = []
    for form in readings:
        read = decoded(column.as_selected, form)
        assert read
        seconds = values.elapsed(read)
        bounds = era if form in _EPOCHS else Era(-71 * _YEAR, 8031 * _YEAR if form == "iso" else era.last)
        fitting = sql.when([sql.between(seconds, *map(round, bounds))], seconds)
        if form == "yyyymmdd":
            is_never = sql.equal(computed(read, None), sql.cast(sql.literal("9999-12-31"), "date"))
            fitting = sql.coalesce(fitting, sql.when([is_never], seconds))
        measures += [exp.Count(this=fitting), exp.Count(this=exp.Distinct(expressions=[fitting]))]
        measures += [exp.Min(this=fitting), exp.Max(this=fitting)]
    found = draft.probes.ask(measures, draft.probes.sample(table, [column.name]))
    for place, (form, read) in enumerate(readings.items()):
        yield form, read, tuple(value or 0 for value in found[4 * place : 4 * place + 4])
