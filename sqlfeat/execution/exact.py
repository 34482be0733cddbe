"""Decimals of no stated length. They reach Python as floats, which would merge long identifiers."""

from collections.abc import Iterable

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.compiler.context import LABEL_ALIAS
from sqlfeat.compiler.label_rows import LabelRows
from sqlfeat.engines import Database
from sqlfeat.schema.model import Type

_FLOAT_HOLDS, _DECIMAL_HOLDS = 2**53, 1e38


def exact_columns(db: Database, rows: LabelRows, names: Iterable[str]) -> list[exp.Expr]:
    """Stored columns of `label`. Whole numbers that a float cannot hold become decimals, or else text."""
    columns: dict[str, exp.Expr] = {name: sql.column(name, LABEL_ALIAS) for name in names}
    stored = [rows.table.stored[name] for name in columns]
    if open_ended := [column for column in stored if column.type is Type.DECIMAL and column.cast]:
        numbers = [values.item(column, LABEL_ALIAS) for column in open_ended]
        parts = [part for number in numbers for part in (number, sql.minus(number, exp.Floor(this=number)))]
        greatest = (sql.cast(exp.Max(this=exp.Abs(this=part)), "double") for part in parts)
        [found] = db.fetch(sql.select(sql.numbered(greatest), rows.aliased)).to_pylist()
        sizes = [size or 0 for size in found.values()]
        for column, number, size, fraction in zip(open_ended, numbers, sizes[::2], sizes[1::2], strict=True):
            if size >= _FLOAT_HOLDS and not fraction:
                columns[column.name] = sql.cast(number, "decimal(38, 0)" if size < _DECIMAL_HOLDS else "text")
    return list(map(sql.alias, columns.values(), columns))
