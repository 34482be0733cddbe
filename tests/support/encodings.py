"""Stores a random database's values in disguise, for computed columns to read back.

The oracle sees the true values. Only the database holds the disguise, which is made here in Python.
"""

import json
import math
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from random import Random
from typing import Any

from sqlfeat.schema.model import Column, Role, Schema, Type

EPOCH, NEVER = datetime(1970, 1, 1), datetime(1900, 1, 1)


def with_disguises(random: Random, schema: Schema, share: float) -> Schema:
    """The label table's keys stay as they are, since tests find rows by them."""
    return schema.with_tables(
        table.with_columns(_disguised(random, column) for column in table.columns if random.random() < share)
        for table in schema.tables
        if not table.derivation
    )


def without_json(schema: Schema) -> Schema:
    def plain(column: Column) -> Column:
        is_json = column.expression and column.name in ("kind", "amount")
        return replace(column, expression=None) if is_json else column

    return schema.with_tables(table.with_columns(map(plain, table.columns)) for table in schema.tables)


def _disguised(random: Random, column: Column) -> Column:
    def stored(kind: Type) -> Column:
        return replace(column, type=kind)

    whole, text, stamp, day = stored(Type.INTEGER), stored(Type.TEXT), Type.TIMESTAMP, Type.DATE
    ways = []
    if column.type is stamp:
        ways = [whole.through("epoch", stamp, per_second) for per_second in (10**6, 10**9)]
        ways += [text.through("iso_timestamp", stamp), column.through("unless", stamp, NEVER.isoformat())]
        ways += [stored(Type.TIMESTAMPTZ).through("naive", stamp).through("unless", stamp, NEVER.isoformat())]
    elif column.type is day:
        epochs = [whole.through("epoch", stamp, 1), stored(Type.FLOAT).through("epoch", stamp, 1000)]
        ways = [way.through("date", day) for way in (*epochs, stored(stamp))]
        ways += [whole.through("yyyymmdd", day), text.through("iso_date", day)]
    elif column.role is Role.IDENTIFIER and column.type is Type.TEXT:
        ways = [column.through("rtrim", Type.TEXT)]
    elif column.name == "grade":
        ways = [text.through("length", Type.INTEGER)]
    elif column.name == "kind":
        ways = [text.through("json", Type.TEXT, "a b", "c")]
    elif column.name == "amount":
        ways = [text.through("json", Type.TEXT, "a b", "c").through("number", Type.FLOAT)]
    return random.choice(ways or [column])


def disguise(value: Any, column: Column, variant: int) -> Any:
    """What to store, so that the column reads as the value."""
    if (expression := column.expression) is None:
        is_zoned = column.type is Type.TIMESTAMPTZ and value is not None
        return f"{value + timedelta(hours=9)}+09:00" if is_zoned else value
    function, arguments = expression.function, expression.arguments
    if value is None:
        unreadable = {
            "unless": NEVER,
            "yyyymmdd": 20241301,
            "iso_date": "",
            "iso_timestamp": "never",
            "json": "{}",
        }
        return disguise(unreadable.get(function) if variant % 2 else None, expression.input, variant)
    match function:
        case "epoch":
            value = (value - EPOCH) // timedelta(microseconds=1) * arguments[0] // 10**6
        case "yyyymmdd":
            value = int(f"{value:%Y%m%d}")
        case "iso_date":
            value = date.isoformat(value)
        case "iso_timestamp":
            west = f"{value - timedelta(hours=5, minutes=30)}-05:30"
            value = (str(value), value.isoformat(), f"{value.isoformat()}Z", west)[variant % 4]
        case "date":
            value = datetime.combine(value, time.min)
        case "rtrim":
            value += " " * (variant % 3)
        case "length":
            value = "é" * value
        case "json":
            value = json.dumps({"c": 1, "a b": {"c": value}})
        case "number":
            value = repr(value) if math.isfinite(value) else "n/a"
    return disguise(value, expression.input, variant)
