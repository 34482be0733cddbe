"""Several tables of events as one."""

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.context import Context, Reader
from sqlfeat.compiler.derived.known import KNOWN, known_rows
from sqlfeat.schema.derivations import Activity
from sqlfeat.schema.model import Table


def query(activity: Activity, table: Table, context: Context, read: Reader) -> exp.Query:
    parts = (
        known_rows(context, read, context.schema[name], {"entity": column}) for name, column in activity.parts
    )
    columns = map(sql.alias, map(sql.column, ("entity", KNOWN)), table.stored)
    return sql.select(columns, sql.subquery(sql.union_all(parts), "events"), distinct=True)
