"""A feature that an analyst wrote in SQL."""

from sqlglot import exp

from sqlfeat.compiler import sql as build
from sqlfeat.compiler.sql import Dialect
from sqlfeat.compiler.written import parse_read_only
from sqlfeat.errors import InputError, suggestion
from sqlfeat.features.model import Custom
from sqlfeat.schema.model import Schema


def custom_feature(schema: Schema, name: str, sql: str, dialect: Dialect) -> Custom:
    try:
        expression = parse_read_only(sql, dialect)
        if isinstance(expression, exp.Query) and (len(expression.selects) != 1 or expression.is_star):
            raise ValueError("its SELECT must return one column.")
        _check_label_columns(schema, expression)
        _check_cutoff(schema, expression)
    except ValueError as error:
        raise InputError(f"feature {name}: {error}") from error
    if isinstance(expression, exp.Select | exp.SetOperation):
        expression = build.subquery(expression)
    return Custom(build.render(expression, dialect), dialect)


def _check_label_columns(schema: Schema, expression: exp.Expr) -> None:
    label, columns = schema.label, schema.label_table.by_name
    for node in expression.find_all(exp.AggFunc, exp.Window):
        if not node.find_ancestor(exp.Select):
            raise ValueError(f"{node.sql()} reads other label rows. Put it in a SELECT over a table.")
    for column in expression.find_all(exp.Column):
        if not column.table and not column.find_ancestor(exp.Select):
            raise ValueError(f"{column.name} belongs to no table. The label row's is label.{column.name}.")
        if column.table == "label" and column.name in (label.target, label.split):
            raise ValueError(f"label.{column.name} is the target or the split, which no feature may read.")
        if column.table == "label" and column.name not in columns:
            raise ValueError(f"{label.table} has no column {column.name}. {suggestion(column.name, columns)}")


def _check_cutoff(schema: Schema, expression: exp.Expr) -> None:
    """Catches the plainest leak only: SQL that reads a table of events and never mentions the cutoff."""
    if schema.cutoff is None:
        return
    read = {table.name for table in expression.find_all(exp.Table)}
    timed = [table for table in schema.tables if table.time and table.relation in read]
    columns = {column.name for column in expression.find_all(exp.Column) if column.table == "label"}
    if timed and schema.cutoff.name not in columns:
        raise ValueError(
            f"it reads {timed[0].name} with no regard to the cutoff, so it would see the future. "
            f"Add: {timed[0].relation}.{timed[0].time} < label.{schema.cutoff.name}"
        )
