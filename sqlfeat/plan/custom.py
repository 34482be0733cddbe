"""A feature that an analyst wrote in SQL."""

from collections.abc import Mapping

from sqlglot import exp

from sqlfeat.compiler import sql as build
from sqlfeat.compiler.dialects import Dialect
from sqlfeat.compiler.written import parse_read_only
from sqlfeat.errors import InputError, suggestion
from sqlfeat.features.model import Custom
from sqlfeat.schema.model import Schema


def custom_feature(
    schema: Schema, times: Mapping[str, str | None], name: str, sql: str, dialect: Dialect
) -> Custom:
    """`times` holds the time column of each of the task's tables."""
    try:
        expression = parse_read_only(sql, dialect.name)
        if isinstance(expression, exp.Query) and (len(expression.selects) != 1 or expression.is_star):
            raise ValueError("its SELECT must return one column.")
        _check_label_columns(schema, expression)
        _check_leaks(schema, times, expression)
    except ValueError as error:
        raise InputError(f"feature {name}: {error}") from error
    if isinstance(expression, exp.Select | exp.SetOperation):
        expression = build.subquery(expression)
    return Custom(dialect.render(expression), dialect.name)


def _check_label_columns(schema: Schema, expression: exp.Expr) -> None:
    label, columns = schema.label, schema.label_table.stored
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


def _check_leaks(schema: Schema, times: Mapping[str, str | None], expression: exp.Expr) -> None:
    """Catches the plainest leaks only: SQL that looks up the target, or that never mentions the cutoff."""
    read = {table.name.lower() for table in expression.find_all(exp.Table)}
    columns = {(column.table.lower(), column.name.lower()) for column in expression.find_all(exp.Column)}
    labels, target = schema.label_table, schema.label.target
    reads_target = labels.relation.lower() in read and any(name == target.lower() for _, name in columns)
    if reads_target and not labels[target].known_at:
        raise ValueError(f"it reads the target {target}, and the task has no label_delay. Leave that out.")
    if schema.cutoff is None or ("label", schema.cutoff.name.lower()) in columns:
        return
    for table, time in times.items():
        if time and table.rpartition(".")[2].lower() in read:
            raise ValueError(
                f"it reads {table} with no regard to the cutoff, so it would see the future. "
                f"Add: {table}.{time} < label.{schema.cutoff.name}"
            )
