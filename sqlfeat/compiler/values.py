"""How a column is read, so that every engine sees the same number, code or time."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.sql import Dialect
from sqlfeat.features.model import Condition
from sqlfeat.schema.model import Column, Constant, Type
from sqlfeat.schema.spans import DAY, in_largest_unit

NAIVE = "timestampntz"
_PLAIN_TYPES = {
    Type.INTEGER: "bigint",
    Type.DECIMAL: "double",
    Type.FLOAT: "double",
    Type.TEXT: "text",
    Type.UUID: "uuid",
    Type.TIMESTAMP: NAIVE,
}


def stored(column: Column, alias: str | None = None) -> exp.Expr:
    """The value itself, in the plain variant of its type."""
    value = sql.column(column.name, alias)
    return (
        sql.cast(value, _PLAIN_TYPES[column.type]) if column.cast and column.type in _PLAIN_TYPES else value
    )


def number(column: Column, alias: str | None, dialect: Dialect) -> exp.Expr:
    """The value as a DOUBLE: times and intervals in days, and NULL for NaN and infinity."""
    value: exp.Expr = sql.column(column.name, alias)
    if column.type.is_temporal:
        return days(instant(column, alias, dialect), dialect)
    if column.type is Type.INTERVAL:
        length = _interval_seconds(sql.plus(value, _NO_TIME))
        return sql.divided(length, sql.literal(DAY)) if dialect == "spark" else days(value, dialect)
    if column.type is Type.BOOLEAN:
        value = sql.cast(value, "int")
    if column.type is not Type.FLOAT or column.cast:
        value = sql.cast(value, "double")
    if column.type is Type.FLOAT or (column.type is Type.DECIMAL and dialect == "postgres"):
        return sql.when([sql.less(exp.Abs(this=value), sql.cast(sql.literal("Infinity"), "double"))], value)
    return value


def item(column: Column, alias: str | None, dialect: Dialect) -> exp.Expr:
    """The value as something to compare for equality."""
    inexact = column.type in (Type.FLOAT, Type.DECIMAL) and (
        column.type is Type.FLOAT or dialect == "postgres"
    )
    if inexact:
        return sql.when([sql.not_null(number(column, alias, dialect))], stored(column, alias))
    return stored(column, alias)


def code(column: Column, alias: str | None, codes: Sequence[Constant]) -> exp.Expr:
    """The value's position among `codes`, from 1."""
    branches = [
        exp.If(this=constant(column, value), true=sql.literal(position))
        for position, value in enumerate(codes, start=1)
    ]
    return exp.Case(this=stored(column, alias), ifs=branches)


def constant(column: Column, value: Constant) -> exp.Expr:
    """A literal to compare with the column."""
    if isinstance(value, str) and "${" in value:
        # Spark expands ${...} even inside a literal.
        head, _, tail = value.partition("${")
        return sql.call("CONCAT", sql.literal(head + "$"), constant(column, "{" + tail))
    if isinstance(value, float) and column.type is Type.FLOAT:
        return _double(value)
    return sql.literal(value)


def _double(value: float) -> exp.Expr:
    """Engines read a long literal as a decimal, and may round it differently on the way to a DOUBLE."""
    short = float(f"{value:.12g}") == value
    return sql.literal(value) if short else sql.cast(sql.literal(repr(value)), "double")


def holds(condition: Condition, column: Column, alias: str | None, dialect: Dialect) -> exp.Expr:
    if condition.operator == "=":
        return sql.equal(stored(column, alias), constant(column, condition.value))
    compare = exp.GT if condition.operator == ">" else exp.LTE
    value = stored(column, alias) if column.type is Type.INTEGER else number(column, alias, dialect)
    return compare(this=value, expression=_double(float(condition.value)))


def in_byte_order(column: Column, alias: str | None, dialect: Dialect) -> exp.Expr:
    """The value as a sort key. Postgres would sort text by the database's language."""
    if column.type is Type.TEXT and dialect == "postgres":
        return exp.Collate(this=stored(column, alias), expression=exp.Identifier(this="C", quoted=True))
    return stored(column, alias)


def instant(column: Column, alias: str | None, dialect: Dialect) -> exp.Expr:
    """A time as a naive timestamp in UTC, whatever the connection's zone. A number stays a number."""
    value = sql.column(column.name, alias)
    if column.type is Type.DATE:
        return sql.cast(value, NAIVE)
    if column.type is not Type.TIMESTAMPTZ:
        return stored(column, alias)
    if dialect == "spark":
        return sql.operand(sql.plus(_EPOCH, sql.times(sql.call("UNIX_MICROS", value), _MICROSECOND)))
    return swap_zone(value)


def swap_zone(time: exp.Expr) -> exp.Expr:
    """A zoned timestamp as a naive one in UTC, or the reverse."""
    return sql.call("TIMEZONE", sql.literal("UTC"), time)


def moment(time: datetime | float) -> exp.Expr:
    """A literal to compare with an `instant`."""
    if not isinstance(time, datetime):
        return sql.literal(time)
    naive = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return sql.cast(sql.literal(naive.isoformat(sep=" ")), NAIVE)


_EPOCH = moment(datetime(1970, 1, 1))
_NO_TIME = exp.Interval(this=sql.literal("0"), unit=exp.Var(this="SECOND"))
_MICROSECOND = exp.Interval(this=sql.literal("0.000001"), unit=exp.Var(this="SECOND"))


def seconds(time: exp.Expr, dialect: Dialect) -> exp.Expr:
    """Seconds since 1970, as a DOUBLE."""
    if dialect == "spark":
        # TIMESTAMPDIFF goes by way of the session's zone, where some times of day do not exist.
        return _interval_seconds(sql.minus(time, _EPOCH))
    # On Postgres, EXTRACT gives a NUMERIC, which is several times slower.
    return (
        sql.call("EPOCH", time) if dialect == "duckdb" else sql.call("DATE_PART", sql.literal("epoch"), time)
    )


def _interval_seconds(interval: exp.Expr) -> exp.Expr:
    """Spark casts an interval to a number of its last unit, which must therefore be the second."""
    return sql.cast(sql.cast(interval, "decimal(38, 6)"), "double")


def days(time: exp.Expr, dialect: Dialect) -> exp.Expr:
    return sql.divided(seconds(time, dialect), sql.literal(DAY))


def shifted(time: exp.Expr, span: float, temporal: bool) -> exp.Expr:
    """An instant, later by a span, or earlier by a negative one."""
    if not span:
        return time
    length = sql.literal(abs(span))
    if temporal:
        count, unit = in_largest_unit(abs(span))
        length = exp.Interval(this=sql.literal(str(count)), unit=exp.Var(this=unit.upper()))
    return (sql.plus if span > 0 else sql.minus)(time, length)


def date_of(time: exp.Expr) -> exp.Expr:
    return sql.cast(time, "date")


def end_of_day(time: exp.Expr) -> exp.Expr:
    """The last microsecond of the day that starts at an instant."""
    return sql.plus(time, exp.Interval(this=sql.literal("86399.999999"), unit=exp.Var(this="SECOND")))


def calendar_part(time: exp.Expr, part: str, dialect: Dialect) -> exp.Expr:
    weekday = "DAYOFWEEK_ISO" if dialect == "spark" else "ISODOW"
    return sql.call("DATE_PART", sql.literal((weekday if part == "weekday" else part).lower()), time)


def one_in(step: int, columns: Sequence[exp.Expr], dialect: Dialect, turn: int = 0) -> exp.Expr:
    """A test that about one row in `step` passes, the same each time. Every row passes in one `turn`."""
    hashed = sql.call("HASH" if dialect == "duckdb" else "XXHASH64", *columns)
    if dialect == "postgres":
        hashed = sql.call("HASHTEXT", sql.call("CONCAT", *columns))
    return sql.equal(exp.Abs(this=exp.Mod(this=hashed, expression=sql.literal(step))), sql.literal(turn))
