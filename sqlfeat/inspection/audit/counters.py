"""Counters of events that the database does not hold, such as a page's views. No one sign proves those."""

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.inspection.audit.latest import correlation
from sqlfeat.inspection.draft import Draft
from sqlfeat.schema.model import Column, Table
from sqlfeat.schema.words import mentions, vocabulary

_COUNTING = vocabulary(
    "count cnt total lifetime views visits votes upvotes downvotes likes followers score reputation karma"
)
_FOLLOWS, _FOLLOWS_CLOSELY = 0.3, 0.7  # correlations with the number of the row's events
_MOST_COLUMNS = 150
_AGES, _SIGMAS = 0.05, 4
_LOPSIDED = 1.5  # a skewness


def counters(
    draft: Draft, table: Table, columns: Sequence[Column], with_events: Mapping[str, float]
) -> Iterator[tuple[str, str]]:
    """Lopsided whole numbers that grow with the row's age or its events, where something else suggests it
    too.
    """
    is_changed = table.name in draft.changed_in_place
    totals = {name.lower() for _, name in draft.leaks}
    beside = {
        column.name: _beside(draft, table, column, with_events.get(column.name, 0)) for column in columns
    }
    columns = [column for column in columns if beside[column.name]][:_MOST_COLUMNS]
    for column, (grows, at_floor) in _shapes(draft, table, columns).items():
        is_named, follows = mentions(column.name, _COUNTING), with_events.get(column.name, 0) >= _FOLLOWS
        is_total = is_named and (is_changed or column.name.lower() in totals)
        if (grows or is_total) and (at_floor or follows):
            sign = "it is larger in older rows" if grows else "other such totals were found"
            yield column.name, f"it looks like a counter, {sign}, and {beside[column.name]}"


def _beside(draft: Draft, table: Table, column: Column, with_events: float) -> str | None:
    if mentions(column.name, _COUNTING):
        return "it is named as one"
    if with_events >= _FOLLOWS_CLOSELY:
        return "it follows the row's events"
    return "its table's rows are changed in place" if table.name in draft.changed_in_place else None


def _shapes(draft: Draft, table: Table, columns: Sequence[Column]) -> dict[Column, tuple[bool, bool]]:
    """For each column of lopsided whole numbers: whether it grows with age, and whether many have none."""
    if not columns:
        return {}
    sample = draft.probes.spread(table, [*(column.name for column in columns), *filter(None, [table.time])])
    made = values.elapsed(table[table.time].as_selected) if table.time else sql.cast(sql.literal(0), "double")
    own: list[exp.Expr] = [sql.alias(made, "made")]
    asked: list[exp.Expr] = []
    for place, column in enumerate(columns):
        number = values.number(column.as_selected)
        own += [
            sql.alias(number, f"v{place}"),
            sql.alias(sql.window(exp.Avg(this=number), []), f"mean{place}"),
        ]
        value = sql.column(f"v{place}")
        tests = [
            sql.not_null(value),
            sql.equal(value, exp.Floor(this=value)),
            sql.between(value, 0, 1),
            sql.less(sql.literal(2), value),
        ]
        asked += [exp.Count(this=sql.when([test], sql.literal(1))) for test in tests]
        deviation = sql.minus(value, sql.column(f"mean{place}"))
        asked += [exp.Avg(this=exp.Pow(this=deviation, expression=sql.literal(power))) for power in (2, 3)]
        asked += sql.moments_of(
            exp.Ln(this=sql.plus(exp.Abs(this=value), sql.literal(1))), sql.column("made")
        )
    found = draft.probes.ask(asked, sql.subquery(sql.select(own, sql.subquery(sample, "sample")), "marked"))
    shapes = {}
    for place, column in enumerate(columns):
        filled, whole, at_floor, large, second, third, *moments = found[9 * place : 9 * place + 9]
        if large and whole == filled and third > _LOPSIDED * second**1.5:
            grows = -correlation(*moments) >= max(_AGES, _SIGMAS / filled**0.5)
            shapes[column] = grows, at_floor >= filled / 5
    return shapes
