"""Indexes that would let a database score a few rows without scanning all history. None is ever created."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.computed import computed
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.features.feature import LABEL, Aggregate, Feature, Span, aggregates
from sqlfeat.features.structure import bound_columns, reading_order
from sqlfeat.plan.integrity import MAX_NAME_BYTES
from sqlfeat.schema.model import Schema, Table

_LEAST_ROWS = 10_000  # a smaller table is scanned in no time
_FEW_ROWS = 1_000  # of one key, which are read as quickly as a narrower index would find some of them
_MOST_INCLUDED = 8


def suggested_indexes(schema: Schema, features: Iterable[Feature], dialect: Dialect) -> list[str]:
    """For each way into a large table: the columns that it is joined on, then its time.

    Each also holds the columns that are read, since one key's rows lie scattered over the whole table.
    A table with a window gets one on its time too, by which a run for all keys finds the window's rows.
    """
    wanted = defaultdict[tuple[str, frozenset[str]], set[str]](set)
    for aggregate in (aggregate for feature in features for aggregate in aggregates(feature)):
        for table, joined, read in _ways_in(schema, aggregate):
            is_keyed = bool(table.key) and joined.issuperset(table.key)
            is_sought = joined or table.time  # a whole table's latest rows are found by their time alone
            if is_sought and not is_keyed and not table.derivation and table.rows >= _LEAST_ROWS:
                wanted[table.name, joined] |= read | joined
        if isinstance(aggregate.window, Span) and aggregate.clock is not None:
            clock = schema[aggregate.body.table(schema, aggregate.clock).ungrouped]
            if not clock.derivation and clock.rows >= _LEAST_ROWS:
                wanted.setdefault((clock.name, frozenset()), set())
    for name, joined in sorted(wanted, key=lambda way: (-len(way[1]), sorted(way[1]))):
        narrow = [
            way for way in wanted if way[0] == name and way[1] < joined and _is_narrow(schema[name], way[1])
        ]
        if narrow:
            wanted[min(narrow, key=lambda way: sorted(way[1]))] |= wanted.pop((name, joined))
    statements = (_statement(schema[name], joined, read, dialect) for (name, joined), read in wanted.items())
    return sorted(filter(None, statements)) if dialect.indexes else []


def _ways_in(schema: Schema, aggregate: Aggregate) -> Iterator[tuple[Table, frozenset[str], set[str]]]:
    """Each table, with the columns that it is reached by and those that are read."""
    body = aggregate.body
    order = [LABEL, *reading_order(body)]
    for position, instance in enumerate(order[1:], start=1):
        table = body.table(schema, instance)
        read = {ref.column for ref in aggregate.refs if ref.instance == instance}
        traits = table.traits
        inputs = {name for column in read for _, name in traits.inputs(schema, column) or ()}
        for key in traits.sought_by:
            assert traits.main_source
            yield schema[traits.main_source], frozenset([key]), {*traits.sought_by, *inputs}
        if traits.group_by:
            table, read = schema[table.ungrouped], {*traits.group_by, *inputs}
        stamps = {table.loaded_at, table.valid_until, *(table[name].known_at for name in read)}
        yield (
            table,
            frozenset(bound_columns(body, instance, order[:position])),
            read | set(filter(None, stamps)),
        )


def _is_narrow(table: Table, columns: frozenset[str]) -> bool:
    return (size := table.size_of(columns)) is not None and size.fanout <= _FEW_ROWS


def _statement(table: Table, joined: frozenset[str], read: set[str], dialect: Dialect) -> str:
    def indexed(name: str) -> exp.Expr:
        is_computed = table[name].expression and name != table.time  # a time is sought by its stored column
        return sql.parenthesised(computed(table[name], None)) if is_computed else sql.column(name)

    names = [*sorted(joined), *([table.time] if table.time and table.time not in joined else [])]
    others = [table[name].stored for name in sorted(read.difference(names))]
    # An index's entry must be short, and the document that a column is computed from may not be.
    is_covering = len(others) <= _MOST_INCLUDED and not any(
        table[name].expression for name in read - {table.time}
    )
    if dialect.indexes == "plain":
        return _plain_statement(
            table, [name for name in names if name == table.time or not table[name].expression], dialect
        )
    include = [sql.name(column.name) for column in others] if is_covering else []
    columns = exp.IndexParameters(columns=list(map(indexed, names)), include=include)
    index = exp.Index(table=sql.table(table.relation, namespace=table.namespace), params=columns)
    return dialect.render(exp.Create(this=index, kind="INDEX", concurrently=True)) + ";"


def _plain_statement(table: Table, names: Sequence[str], dialect: Dialect) -> str:
    columns = exp.IndexParameters(columns=[sql.column(table[name].stored.name) for name in names])
    title = sql.name("_".join([table.relation, *names])[:MAX_NAME_BYTES])
    index = exp.Index(this=title, table=sql.table(table.relation, namespace=table.namespace), params=columns)
    return dialect.render(exp.Create(this=index, kind="INDEX")) + ";" if names else ""
