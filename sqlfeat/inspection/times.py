"""Which column says when a row became known."""

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.inspection.doubts import listed
from sqlfeat.inspection.draft import Draft
from sqlfeat.schema.model import Column, Table, Type
from sqlfeat.schema.words import entity, mentions, vocabulary, words

_UNITS = vocabulary("year yr season quarter month week day date time timestamp ts epoch step period tick")
_MOMENTS = vocabulary("at on date datetime timestamp ts")
_ATTRIBUTE = vocabulary(
    "birth born dob birthday birthdate death died "
    "due deadline limit planned scheduled expected estimated required promised next"
)
_OVERWRITTEN = vocabulary("updated update modified changed edited last latest lastupdate lastmodified")
_LOADED = vocabulary("loaded load ingested ingestion imported inserted synced etl")
_ENDING = vocabulary("to until till end ends ended expires expired expiry expiration thru through")
_VALIDITY = vocabulary("valid effective validity")
_EXPIRING = vocabulary("expires expired expiry expiration")
_CREATED = vocabulary("created creation create event occurred happened recorded logged")


def is_overwritten(column: Column) -> bool:
    """A time that moves with each change: hiding it until it has passed would show that one is coming."""
    return column.type.is_temporal and mentions(column.name, _OVERWRITTEN)


def unreadable_time(table: Table, cutoff: Column) -> Column | None:
    """A column that seems to be an untimed table's time, but cannot be compared with the cutoff."""
    for column in table.columns:
        last = words(column.name)[-1]
        is_named = last in _MOMENTS or (last == "time" and not column.type.is_number)
        is_comparable = column.type.is_temporal if cutoff.type.is_temporal else column.type.is_number
        is_other = column.type in (Type.BOOLEAN, Type.INTERVAL, Type.OTHER)
        is_event = not mentions(column.name, _ATTRIBUTE | _OVERWRITTEN | _ENDING)
        if (is_named or column.type.is_temporal) and is_event and not (is_comparable or is_other):
            return column
    return None


def infer_times(draft: Draft, table: Table, cutoff: Column | None) -> None:
    """With no cutoff to compare them with, dates and timestamps are sought."""
    times = _possible_times(draft, table, cutoff)
    loads = [column for column in times if mentions(column.name, _LOADED)]
    ends = [column for column in times if mentions(column.name, _ENDING)]
    events = [column for column in times if column not in loads + ends] or loads
    events = events or [column for column in ends if not mentions(column.name, _VALIDITY | _EXPIRING)]
    if not events:
        return
    time, reason = _event_time(draft, table, events, cutoff)
    if time is None:
        draft.doubt(table.name, f"{table.name}: {reason}")
        return
    loaded_at = next((column.name for column in loads if column.name != time), None)
    valid_until = next((column.name for column in ends if mentions(column.name, _VALIDITY)), None)
    draft.change(table.name, time=time, loaded_at=loaded_at, valid_until=valid_until)
    draft.evidence[table.name].append(f"time {time}: {reason}")
    for option, name in (("loaded_at", loaded_at), ("valid_until", valid_until)):
        if name:
            draft.evidence[table.name].append(f"{option} {name}: by its name")


def warn_of_unstated_time(draft: Draft, table: Table, cutoff: Column) -> None:
    """A task's own word stands, but a table that it lists with no time may be one of events."""
    if times := [c.name for c in _possible_times(draft, table, cutoff) if not mentions(c.name, _ENDING)]:
        draft.doubt(
            table.name,
            f"{table.name} has no time in the task, though it has {listed(times)}, so later rows may leak. "
            f'If that is when a row came to be, set time = "{times[0]}" under [tables.{table.name}].',
        )


def _possible_times(draft: Draft, table: Table, cutoff: Column | None) -> list[Column]:
    return [
        column
        for column in draft.usable(table)
        if not (mentions(column.name, _ATTRIBUTE) or is_overwritten(column))
        and _is_time(draft, table, column, cutoff)
    ]


def _is_time(draft: Draft, table: Table, column: Column, cutoff: Column | None) -> bool:
    if cutoff is None or cutoff.type.is_temporal:
        return column.type.is_temporal
    if not column.type.is_number:
        return False
    if words(column.name) == words(cutoff.name):
        return True
    units = _UNITS.intersection(words(cutoff.name)) or _UNITS
    if not mentions(column.name, units) or draft.label is None:
        return False
    # A number may be in any unit, so it must at least reach into the cutoffs' range.
    own = draft.probes.profile(table, column.name)
    cutoffs = draft.probes.profile(draft.tables[draft.label], cutoff.name)
    return own.low <= cutoffs.high and (own.high >= cutoffs.low or not own.is_whole_table)


def _event_time(
    draft: Draft, table: Table, events: list[Column], cutoff: Column | None
) -> tuple[str | None, str]:
    names = [column.name for column in events]
    times = [values.instant(column.as_selected) for column in events]
    first = sql.least(*times)
    tests: list[exp.Expr] = [*map(sql.not_null, times), *(sql.equal(time, first) for time in times)]
    has_rows, *shares = draft.probes.shares(table, names, [exp.true(), *tests])
    filled = dict(zip(names, shares[: len(names)], strict=True))
    earliest = dict(zip(names, shares[len(names) :], strict=True))
    # A time that is often missing marks something that may happen to a row, not the row's beginning.
    if not (usual := [name for name in names if filled[name] >= 0.5 or not has_rows]):
        return None, f"{listed(names)} is mostly empty, so it was not taken as the table's time."
    if len(names) == 1:
        return names[0], "the only column that can be its time"

    def priority(name: str) -> tuple[float, ...]:
        is_named = mentions(name, _CREATED) or words(name)[0].startswith(entity(table.relation)[-1])
        is_cutoff = cutoff is not None and words(name) == words(cutoff.name)
        return round(filled[name], 1), is_cutoff, is_named, earliest[name]

    best = max(usual, key=priority)
    others = listed(name for name in names if name != best)
    why = f"filled in {filled[best]:.0%} of sampled rows, and no later than {others} in {earliest[best]:.0%}"
    return best, why
