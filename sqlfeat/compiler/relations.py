"""Tables as things to select from, whether or not the database stores them."""

from functools import partial

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.derived import (
    activity,
    clusters,
    items,
    matching,
    net,
    overdue,
    records,
    rollups,
)
from sqlfeat.compiler.recipes import labelled_lists, occasions, steps
from sqlfeat.schema.derivations import (
    Activity,
    Clusters,
    Items,
    Matches,
    Net,
    Overdue,
    Query,
    Records,
    Rollup,
)
from sqlfeat.schema.model import Table
from sqlfeat.schema.questions import Candidates, Occasions, Outcomes


def read(context: Context, table: Table, alias: str) -> exp.Expr:
    """An item for a FROM clause."""
    if table.derivation is None:
        return sql.table(table.relation, alias, context.place(table.namespace, table.relation))
    return sql.subquery(derived_query(context, table), alias)


def derived_query(context: Context, table: Table) -> exp.Query:
    derivation, reader = table.derivation, partial(read, context)
    assert derivation
    match derivation:
        case Query(text, dialect):
            query = context.written(text, dialect)
            assert isinstance(query, exp.Query)
            return query
        case Rollup():
            return rollups.query(derivation, context, reader)
        case Outcomes():
            return steps.query(derivation, table, context, reader)
        case Occasions():
            return occasions.query(derivation, table, context, reader)
        case Candidates():
            return labelled_lists.query(derivation, table, context, reader)
        case Clusters():
            return clusters.query(derivation, table, context, reader)
        case Matches():
            return matching.query(derivation, table, context, reader)
        case Items():
            return items.query(derivation, table, context, reader)
        case Records():
            return records.query(derivation, table, context, reader)
        case Net():
            return net.query(derivation, table, context, reader)
        case Overdue():
            return overdue.query(derivation, table, context, reader)
        case Activity():
            return activity.query(derivation, table, context, reader)
