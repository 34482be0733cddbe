"""The label table of a recipe, for a database that has only events."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta

from sqlglot import exp

from sqlfeat.compiler import values
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.derived.recipe import GRAIN
from sqlfeat.compiler.relations import derived_query
from sqlfeat.compiler.written import parse_read_only
from sqlfeat.errors import InputError, QueryError, suggestion
from sqlfeat.inspection import labels, stated
from sqlfeat.inspection.draft import Draft, column_of
from sqlfeat.inspection.entities import add_entity, namesakes
from sqlfeat.inspection.formats import infer_formats
from sqlfeat.inspection.sentinels import infer_sentinels
from sqlfeat.inspection.times import infer_times
from sqlfeat.schema import limits
from sqlfeat.schema.derivations import Outcomes, Query
from sqlfeat.schema.model import Column, Label, Link, Schema, Table, Type
from sqlfeat.schema.spans import DAY, parse_span, span_words
from sqlfeat.schema.task import Recipe, Task
from sqlfeat.schema.words import is_own_id


def clock(draft: Draft, task: Task) -> Column:
    """The time of the events. Other tables' times must be comparable with it."""
    assert task.recipe
    if task.table in draft.catalog:
        raise InputError(
            f"task.table: the database already has {task.table}. Give the recipe's labels a new name."
        )
    if task.split:
        raise InputError("task.split: a recipe's labels are split by time. Remove the split.")
    name = _events(draft, task.recipe).name
    if draft.tables[name].time:
        labels.decode_cutoff(draft, task, draft.tables[name])
    else:
        infer_formats(draft, draft.tables[name], None)
        infer_sentinels(draft, draft.tables[name], draft.usable(draft.tables[name]))
        infer_times(draft, draft.tables[name], None)
    if not (events := draft.tables[name]).time:
        raise InputError(f"recipe.events: no time is known for {name}. Set time under [tables.{name}].")
    stated.check_time(events, events.time, None, f"tables.{name}.time")
    return events[events.time]


def add_labels(draft: Draft, task: Task) -> Task:
    assert task.recipe
    link = _link_to_entity(draft, task.recipe)
    draft.change(link.parent, key=link.parent_columns)
    events, entity = draft.tables[link.child], draft.tables[link.parent]
    outcomes = _outcomes(draft, task.recipe, link)

    # A key named `id` says more under the events' name for it.
    key = link.child_columns
    cutoff = task.time or "cutoff"
    if len({name.lower() for name in (*key, cutoff, task.target)}) < len(key) + 2:
        raise InputError(
            f"task.target: the labels would have the columns {', '.join((*key, cutoff, task.target))}. "
            "Rename one."
        )
    columns = tuple(Column(name, Type.OTHER) for name in (*key, cutoff, task.target))
    table = Table(task.table, columns, key=(*key, cutoff), time=cutoff, derivation=outcomes)
    schema = Schema((events, entity), (link,), Label(task.table, task.target))
    try:
        columns = draft.db.describe(derived_query(Context(schema), table))
    except QueryError as error:
        raise InputError(f"recipe.where: {str(error).rstrip('.')}. Correct the condition.") from None
    draft.add(replace(table, columns=columns))
    draft.label = task.table
    draft.links[Link(task.table, key, entity.name, entity.key)] = "made by the recipe"
    draft.ignored.add((task.table, task.target))
    labels.check_not_empty(draft, task.table)
    recipe = task.recipe.model_copy(update={"entity": entity.name, "events": events.name})
    return task.model_copy(update={"time": cutoff, "recipe": recipe})


def _events(draft: Draft, recipe: Recipe) -> Table:
    table = stated.find_table(draft, recipe.events) or draft.catalog.table(recipe.events, "recipe.events")
    if table.name not in draft.tables:
        raise InputError(
            f"recipe.events: the task does not use {table.name}. List it under [tables], not in ignore."
        )
    return table


def _link_to_entity(draft: Draft, recipe: Recipe) -> Link:
    """The entity is a table that the events link to, or else a column of the events."""
    events, entity = _events(draft, recipe), stated.find_table(draft, recipe.entity)
    links = [link for link in draft.links if link.child == events.name]
    if entity is None:
        if recipe.entity not in events.by_name:
            hint = suggestion(recipe.entity, [*draft.tables, *events.by_name])
            raise InputError(
                f"recipe.entity {recipe.entity}: this is no table, nor a column of {events.name}. {hint}"
            )
        if own := [link for link in links if link.child_columns == (recipe.entity,)]:
            return own[0]
        others = [
            place
            for place in namesakes(draft, events, recipe.entity)
            if not is_own_id(place[1], events.relation)
        ]
        entity = add_entity(draft, [(events, recipe.entity), *others])
        return Link(events.name, (recipe.entity,), entity.name, entity.key)

    links = [link for link in links if link.parent == entity.name and recipe.via in ((), link.child_columns)]
    # A post's owner, and not its last editor.
    links = [link for link in links if _is_usual(draft, link)] or links
    if not links:
        start = f"{events.name}.{', '.join(recipe.via)}" if recipe.via else events.name
        raise InputError(
            f"recipe.entity: no link leads from {start} to {entity.name}. "
            f"Add it under [[links]], or name a column of {events.name} as the entity."
        )
    if len(links) > 1:
        choices = " or ".join(", ".join(link.child_columns) for link in links)
        raise InputError(
            f"recipe.via: {events.name} has several links to {entity.name}. Set via to {choices}."
        )
    return links[0]


def _is_usual(draft: Draft, link: Link) -> bool:
    profile = draft.probes.profile(draft.tables[link.child], link.child_columns[0])
    return profile.filled >= 0.9 * profile.rows


def _outcomes(draft: Draft, recipe: Recipe, link: Link) -> Outcomes:
    events = draft.tables[link.child]
    assert events.time
    kind = events[events.time].type

    def span(option: str) -> float:
        length = parse_span(getattr(recipe, option), kind.is_temporal, f"recipe.{option}")
        if not length or length % GRAIN.get(kind, length):
            unit = "days" if kind is Type.DATE else "steps"
            need = f"a whole number of {unit}, at least one" if kind in GRAIN else "a length above zero"
            raise InputError(f"recipe.{option}: {events.name}.{events.time} is of type {kind}. Give {need}.")
        return length

    if recipe.column:
        column = column_of(events, recipe.column, "recipe.column")
        if not (column.type.is_number or column.type is Type.BOOLEAN):
            raise InputError(
                f"recipe.column: {column.name} is of type {column.type}. Name a column of numbers."
            )
    if recipe.where:
        try:
            parse_read_only(recipe.where, draft.db.dialect.name)
        except ValueError as error:
            raise InputError(f"recipe.where: {error} Correct the condition.") from None
    every, horizon = span("every"), span("horizon")
    return Outcomes(
        events.name,
        link.child_columns,
        link.parent,
        _first_cutoff(draft, recipe, link, every, horizon),
        every,
        horizon,
        recipe.aggregate,
        recipe.column,
        Query(recipe.where, draft.db.dialect.name) if recipe.where else None,
        None if recipe.active_within is None else span("active_within"),
    )


def _first_cutoff(draft: Draft, recipe: Recipe, link: Link, every: float, horizon: float) -> str | float:
    """Also checks that there are cutoffs, and not too many."""
    events = draft.tables[link.child]
    assert events.time
    column = events[events.time]
    temporal, number = column.type.is_temporal, values.elapsed(column)
    low, high = draft.probes.ask([exp.Min(this=number), exp.Max(this=number)], draft.probes.source(events))
    if low is None:
        raise InputError(f"recipe.events: no row of {events.name} has a time. Name another table.")
    first = (low // DAY * DAY if temporal else low) + every
    if recipe.start is not None:
        first = _start(recipe.start, column)

    cutoffs = (high + GRAIN.get(column.type, 0) - horizon - first) // every + 1
    if cutoffs < 1:
        raise InputError(
            f"recipe.horizon: no cutoff is followed by {span_words(horizon, temporal)} of data in "
            f"{events.name}. Shorten the horizon, or start earlier."
        )
    [entities] = draft.probes.count(draft.tables[link.parent])
    rows = 0 if recipe.active_within else cutoffs * entities
    if not (cutoffs <= limits.CUTOFFS_IN_RECIPE and rows <= limits.ROWS_IN_RECIPE):
        raise InputError(
            f"recipe.every: this makes {cutoffs:,.0f} cutoffs for {entities:,} entities, and the limits are "
            f"{limits.CUTOFFS_IN_RECIPE:,} cutoffs and {limits.ROWS_IN_RECIPE:,} rows. Lengthen every, "
            f"set start or active_within, or check {events.name}.{column.name} for times far from the others."
        )
    return (datetime(1970, 1, 1) + timedelta(seconds=first)).isoformat(sep=" ") if temporal else float(first)


def _start(start: date | float, column: Column) -> float:
    if isinstance(start, date) != column.type.is_temporal:
        form = "a date, such as 2024-01-31" if column.type.is_temporal else "a number"
        raise InputError(f"recipe.start: {column.name} is of type {column.type}. Give {form}.")
    if not isinstance(start, date):
        return start
    moment = start if isinstance(start, datetime) else datetime.combine(start, time.min)
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if seconds % GRAIN.get(column.type, 1):
        raise InputError(
            f"recipe.start: {column.name} is of type {column.type}. Give a day with no time of day."
        )
    return seconds
