"""Arrow to and from Postgres, a column at a time.

Each row comes as one binary value, `record_send(ROW(...))`: a count, then for each field its type, its length
and its bytes. numpy steps through all rows' fields together, so no Python object is made for a value.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from psycopg.postgres import types
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.engines.base import call

_DAYS_TO_2000 = 10_957
_MICROSECONDS_TO_2000 = _DAYS_TO_2000 * 86_400_000_000
_NUMERIC = types["numeric"].oid
# A type's layout, its type in Arrow, and the origin of its values. Any other type travels as text.
_FIXED_WIDTH = {
    types[name].oid: layout
    for name, layout in {
        "bool": ("?", pa.bool_(), 0),
        "int2": (">i2", pa.int16(), 0),
        "int4": (">i4", pa.int32(), 0),
        "int8": (">i8", pa.int64(), 0),
        "float4": (">f4", pa.float32(), 0),
        "float8": (">f8", pa.float64(), 0),
        "time": (">i8", pa.time64("us"), 0),
        "date": (">i4", pa.date32(), _DAYS_TO_2000),
        "timestamp": (">i8", pa.timestamp("us"), _MICROSECONDS_TO_2000),
        "timestamptz": (">i8", pa.timestamp("us", "UTC"), _MICROSECONDS_TO_2000),
    }.items()
}
_INTERVAL, _BYTES = types["interval"].oid, types["bytea"].oid
_ARRAY_TYPES = (
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_integer, "bigint"),
    (pa.types.is_floating, "double"),
    (pa.types.is_decimal, "decimal"),
    (pa.types.is_date, "date"),
    (lambda kind: pa.types.is_timestamp(kind) and kind.tz, "timestamptz"),
    (pa.types.is_timestamp, "timestampntz"),
    (pa.types.is_interval, "interval"),
)


@dataclass(frozen=True)
class ResultColumn:
    """A column of a result, as the server describes it."""

    name: str
    oid: int
    modifier: int

    @property
    def arrow_type(self) -> pa.DataType:
        if self.oid in _FIXED_WIDTH:
            return _FIXED_WIDTH[self.oid][1]
        if self.oid == _NUMERIC:
            return decimal_type(self.modifier) or pa.float64()
        return {_INTERVAL: pa.month_day_nano_interval(), _BYTES: pa.binary()}.get(self.oid, pa.string())


def decimal_type(modifier: int) -> pa.DataType | None:
    """None for a NUMERIC of no stated length, or one that is too long for Arrow."""
    precision, scale = divmod(modifier - 4, 1 << 16)
    return pa.decimal128(precision, scale) if 0 <= scale <= precision <= 38 else None


def arrow_schema(fields: Sequence[ResultColumn]) -> pa.Schema:
    return pa.schema([(field.name, field.arrow_type) for field in fields])


def as_records(query: exp.Expr, fields: Sequence[ResultColumn]) -> exp.Select:
    """The query, with each row packed into one value."""
    names = [f"c{position}" for position in range(len(fields))]
    values = [
        sql.column(name)
        if field.oid in _FIXED_WIDTH or field.oid in (_INTERVAL, _BYTES)
        else sql.cast(sql.column(name), "text")
        for name, field in zip(names, fields, strict=True)
    ]
    alias = exp.TableAlias(this=sql.name("result"), columns=[sql.name(name) for name in names])
    return sql.select([call("RECORD_SEND", call("ROW", *values))], exp.Subquery(this=query, alias=alias))


def decode(records: Sequence[bytes], fields: Sequence[ResultColumn]) -> pa.RecordBatch:
    data = b"".join([*records, bytes(16)])  # padded, since a NULL's place is read like any other
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    at = np.cumsum(sizes) - sizes + 4
    columns = []
    for field in fields:
        lengths = _read(data, ">i4", at + 4)
        at += 8
        missing, lengths = lengths < 0, np.maximum(lengths, 0)
        columns.append(_values(field, data, at, lengths, missing))
        at += lengths
    return pa.RecordBatch.from_arrays(columns, schema=arrow_schema(fields))


def _read(data: bytes, layout: str, positions: NDArray[np.int64]) -> NDArray[np.int64]:
    """The value of this layout that starts at each position."""
    kind = np.dtype(layout)
    at_every_byte = np.ndarray((len(data) - kind.itemsize + 1,), kind, data, strides=(1,))
    return at_every_byte[positions].astype(kind.newbyteorder("="))


def _values(
    field: ResultColumn,
    data: bytes,
    at: NDArray[np.int64],
    lengths: NDArray[np.int64],
    missing: NDArray[np.bool_],
) -> pa.Array:
    if field.oid in _FIXED_WIDTH:
        layout, kind, origin = _FIXED_WIDTH[field.oid]
        values = _read(data, layout, at)
        if origin:  # Arrow has no infinite times
            limits = np.iinfo(values.dtype)
            missing = missing | (values == limits.min) | (values == limits.max)
            values = values + origin
        return pa.array(values, mask=missing).view(kind)
    if field.oid == _INTERVAL:
        parts = _read(data, ">i4", at + 12), _read(data, ">i4", at + 8), _read(data, ">i8", at) * 1000
        return pa.array(zip(*(part.tolist() for part in parts), strict=True), field.arrow_type, mask=missing)

    ends = np.cumsum(lengths)
    offsets = np.concatenate([[0], ends]).astype(np.int32)
    content = np.frombuffer(data, np.uint8)[np.repeat(at - offsets[:-1], lengths) + np.arange(offsets[-1])]
    buffers = [pa.array(~missing).buffers()[1], pa.py_buffer(offsets), pa.py_buffer(content)]
    values = pa.Array.from_buffers(pa.binary() if field.oid == _BYTES else pa.string(), len(at), buffers)
    if pa.types.is_decimal(field.arrow_type):
        values = pc.if_else(pc.equal(values, "NaN"), None, values)
    return values.cast(field.arrow_type)


def rows_relation(schema: pa.Schema) -> exp.With:
    """A WITH clause that makes a table of one array parameter for each column. It needs no write right."""
    arrays = []
    for position, field in enumerate(schema, start=1):
        kind = next((name for matches, name in _ARRAY_TYPES if matches(field.type)), "text")
        arrays.append(sql.cast(exp.Var(this=f"${position}"), f"array<{kind}>"))
    names = [sql.name(name) for name in schema.names]
    source = exp.Table(
        this=call("UNNEST", *arrays), alias=exp.TableAlias(this=sql.name("arrays"), columns=names)
    )
    step = exp.CTE(this=sql.select([exp.Star()], source), alias=exp.TableAlias(this=sql.name(sql.ROWS)))
    return exp.With(expressions=[step])


def array_text(column: pa.ChunkedArray) -> str:
    """A column as the text of a Postgres array."""
    if pa.types.is_interval(column.type):
        spans = (s and f"{s.months} mon {s.days} day {s.nanoseconds // 1000} us" for s in column.to_pylist())
        column = pa.chunked_array([pa.array(spans, pa.string())])
    elif pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    escaped = pc.replace_substring(pc.replace_substring(column.cast(pa.string()), "\\", "\\\\"), '"', '\\"')
    items = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL").combine_chunks()
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(items)], items), ",")
    return "{" + str(joined[0].as_py()) + "}"
