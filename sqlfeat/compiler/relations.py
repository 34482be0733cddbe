"""Tables as things to select from, and the queries behind those that the database does not store."""

from functools import singledispatch

import sqlglot
from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.sql import Dialect
from sqlfeat.schema.derivations import Measure, Query, Rollup
from sqlfeat.schema.model import Schema, Table


def read(schema: Schema | None, table: Table, dialect: Dialect, alias: str) -> exp.Expr:
    """An item for a FROM clause. Only a table that is derived from others needs the schema."""
    if table.derivation is None:
        return sql.table(table.relation, alias, table.namespace)
    return sql.subquery(derived_query(table.derivation, table, schema, dialect), alias)


@singledispatch
def derived_query(derivation: object, table: Table, schema: Schema | None, dialect: Dialect) -> exp.Query:
    """The rows of a derived table. Each kind of derivation registers its own query."""
    raise NotImplementedError(type(derivation))


@derived_query.register
def _written(derivation: Query, table: Table, schema: Schema, dialect: Dialect) -> exp.Query:
    query = sqlglot.parse_one(derivation.sql, dialect=derivation.dialect)
    assert isinstance(query, exp.Query)
    return query


@derived_query.register
def _rolled_up(derivation: Rollup, table: Table, schema: Schema, dialect: Dialect) -> exp.Query:
    source = schema[derivation.source]
    alias = "source" if source.derivation else source.relation
    groups = {name: sql.column(name, alias) for name in derivation.by}

    def measured(measure: Measure) -> exp.Expr:
        if measure.function == "count":
            return exp.Count(this=exp.Star())
        if measure.function == "sum":
            assert measure.column
            return exp.Sum(this=values.number(source[measure.column], alias, dialect))
        assert source.time
        time = values.number(source[source.time], alias, dialect)
        entity = [group for name, group in groups.items() if name != source.time]
        return sql.minus(time, sql.window(exp.Lag(this=time), entity, [sql.ascending(groups[source.time])]))

    return sql.select(
        [*groups.values(), *(sql.alias(measured(each), each.name) for each in derivation.measures)],
        read(schema, source, dialect, alias),
        group=list(groups.values()),
    )
