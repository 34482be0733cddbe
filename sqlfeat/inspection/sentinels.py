"""Times that stand for "never".

Read as they are, they would tell which rows have a real time still to come.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.errors import InputError
from sqlfeat.inspection.draft import Draft, column_of
from sqlfeat.inspection.formats import as_naive
from sqlfeat.schema.model import Column, Constant, Table
from sqlfeat.schema.spans import DAY

_YEAR = 365 * DAY
_MOST_AT_AN_END = 3
_USUAL_YEARS = range(1971, 2090)


def apply_sentinels(
    draft: Draft, name: str, never: Mapping[str, Sequence[date | float]], option: str
) -> None:
    for column_name, given in never.items():
        column = column_of(draft.tables[name], column_name, option)
        if any(isinstance(value, date) != column.type.is_temporal for value in given):
            raise InputError(f"{option}: {column_name} is of type {column.type}. Give values of that kind.")
        draft.stated_sentinels.add((name, column_name))
        _adopt(draft, name, column, [_as_instant(value) for value in given])


def infer_sentinels(draft: Draft, table: Table, columns: Sequence[Column], in_full: bool = False) -> None:
    """An earliest or latest value that lies years from all others, and is either common or absurd."""
    columns = [
        c for c in columns if c.type.is_temporal and (table.name, c.name) not in draft.stated_sentinels
    ]
    columns = _far_apart(draft, table, columns, in_full)
    for _ in range(_MOST_AT_AN_END):
        found = {column.name: _outlying(draft, table, column, in_full) for column in columns}
        for name, sentinels in found.items():
            _adopt(draft, table.name, draft.tables[table.name][name], sentinels)
        table = draft.tables[table.name]
        columns = [table[name] for name, sentinels in found.items() if sentinels]


def settle(draft: Draft, table: Table) -> None:
    """Look through all rows.

    Keys stay as stored, and so does the time since which a thing has always been.
    """
    joined = draft.linked_columns(table.name) | draft.referenced_columns(table.name)
    is_thing = table.valid_until or table.name == draft.label or draft.referenced_columns(table.name)
    as_stored = joined | ({table.time} if is_thing else set())
    kept = [
        c for c in table.columns if c.name in as_stored and (table.name, c.name) not in draft.stated_sentinels
    ]
    draft.add(table := table.with_columns(map(without_sentinels, kept)))
    others = [column for column in draft.usable(table) if column.name not in as_stored]
    infer_sentinels(draft, table, others, in_full=True)


def without_sentinels(column: Column) -> Column:
    if (expression := column.expression) and expression.function == "unless":
        read = expression.input
        return replace(column, type=read.type, cast=read.cast, expression=read.expression)
    return column


def _far_apart(draft: Draft, table: Table, columns: Sequence[Column], in_full: bool) -> list[Column]:
    """Those with years between their first and last values, or absurd ones: a cheap first look."""
    if not columns:
        return []
    source = draft.probes.source(table) if in_full else draft.probes.sample(table, [c.name for c in columns])
    seconds = [values.elapsed(column if in_full else column.as_selected) for column in columns]
    found = draft.probes.ask([end(this=value) for value in seconds for end in (exp.Min, exp.Max)], source)
    return [
        column
        for column, first, last in zip(columns, found[::2], found[1::2], strict=True)
        if first is not None and (last - first > 2 * _YEAR or not _YEAR < first < 120 * _YEAR)
    ]


def _outlying(draft: Draft, table: Table, column: Column, in_full: bool) -> list[datetime | float]:
    source = draft.probes.source(table) if in_full else draft.probes.sample(table, [column.name])
    read = column if in_full else column.as_selected
    moment, count = values.instant(read), exp.Count(this=exp.Star())
    rows = sql.select([sql.alias(moment, "moment")], source, where=[sql.not_null(values.elapsed(read))])
    moment = sql.column("moment")
    ends = [sql.alias(sql.window(end(this=moment), []), end.key) for end in (exp.Min, exp.Max)]
    first, last = sql.column("min"), sql.column("max")
    measures = [
        count,
        exp.Min(this=moment),
        exp.Count(this=sql.when([sql.equal(moment, first)], sql.literal(1))),
        exp.Min(this=sql.when([sql.less(first, moment)], moment)),
        exp.Max(this=moment),
        exp.Count(this=sql.when([sql.equal(moment, last)], sql.literal(1))),
        exp.Max(this=sql.when([sql.less(moment, last)], moment)),
    ]
    marked = sql.select([moment, *ends], sql.subquery(rows, "times"))
    total, *found = draft.probes.ask(measures, sql.subquery(marked, "marked"))
    sentinels: list[datetime | float] = []
    for value, times, neighbour in (found[:3], found[3:]) if total else ():
        is_absurd = value.year not in _USUAL_YEARS
        if neighbour is None:
            sentinels += [value] * (is_absurd and times > 1)
            continue
        gap, rest = abs(neighbour - value).total_seconds(), abs(found[5] - found[2]).total_seconds()
        is_common = times >= max(5, 0.01 * total) and gap > max(rest, 2 * _YEAR)
        if (is_absurd and gap > 10 * _YEAR) or (is_common and found[2] < found[5]):
            sentinels.append(value)
    return list(dict.fromkeys(sentinels))


def _adopt(draft: Draft, table: str, column: Column, sentinels: Sequence[datetime | float]) -> None:
    if not sentinels:
        return
    spelt: list[Constant] = [
        str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else value for value in sentinels
    ]
    before = column.expression.arguments if column != without_sentinels(column) and column.expression else ()
    bare = as_naive(without_sentinels(column))
    draft.add(draft.tables[table].with_columns([bare.through("unless", bare.type, *before, *spelt)]))
    draft.evidence[table].append(f"in {column.name}, {' and '.join(map(str, spelt))} is read as never")


def _as_instant(value: date | float) -> datetime | float:
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    return datetime.combine(value, time.min) if isinstance(value, date) else value
