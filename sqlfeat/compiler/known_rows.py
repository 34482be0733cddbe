"""A table's rows with the instant at which each became known, for relations that are derived from them."""

from collections.abc import Callable, Mapping

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.joins import join_instances
from sqlfeat.compiler.visibility import known_at, table_interval
from sqlfeat.features.feature import Body
from sqlfeat.schema.model import Column, Schema, Table

ColumnReader = Callable[[Column, str], exp.Expr]  # of a column, under its table's alias
KNOWN = "known"


def known_rows(
    context: Context,
    read: Reader,
    table: Table,
    columns: Mapping[str, str],
    more: Mapping[str, tuple[str, ColumnReader]] = {},
) -> exp.Select:
    """Some columns under new names, where none is NULL, and `more` that may be.

    If the rows are timed, `known` follows them.
    """
    used = [*columns.values(), *(name for name, _ in more.values())]
    interval = table_interval(context.schema, table.name, *used)
    joined = join_instances(Body((table.name,), ()), [interval], [0], read, {})
    stored = {new: values.typed(table[old], interval.alias) for new, old in columns.items()}
    tests = [*map(sql.not_null, stored.values()), *interval.holds(context, None)]
    stored |= {new: reading(table[old], interval.alias) for new, (old, reading) in more.items()}
    if is_timed(context.schema, table, *used):
        stored[KNOWN] = known_at(context, [interval])
    return sql.select(map(sql.alias, stored.values(), stored), joined.source, joined.joins, where=tests)


def of_wanted_keys(context: Context, read: Reader, source: Table) -> Reader:
    """A reader that gives only those of the source's rows whose keys are asked for."""

    def narrowed(table: Table, alias: str) -> exp.Expr:
        if table is source and (wanted := context.wanted(source, alias)):
            return sql.subquery(sql.select([exp.Star()], read(table, alias), where=wanted), alias)
        return read(table, alias)

    return narrowed


def is_timed(schema: Schema, table: Table, *columns: str) -> bool:
    """Whether these columns of a row become known at some time, by the row's own or by its parents'."""
    return any(interval.starts for interval in table_interval(schema, table.name, *columns).with_ancestors())
