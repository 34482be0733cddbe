"""Values that another column's time decides, as `deleted_at` does `is_deleted`."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.inspection.doubts import Gravity
from sqlfeat.inspection.draft import Draft
from sqlfeat.schema.model import Column, Role, Table, Type

_FEW_VALUES = 12
_FEWEST_ROWS = 5  # with the time, and without it
_EXPLAINED = 0.6  # the share of the variance in whether the time is filled
_COLUMNS_AT_ONCE = 50


def date_flags(draft: Draft, table: Table) -> None:
    for time in sorted(draft.later_times[table.name] | {table.valid_until or ""} - {""}):
        table = draft.tables[table.name]
        columns = [column for column in draft.auditable(table) if column.role is not Role.TIME]
        for column, why in _followers(draft, table, table[time], columns):
            if table[time].role is Role.UNUSED:
                draft.leave_out(table.name, column.name, f"{why}, which is not read")
                continue
            draft.change_column(table.name, column.name, known_at=time)
            draft.explained_times.add((table.name, time))
            draft.doubt(
                table.name,
                f"{table.name}.{column.name} is hidden until {time} has passed: {why}. "
                f'If it never changes, add fixed = ["{column.name}"] under [tables.{table.name}].',
                Gravity.LEAK,
            )


def _followers(
    draft: Draft, table: Table, time: Column, columns: Sequence[Column]
) -> Iterator[tuple[Column, str]]:
    moment = values.elapsed(time.as_selected)
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        part = columns[start : start + _COLUMNS_AT_ONCE]
        sample = draft.probes.spread(table, [time.name, *(column.name for column in part)])
        rows = draft.probes.rows_of(
            sql.with_step("sample", sample, sql.union_all(
                _groups(place, _group(draft, table, column), moment) for place, column in enumerate(part)
            ))
        )  # fmt: skip
        for place, column in enumerate(part):
            if why := _evidence([row[1:] for row in rows if row[0] == place], time.name):
                yield column, why


def _group(draft: Draft, table: Table, column: Column) -> exp.Expr:
    """The value itself where there are few, or else whether it is empty or zero."""
    value = sql.column(column.name)
    if draft.probes.profile(table, column.name).distinct <= _FEW_VALUES:
        return value
    blank = sql.literal(0) if column.type.is_number else sql.literal("") if column.type is Type.TEXT else None
    return sql.is_null(exp.Nullif(this=value, expression=blank) if blank else value)


def _groups(place: int, group: exp.Expr, moment: exp.Expr) -> exp.Query:
    measures = [
        exp.Count(this=exp.Star()),
        exp.Count(this=moment),
        exp.Min(this=moment),
        exp.Max(this=moment),
    ]
    return sql.select(sql.numbered([sql.literal(place), *measures]), sql.table("sample"), group=[group])


def _evidence(groups: Sequence[tuple[Any, ...]], time: str) -> str | None:
    """Each group is its rows, those with the time, and the first and last of those times."""
    rows, filled = sum(group[0] for group in groups), sum(group[1] for group in groups)
    if len(groups) < 2 or rows < 4 * len(groups):
        return None
    if min(filled, rows - filled) >= _FEWEST_ROWS:
        within = sum(own * (size - own) / size for size, own, *_ in groups) / (rows - len(groups))
        if 1 - within / (filled * (rows - filled) / rows / (rows - 1)) >= _EXPLAINED:
            agreeing = sum(max(own, size - own) for size, own, *_ in groups) / rows
            return f"in {agreeing:.0%} of sampled rows it tells whether there is a {time}"
    if len(groups) == 2 and min(group[1] for group in groups) >= 4 * _FEWEST_ROWS:
        earlier, later = sorted(groups, key=lambda group: group[2])
        if earlier[3] < later[2]:
            return f"it tells whether {time} lies before some day"
    return None
