"""A table's rows with the instant at which each became known, for relations that are derived from them."""

from collections.abc import Mapping

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.joins import join_instances
from sqlfeat.compiler.visibility import Interval, known_at, visibility
from sqlfeat.features.model import Body, Ref
from sqlfeat.schema.model import Schema, Table


def known_rows(context: Context, read: Reader, table: Table, columns: Mapping[str, str]) -> exp.Select:
    """Some columns under new names, where none is NULL. If the rows are timed, `known` follows them."""
    interval = _interval(context.schema, table, *columns.values())
    joined = join_instances(Body((table.name,), ()), [interval], [0], read, {})
    stored = {new: values.typed(table[old], interval.alias) for new, old in columns.items()}
    tests = [*map(sql.not_null, stored.values()), *interval.holds(context, None)]
    if is_timed(context.schema, table, *columns.values()):
        stored["known"] = known_at(context, [interval])
    return sql.select(map(sql.alias, stored.values(), stored), joined.source, joined.joins, where=tests)


def is_timed(schema: Schema, table: Table, *columns: str) -> bool:
    """Whether these columns of a row become known at some time, by the row's own or by its parents'."""
    return any(interval.starts for interval in _interval(schema, table, *columns).with_ancestors())


def _interval(schema: Schema, table: Table, *columns: str) -> Interval:
    return visibility(schema, Body((table.name,), ()), [Ref(0, name) for name in columns])[0]
