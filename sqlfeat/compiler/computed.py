"""Columns that are computed from a row's stored ones. A function is NULL where it cannot read its input."""

from collections.abc import Callable, Mapping
from datetime import datetime

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.schema.model import Column, Constant, Function, Type
from sqlfeat.schema.spans import DAY

_ISO_DATE = "^[1-9][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_ISO_TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ISO_ZONE = "(Z|[-+][01][0-9](:?[0-5][0-9])?)"
_NUMBER = "^-?[0-9]{1,30}([.][0-9]+)?([eE][-+]?[0-9]{1,2})?$"
_MICROSECONDS = 1_000_000  # in a second
_FARTHEST = 60_000_000_000  # seconds from 1970 that every engine can hold


def computed(column: Column, alias: str | None) -> exp.Expr:
    """The column's value, whether it is stored or computed."""
    if (expression := column.expression) is None:
        return sql.column(column.name, alias)
    return _FUNCTIONS[expression.function](
        computed(expression.input, alias), expression.input.type, *expression.arguments
    )


def stored_bound(column: Column, alias: str, moment: exp.Expr, is_upper: bool) -> list[exp.Expr]:
    """A looser test of a decoded time against an instant, on its stored column: one that an index can use."""
    if (expression := column.expression) is None:
        return []
    while expression.input.expression:
        expression = expression.input.expression
    source, sign = expression.input, 1 if is_upper else -1
    # Two days cover any zone, and the rounding of a date.
    beyond = sql.shifted(moment, sign * 2 * DAY) if column.type.is_temporal else moment
    match expression.function:
        case "epoch":
            seconds = sql.plus(sql.native("seconds", moment), sql.literal(sign))
            per_second = sql.cast(sql.literal(expression.arguments[0]), "double")
            bound = sql.cast(sql.times(seconds, per_second), "bigint")
            if column.type is Type.DATE:
                bound = sql.cast(sql.times(sql.native("seconds", beyond), per_second), "bigint")
        case "yyyymmdd":
            year, month, day = (sql.date_part(part, beyond) for part in ("year", "month", "day"))
            digits = sql.plus(sql.times(year, sql.literal(10_000)), sql.times(month, sql.literal(100)))
            bound = sql.cast(sql.plus(digits, day), "int")
        case "iso_date" | "iso_timestamp":
            bound = sql.cast(sql.cast(beyond, "date"), "text")
        case "date" | "unless" if source.type is not Type.TIMESTAMPTZ:
            bound = beyond
        case "naive":
            bound = sql.native("zoned", beyond)
        case _:
            return []
    stored = sql.column(source.name, alias)
    return [sql.at_most(stored, bound) if is_upper else sql.at_least(stored, bound)]


def _epoch(value: exp.Expr, kind: Type, per_second: int) -> exp.Expr:
    whole = sql.cast(value, "bigint")
    if per_second > _MICROSECONDS:
        micro = sql.cast(
            exp.IntDiv(this=whole, expression=sql.literal(per_second // _MICROSECONDS)), "bigint"
        )
    elif kind is Type.INTEGER:
        micro = sql.times(whole, sql.literal(_MICROSECONDS // per_second))
    else:
        scaled = sql.times(sql.cast(value, "double"), sql.literal(_MICROSECONDS // per_second))
        micro = sql.cast(exp.Floor(this=scaled), "bigint")
    farthest = min(_FARTHEST * per_second, 9 * 10**18)
    return sql.when([sql.between(value, -farthest, farthest)], sql.native("from_microseconds", micro))


def _yyyymmdd(value: exp.Expr, kind: Type) -> exp.Expr:
    def digits(below: int, above: int) -> exp.Expr:
        rest = exp.Mod(this=sql.cast(value, "int"), expression=sql.literal(below))
        return sql.cast(exp.IntDiv(this=sql.operand(rest), expression=sql.literal(above)), "int")

    year, month, day = digits(10**8, 10_000), digits(10_000, 100), digits(100, 1)
    # From the month's first day, since a day that the month lacks would fail the statement.
    first = exp.DateFromParts(year=year, month=month, day=sql.literal(1))
    date = sql.plus(first, sql.minus(day, sql.literal(1)))
    valid = sql.when([sql.between(month, 1, 12), sql.between(day, 1, 31)], date)
    return sql.when([sql.between(value, 1000_01_01, 9999_12_31)], valid)


def _iso_date(value: exp.Expr, kind: Type) -> exp.Expr:
    day = sql.substring(value, sql.literal(1), sql.literal(10))
    return sql.when([sql.matches(value, _ISO_DATE)], sql.native("parse_date", day))


def _iso_timestamp(value: exp.Expr, kind: Type) -> exp.Expr:
    zoned = sql.native("naive", sql.native("parse_zoned_timestamp", value))
    return sql.case(
        (sql.matches(value, f"{_ISO_DATE}({_ISO_TIME})?$"), sql.native("parse_timestamp", value)),
        (sql.matches(value, f"{_ISO_DATE}{_ISO_TIME}{_ISO_ZONE}$"), zoned),
    )


def _unless(value: exp.Expr, kind: Type, *sentinels: Constant) -> exp.Expr:
    for sentinel in sentinels:
        constant = sql.literal(sentinel)
        if kind.is_temporal:
            constant = sql.moment(datetime.fromisoformat(str(sentinel)))
            constant = sql.cast(constant.this, "date") if kind is Type.DATE else constant
        value = exp.Nullif(this=value, expression=constant)
    return value


def _json(value: exp.Expr, kind: Type, *keys: str) -> exp.Expr:
    value = sql.native("parse_json", value)
    for key in keys:
        value = sql.native("json_field", value, sql.text(key))
    return sql.native("json_text", value)


def _number(value: exp.Expr, kind: Type) -> exp.Expr:
    return sql.when([sql.matches(value, _NUMBER)], sql.cast(value, "double"))


_FUNCTIONS: Mapping[Function, Callable[..., exp.Expr]] = {
    "epoch": _epoch,
    "yyyymmdd": _yyyymmdd,
    "iso_date": _iso_date,
    "iso_timestamp": _iso_timestamp,
    "naive": lambda value, _: sql.native("naive", value),
    "date": lambda value, _: sql.cast(value, "date"),
    "unless": _unless,
    "lower": lambda value, _: exp.Lower(this=sql.cast(value, "text")),
    "rtrim": lambda value, _: exp.Trim(this=sql.cast(value, "text"), position="TRAILING"),
    "length": lambda value, _: exp.Length(this=value),
    "json": _json,
    "number": _number,
}
