"""Which label rows, and which of their columns, a job is asked for."""

import re

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.dialects.dialect import NUMBER
from sqlfeat.errors import InputError, suggestion
from sqlfeat.features.feature import aggregates
from sqlfeat.plan.data import PlanData
from sqlfeat.schema.model import Role, Table, Type

_CASTS = {Type.DATE: sql.NAIVE, Type.TIMESTAMP: sql.NAIVE, Type.BOOLEAN: "boolean", Type.UUID: "text"}


def equals(labels: Table, name: str, value: object) -> exp.Expr:
    """The test that a stored column of the label row has a value, which may be given as text."""
    columns = labels.stored
    if name not in columns:
        raise InputError(f"where {name}: {labels.name} has no such column. {suggestion(name, columns)}")
    column, text = columns[name], sql.text(str(value))
    stored = values.typed(column, LABEL_ALIAS)
    if value is None:
        return sql.is_null(stored)
    if column.type is Type.TIMESTAMPTZ:
        return sql.equal(stored, sql.cast(text, "timestamptz"))
    if column.type is Type.INTEGER and re.fullmatch(r"-?[0-9]{1,18}", str(value)):  # an index can find it
        return sql.equal(stored, sql.literal(int(str(value))))
    if column.type.is_number:
        if not re.fullmatch(NUMBER, str(value)):  # MySQL would take any other text for 0
            raise InputError(f"where {name} = {value}: {name} holds numbers. Give one.")
        return sql.equal(stored, sql.cast(text, "double" if column.type is Type.FLOAT else "decimal(38, 12)"))
    kind = _CASTS.get(column.type, "text")
    return sql.equal(sql.cast(stored, kind), sql.cast(text, kind))


def key_columns(plan: PlanData, rows: Table) -> list[str]:
    """The stored columns that say what a row is about: its key, or else the identifiers that join it."""
    planned = plan.schema.label_table
    joined = {name for link in plan.schema.links_from(planned.name) for name in link.child_columns}
    for aggregate in (aggregate for feature in plan.features.values() for aggregate in aggregates(feature)):
        joined.update(name for name in aggregate.body.label_columns if planned[name].role is Role.IDENTIFIER)
    linked = [column.stored.name for column in planned.columns if column.name in joined]
    choices = (rows.key, [planned[name].stored.name for name in planned.key], linked)
    present = (names for names in choices if names and all(n in rows.stored or n == rows.time for n in names))
    found = next(present, [name for name in linked if name in rows.stored])
    return [name for name in dict.fromkeys(found) if name != rows.time]
