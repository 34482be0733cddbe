"""Indexes that would let a database score a few rows without scanning all history. None is ever created."""

from collections.abc import Iterable

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.computed import computed
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.features.model import LABEL, Feature, aggregates
from sqlfeat.features.structure import bound_columns, reading_order
from sqlfeat.schema.derivations import Rollup
from sqlfeat.schema.model import Schema, Table

_LEAST_ROWS = 10_000  # a smaller table is scanned in no time


def suggested_indexes(schema: Schema, features: Iterable[Feature], dialect: Dialect) -> list[str]:
    """For each way into a large table: the columns that it is joined on, then its time."""
    wanted: set[tuple[str, tuple[str, ...]]] = set()
    for body in {aggregate.body.joins for feature in features for aggregate in aggregates(feature)}:
        order = [LABEL, *reading_order(body)]
        for position, instance in enumerate(order[1:], start=1):
            table, joined = body.table(schema, instance), bound_columns(body, instance, order[:position])
            if isinstance(table.derivation, Rollup):
                table = schema[table.derivation.source]
            is_keyed = bool(table.key) and joined.issuperset(table.key)
            if joined and not is_keyed and not table.derivation and table.rows >= _LEAST_ROWS:
                time = [table.time] if table.time and table.time not in joined else []
                wanted.add((table.name, (*sorted(joined), *time)))
    return [
        _statement(schema[name], columns, dialect) for name, columns in sorted(wanted) if dialect.uses_indexes
    ]


def _statement(table: Table, names: tuple[str, ...], dialect: Dialect) -> str:
    def indexed(name: str) -> exp.Expr:
        is_computed = table[name].expression and name != table.time  # a time is sought by its stored column
        return sql.parenthesised(computed(table[name], None)) if is_computed else sql.column(name)

    stored = sql.table(table.relation, namespace=table.namespace)
    index = exp.Index(table=stored, params=exp.IndexParameters(columns=list(map(indexed, names))))
    return dialect.render(exp.Create(this=index, kind="INDEX", concurrently=True)) + ";"
