"""Columns that are computed from a row's stored ones. A function is NULL where it cannot read its input."""

import string
from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.compiler.parsing import time_in_pattern, written_number
from sqlfeat.schema.instants import parse_instant
from sqlfeat.schema.model import Column, Constant, Expression, Function, Type
from sqlfeat.schema.spans import DAY

TEXT_READ = 2_000  # the characters of a text in which words are sought

_ISO_DATE = "^[1-9][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_ISO_TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ISO_ZONE = "(Z|[-+](0[0-9]|1[0-5])(:?[0-5][0-9])?)"
_MICROSECONDS = 1_000_000  # in a second
_FARTHEST = 60_000_000_000  # seconds from 1970 that every engine can hold


def computed(column: Column, alias: str | None) -> exp.Expr:
    """The column's value, whether it is stored or computed."""
    if (expression := column.expression) is None:
        stored = sql.column(column.name, alias)
        if column.type.is_temporal:
            return sql.stored_time(stored, "date" if column.type is Type.DATE else "timestamp")
        return stored
    inner = expression.input.expression
    if expression.function == "number" and inner and inner.function == "json":
        # A number needs no common spelling on the way, which would also cost it some of its range.
        field = nested(inner.input, alias, list(map(str, inner.arguments)))
        return sql.native("parse_number", sql.native("json_scalar", field))
    return applied(expression, computed(expression.input, alias), expression.input.type)


def applied(expression: Expression, value: exp.Expr, kind: Type) -> exp.Expr:
    """The expression's function of a value of that type."""
    return _FUNCTIONS[expression.function](value, kind, *expression.arguments)


def nested(column: Column, alias: str | None, keys: Sequence[str]) -> exp.Expr:
    """The JSON under some keys."""
    return _nested(computed(column, alias), column.type, keys)


def beginning(text: exp.Expr) -> exp.Expr:
    return sql.substring(text, sql.literal(1), sql.literal(TEXT_READ))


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
            bound = sql.native("iso_text", sql.cast(beyond, "date"))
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


def _any_epoch(value: exp.Expr, kind: Type) -> exp.Expr:
    """10^11 is the year 5138 in seconds, and 1973 in milliseconds."""
    limits = {1: 10**11, 10**3: 10**14, 10**6: 10**17, 10**9: 9 * 10**18}
    return sql.case(*((sql.between(value, -n, n), _epoch(value, kind, unit)) for unit, n in limits.items()))


def _days(value: exp.Expr, kind: Type, at_1970: float) -> exp.Expr:
    """To the nearest millisecond, since a Julian day as a DOUBLE is off by some microseconds."""
    days = sql.minus(sql.cast(value, "double"), sql.literal(at_1970))
    milliseconds = exp.Floor(this=sql.plus(sql.times(days, sql.literal(DAY * 1000)), sql.literal(0.5)))
    micro = sql.times(sql.cast(milliseconds, "bigint"), sql.literal(1000))
    is_a_time = sql.between(value, at_1970 - _FARTHEST // DAY, at_1970 + _FARTHEST // DAY)
    return sql.when([is_a_time], sql.native("from_microseconds", micro))


def _yyyymmdd(value: exp.Expr, kind: Type) -> exp.Expr:
    whole = sql.cast(value if kind is Type.INTEGER else exp.Floor(this=value), "int")

    def digits(below: int, above: int) -> exp.Expr:
        rest = exp.Mod(this=whole, expression=sql.literal(below))
        return sql.cast(exp.IntDiv(this=sql.operand(rest), expression=sql.literal(above)), "int")

    year, month, day = digits(10**8, 10_000), digits(10_000, 100), digits(100, 1)
    # Counted from the month's first day, since a day that the month lacks would fail the statement.
    date = sql.native(
        "add_days", sql.native("make_date", year, month, sql.literal(1)), sql.minus(day, sql.literal(1))
    )
    in_its_month = sql.when([sql.equal(sql.date_part("month", date), month)], date)
    valid = sql.when([sql.between(month, 1, 12)], in_its_month)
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
            constant = sql.moment(parse_instant(str(sentinel)))
            constant = sql.cast(constant.this, "date") if kind is Type.DATE else constant
        value = exp.Nullif(this=value, expression=constant)
    return value


def _nested(value: exp.Expr, kind: Type, keys: Sequence[str]) -> exp.Expr:
    value = sql.native("parse_json" if kind is Type.TEXT else "to_json", value)
    for key in keys:
        value = sql.native("json_field", value, sql.text(key))
    return value


def _period(value: exp.Expr, kind: Type, unit: str) -> exp.Expr:
    if unit == "month":
        year, month = (sql.date_part(part, _naive(value, kind)) for part in ("year", "month"))
        return sql.cast(sql.plus(sql.times(year, sql.literal(12)), month), "bigint")
    days, to_monday = {"day": (1, 0), "week": (7, 3)}[unit]  # 1970 began on a Thursday
    return _steps(sql.plus(_elapsed(value, kind), sql.literal(to_monday * DAY)), days * DAY)


def _phase(value: exp.Expr, kind: Type, step: float, count: int) -> exp.Expr:
    def remainder(number: exp.Expr) -> exp.Expr:
        return exp.Mod(this=sql.operand(number), expression=sql.literal(count))

    # The remainder of a negative number is negative.
    return remainder(sql.plus(remainder(_steps(_elapsed(value, kind), step)), sql.literal(count)))


def _like_days(value: exp.Expr, kind: Type, step: float) -> exp.Expr:
    count = round(DAY / step)
    is_weekend = sql.between(_phase(value, kind, DAY, 7), 2, 3)  # 1970 began on a Thursday
    return sql.plus(
        _phase(value, kind, step, count), sql.when([is_weekend], sql.literal(count), sql.literal(0))
    )


def _steps(elapsed: exp.Expr, step: float) -> exp.Expr:
    return sql.cast(exp.Floor(this=sql.divided(elapsed, sql.literal(step))), "bigint")


def _elapsed(value: exp.Expr, kind: Type) -> exp.Expr:
    return (
        sql.native("finite_seconds", _naive(value, kind)) if kind.is_temporal else sql.cast(value, "double")
    )


def _naive(value: exp.Expr, kind: Type) -> exp.Expr:
    if kind is Type.TIMESTAMPTZ:
        return sql.native("naive", value)
    return sql.cast(value, sql.NAIVE) if kind is Type.DATE else value


_FUNCTIONS: Mapping[Function, Callable[..., exp.Expr]] = {
    "epoch": _epoch,
    "any_epoch": _any_epoch,
    "days": _days,
    "yyyymmdd": _yyyymmdd,
    "pattern": time_in_pattern,
    "written_number": written_number,
    "iso_date": _iso_date,
    "iso_timestamp": _iso_timestamp,
    "naive": lambda value, _: sql.native("naive", value),
    "date": lambda value, _: sql.cast(value, "date"),
    "unless": _unless,
    "lower": lambda value, _: exp.Lower(this=sql.cast(value, "text")),
    "ascii_lower": lambda value, _: sql.translate(value, string.ascii_uppercase, string.ascii_lowercase),
    "rtrim": lambda value, _: exp.Trim(this=sql.cast(value, "text"), position="TRAILING"),
    "length": lambda value, _: exp.Length(this=value),
    "json": lambda value, kind, *keys: sql.native("json_text", _nested(value, kind, keys)),
    "json_length": lambda value, kind, *keys: sql.native("json_length", _nested(value, kind, keys)),
    "number": lambda value, _: sql.native("parse_number", value),
    "period": _period,
    "phase": _phase,
    "like_days": _like_days,
    "month": lambda value, kind: sql.date_part("month", _naive(value, kind)),
}
