"""A label for each row of a table: at each discharge, whether another admission follows."""

from collections.abc import Sequence

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.recipes.events import GRAIN, HAPPENED, OUTCOME, Events, key_names, moment_of, same
from sqlfeat.features.names import Names
from sqlfeat.schema.model import Column, Table
from sqlfeat.schema.questions import Occasions

_ASKED = "asked_at"


def query(recipe: Occasions, table: Table, context: Context, read: Reader) -> exp.Query:
    assert table.time
    source, keys = context.schema[recipe.source], key_names(recipe.own_paths)
    events = Events(recipe, context, read, _finite_instant)
    *copied, target = table.stored
    carried = {name: f"own_{place}" for place, name in enumerate(copied)}
    identity = [carried[source[name].stored.name] for name in source.key]

    def asked(names: Sequence[str]) -> exp.Subquery:
        time = _finite_instant(source[table.time or ""], None)
        rows = sql.select(
            [
                sql.alias(time, _ASKED),
                *(sql.alias(sql.column(n), own) for n, own in carried.items() if own in names),
            ],
            read(source, source.relation),
            where=[
                sql.not_null(time) if recipe.first is None else sql.at_least(time, moment_of(recipe.first))
            ],
        )
        return sql.subquery(events.followed(source, recipe.own_paths, rows), "asked")

    cutoff: exp.Expr = sql.column(_ASKED, "asked")
    end = cutoff
    for shift in recipe.shifts:
        end = context.shifted(end, shift)
    happened = sql.column(HAPPENED, "events")
    within = [sql.at_least(happened, context.shifted(cutoff, recipe.gap)), sql.less(happened, end)]
    own_key: list[exp.Expr] = []
    if recipe.events == recipe.source and not recipe.is_about_own_row:  # "another"
        own_key = [sql.alias(sql.column(name), carried[name]) for name in copied if carried[name] in identity]
        within.append(exp.Not(this=sql.parenthesised(sql.all_of(same(identity, "asked", "events")))))
    group = [sql.column(name, "asked") for name in identity]
    counted = sql.subquery(events.counted(extra=own_key), "events")
    outcomes = sql.select(
        [*group, events.measure],
        asked(identity),
        [sql.join(counted, [*same(keys, "asked", "events"), *within])],
        group=group,
    )

    label = events.label(sql.column(OUTCOME, "outcomes"))
    if not context.label_cte:  # a past label is read only once its horizon is over
        label = sql.when([sql.at_most(end, _end_of_data(events))], label)
    return sql.select(
        [
            *(sql.alias(sql.column(own, "asked"), name) for name, own in carried.items()),
            sql.alias(label, target),
        ],
        asked(list(carried.values())),
        [sql.join(sql.subquery(outcomes, "outcomes"), same(identity, "asked", "outcomes"), "LEFT")],
        where=list(events.admits([sql.column(name, "asked") for name in keys], cutoff, Names(["asked"]))),
        order=list(map(sql.ascending, [cutoff, *group])),
    )


def _end_of_data(events: Events) -> exp.Expr:
    """The events' own end. A later row that asks is no sign that they are still being loaded."""
    latest = events.context.shifted(events.latest(), GRAIN.get(events.clock.type, 0))
    return sql.subquery(sql.select([latest], events.source))


def _finite_instant(time: Column, alias: str | None) -> exp.Expr:
    return sql.when([sql.not_null(values.elapsed(time, alias))], values.instant(time, alias))
