"""How a column is read, so that every engine sees the same number, code or time."""

from collections.abc import Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.computed import computed
from sqlfeat.features.feature import Condition
from sqlfeat.schema.model import Column, Constant, Type
from sqlfeat.schema.spans import DAY

_PLAIN_TYPES = {
    Type.INTEGER: "bigint",
    Type.FLOAT: "double",
    Type.TEXT: "text",
    Type.UUID: "uuid",
    Type.TIMESTAMP: sql.NAIVE,
}


def typed(column: Column, alias: str | None = None) -> exp.Expr:
    """The value itself, in the plain variant of its type."""
    value = computed(column, alias)
    if column.cast and column.type is Type.DECIMAL:
        return sql.native("open_decimal", value)
    is_variant = column.cast and column.type in _PLAIN_TYPES
    return sql.cast(value, _PLAIN_TYPES[column.type]) if is_variant else value


def number(column: Column, alias: str | None = None) -> exp.Expr:
    """The value as a DOUBLE: times and intervals in days, and NULL for NaN and infinity."""
    value = computed(column, alias)
    if column.type.is_temporal:
        return _in_days(sql.native("finite_seconds", instant(column, alias)))
    if column.type is Type.INTERVAL:
        return _in_days(sql.native("interval_seconds", value))
    if column.type is Type.FLOAT:
        return sql.native("finite_float", typed(column, alias))
    return sql.cast(sql.cast(value, "int") if column.type is Type.BOOLEAN else item(column, alias), "double")


def item(column: Column, alias: str | None = None) -> exp.Expr:
    """The value as something to compare for equality."""
    if column.type is Type.DECIMAL:
        return sql.native("finite_decimal", computed(column, alias))
    return number(column, alias) if column.type is Type.FLOAT else exact(column, alias)


def exact(column: Column, alias: str | None = None) -> exp.Expr:
    """The value as a category. Only keys compare by their collation."""
    value = typed(column, alias)
    return sql.native("exact_text", value) if column.type is Type.TEXT else value


def code(column: Column, alias: str | None, codes: Sequence[Constant]) -> exp.Expr:
    """The value's position among `codes`, from 1."""
    branches = [
        exp.If(this=constant(column, value), true=sql.literal(position))
        for position, value in enumerate(codes, start=1)
    ]
    return exp.Case(this=exact(column, alias), ifs=branches)


def constant(column: Column, value: Constant) -> exp.Expr:
    """A literal to compare with the column."""
    if isinstance(value, str):
        return sql.text(value)
    if column.type in (Type.BOOLEAN, Type.INTEGER) and value in (0, 1):  # MySQL stores the one as the other
        return sql.literal(bool(value) if column.type is Type.BOOLEAN else int(value))
    return sql.double(value) if isinstance(value, float) and column.type is Type.FLOAT else sql.literal(value)


def holds(condition: Condition, column: Column, alias: str | None) -> exp.Expr:
    if isinstance(condition.value, tuple):
        return exp.In(this=exact(column, alias), expressions=[constant(column, v) for v in condition.value])
    if condition.operator == "=":
        return sql.equal(exact(column, alias), constant(column, condition.value))
    compare = exp.GT if condition.operator == ">" else exp.LTE
    value = typed(column, alias) if column.type is Type.INTEGER else number(column, alias)
    return compare(this=value, expression=sql.double(float(condition.value)))


def in_byte_order(column: Column, alias: str | None = None) -> exp.Expr:
    """The value as a sort key."""
    value = typed(column, alias)
    return sql.native("in_byte_order", value) if column.type is Type.TEXT else value


def instant(column: Column, alias: str | None = None) -> exp.Expr:
    """A time as a naive timestamp in UTC, whatever the connection's zone. A number stays a number."""
    if column.type is Type.DATE:
        return sql.cast(computed(column, alias), sql.NAIVE)
    value = typed(column, alias)
    if column.type is Type.INTEGER:
        return sql.native("whole_time", value)
    return sql.native("naive", value) if column.type is Type.TIMESTAMPTZ else value


def elapsed(column: Column, alias: str | None = None) -> exp.Expr:
    """A time in the units of spans: seconds since 1970, or its own number. NULL if it is infinite."""
    if column.type.is_temporal:
        return sql.native("finite_seconds", instant(column, alias))
    return number(column, alias)


def days(time: exp.Expr) -> exp.Expr:
    return _in_days(sql.native("seconds", time))


def _in_days(seconds: exp.Expr) -> exp.Expr:
    return sql.divided(seconds, sql.literal(DAY))


def one_in(step: int, columns: Sequence[exp.Expr], turn: int = 0) -> exp.Expr:
    """A test that about one row in `step` passes, the same each time. Every row passes in one `turn`."""
    remainder = exp.Mod(this=sql.native("hash", *columns), expression=sql.literal(step))
    return sql.equal(exp.Abs(this=remainder), sql.literal(turn))
