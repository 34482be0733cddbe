"""Cluster relations: the pairs that clusters are fitted on, and the query that assigns entities to them."""

from dataclasses import replace
from datetime import datetime

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.known import known_rows
from sqlfeat.compiler.relations import derived_query, read
from sqlfeat.compiler.sql import Dialect
from sqlfeat.schema.derivations import Clusters
from sqlfeat.schema.model import Link, Schema, Table, Type

_ENTITY, _ITEM, _KNOWN, _CLUSTER = map(sql.column, ("entity", "item", "known", "cluster"))


def pairs_to_fit(
    context: Context, entity: Link, item: Link, cutoff: datetime | float | None, step: int, limit: int
) -> exp.Select:
    """(entity, item, known) for one entity in `step`, without the future and without the labelled links."""
    schema, table = context.schema, context.schema[entity.child]
    names = entity.child_columns[0], item.child_columns[0]
    rows = known_rows(context, table, dict(zip(("entity", "item"), names, strict=True)))
    tests = [values.one_in(step, [_ENTITY], context.dialect)] if step > 1 else []
    if cutoff is not None:
        tests += [sql.less(_KNOWN, values.moment(cutoff))] if "known" in rows.named_selects else []
    else:
        own, label = schema.links_from(schema.label.table), schema.label_table
        labelled = [
            (first.child_columns[0], second.child_columns[0])
            for first in own
            for second in own
            if first != second and _same_parent(first, entity) and _same_parent(second, item)
        ]
        for ends in labelled:
            same = [
                sql.equal(values.stored(label[name], "labelled"), sql.column(end, "links"))
                for name, end in zip(ends, ("entity", "item"), strict=True)
            ]
            found = sql.select([sql.literal(1)], read(schema, label, context.dialect, "labelled"), where=same)
            tests.append(exp.Not(this=exp.Exists(this=found)))
    columns = [sql.column(name) for name in rows.named_selects]
    order = [
        values.in_byte_order(replace(table[name], name=end, cast=False), "links", context.dialect)
        for name, end in zip(names, ("entity", "item"), strict=True)
    ]
    order = [sql.ascending(each) for each in [*order, *columns[2:]]]
    return sql.select(columns, sql.subquery(rows, "links"), where=tests, order=order, limit=limit)


def _same_parent(one: Link, other: Link) -> bool:
    return (one.parent, one.parent_columns) == (other.parent, other.parent_columns)


@derived_query.register
def _assigned(clusters: Clusters, table: Table, schema: Schema, dialect: Dialect) -> exp.Query:
    source = schema[clusters.source]
    rows = known_rows(
        Context(schema, {}, dialect), source, {"entity": clusters.entity, "item": clusters.item}
    )
    carried = [_ENTITY, _KNOWN] if table.time else [_ENTITY]
    if table.time:
        rows = _first_moments(rows, clusters.moments)
    pairs = sql.select([*carried, _ITEM], sql.subquery(rows, "links"), distinct=True)

    item = source[clusters.item]
    weights = exp.Values(
        expressions=[
            exp.Tuple(expressions=[values.constant(item, value), sql.literal(number), sql.literal(weight)])
            for number, centre in enumerate(clusters.centres, start=1)
            for value, weight in centre
        ],
        alias=exp.TableAlias(
            this=sql.name("centres"), columns=list(map(sql.name, ("item", "cluster", "weight")))
        ),
    )
    theirs: exp.Expr = sql.column("item", "centres")
    theirs = sql.cast(theirs, "uuid") if item.type is Type.UUID else theirs
    heaviest = [sql.descending(exp.Sum(this=sql.column("weight"))), sql.ascending(_CLUSTER)]
    ranked = sql.select(
        [*carried, _CLUSTER, sql.alias(sql.window(exp.RowNumber(), [_ENTITY], heaviest), "place")],
        sql.subquery(pairs, "pairs"),
        [sql.join(weights, [sql.equal(sql.column("item", "pairs"), theirs)])],
        group=[*carried, _CLUSTER],
    )
    return sql.select(
        map(sql.alias, [_ENTITY, _CLUSTER, _KNOWN], table.by_name),
        sql.subquery(ranked, "ranked"),
        where=[sql.equal(sql.column("place"), sql.literal(1))],
    )


def _first_moments(rows: exp.Select, moments: int) -> exp.Select:
    """The rows at each entity's first times, all known at the last of those. With fewer times it has none."""
    moment, last = sql.column("moment"), sql.literal(moments)
    rank = sql.window(sql.call("DENSE_RANK"), [_ENTITY], [sql.ascending(_KNOWN)])
    numbered = sql.select([_ENTITY, _ITEM, _KNOWN, sql.alias(rank, "moment")], sql.subquery(rows, "links"))
    complete = sql.window(exp.Max(this=sql.when([sql.equal(moment, last)], _KNOWN)), [_ENTITY])
    early = sql.select(
        [_ENTITY, _ITEM, sql.alias(complete, "known")],
        sql.subquery(numbered, "numbered"),
        where=[sql.at_least(last, moment)],
    )
    return sql.select([exp.Star()], sql.subquery(early, "early"), where=[sql.not_null(_KNOWN)])
