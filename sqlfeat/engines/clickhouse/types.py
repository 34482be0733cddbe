"""ClickHouse's types: what we take each for, and Arrow to and from them."""

import re
from base64 import b64encode

import pyarrow as pa
import pyarrow.compute as pc

from sqlfeat.compiler import sql
from sqlfeat.schema.model import Column, Type

_PLAIN_TYPES = {
    "Bool": Type.BOOLEAN,
    "Int64": Type.INTEGER,
    "Decimal": Type.DECIMAL,
    "Float64": Type.FLOAT,
    "String": Type.TEXT,
    "UUID": Type.UUID,
    "Date": Type.DATE,
    "Date32": Type.DATE,
}
_VARIANT_TYPES = {
    **{f"{sign}Int{bits}": Type.INTEGER for sign in ("", "U") for bits in (8, 16, 32)},
    # No signed integer holds every hash that is stored in one of these.
    "UInt64": Type.DECIMAL,
    **dict.fromkeys(["Enum8", "Enum16", "FixedString", "IPv4", "IPv6"], Type.TEXT),
    "Float32": Type.FLOAT,
}
_WRAPPED = re.compile(r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", re.DOTALL)
_ENUM_MEMBER = re.compile(r"'((?:\\.|[^'\\])*)' = (-?\d+)", re.DOTALL)
_SENT = (
    (pa.types.is_boolean, pa.bool_(), "Bool"),
    (pa.types.is_uint64, pa.uint64(), "UInt64"),
    (pa.types.is_integer, pa.int64(), "Int64"),
    (pa.types.is_floating, pa.float64(), "Float64"),
    (pa.types.is_date, pa.date32(), "Date32"),
    (pa.types.is_timestamp, pa.timestamp("us"), "DateTime64(6, 'UTC')"),
)


def column_of(name: str, declared: str, server_zone: str) -> Column:
    """Every time is an instant. One that is shown in UTC is taken for a naive one."""
    declared = _bare(declared)
    kind = declared.partition("(")[0]
    if kind in ("DateTime", "DateTime64"):
        zone = declared.split("'")[1] if "'" in declared else server_zone
        return Column(name, Type.TIMESTAMP if zone in ("UTC", "Etc/UTC") else Type.TIMESTAMPTZ)
    if kind in _VARIANT_TYPES:
        return Column(name, _VARIANT_TYPES[kind], cast=True)
    return Column(name, _PLAIN_TYPES.get(kind, Type.OTHER))


def may_mislead(kind: pa.DataType) -> bool:
    """Whether Arrow gives this type for another: a DateTime, an Enum or a FixedString."""
    return kind in (pa.uint32(), pa.int8(), pa.int16()) or pa.types.is_fixed_size_binary(kind)


def as_declared(values: pa.ChunkedArray, declared: str, server_zone: str) -> pa.ChunkedArray:
    declared = _bare(declared)
    if declared.startswith("DateTime") and values.type == pa.uint32():
        zone = declared.split("'")[1] if "'" in declared else server_zone
        return values.cast(pa.int64()).cast(pa.timestamp("s", zone))
    if declared.startswith("Enum"):
        names, numbers = zip(*_ENUM_MEMBER.findall(declared), strict=True)
        places = pc.index_in(values, pa.array(map(int, numbers), values.type))
        return pa.array([re.sub(r"\\(.)", r"\1", name) for name in names]).take(places)
    if declared.startswith("FixedString"):
        return pc.utf8_rtrim(values.cast(pa.binary()).cast(pa.string()), "\0")
    return values


def as_usual(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """As the other engines give it."""
    kind = values.type
    if pa.types.is_timestamp(kind):
        return values.cast(
            pa.timestamp("us", None if kind.tz in (None, "UTC", "Etc/UTC") else "UTC"), safe=False
        )
    if kind == pa.uuid():
        return pa.chunked_array([pa.array([each and str(each) for each in values.to_pylist()], pa.string())])
    return values


def rows_step(rows: pa.Table) -> str:
    """A CTE that holds the rows in its own text. That needs no session, and no right to make a table."""
    columns, declared = [], list[str]()
    for field, values in zip(rows.schema, rows.columns, strict=True):
        kind, name = next(
            ((kind, name) for test, kind, name in _SENT if test(field.type)), (pa.string(), "String")
        )
        if pa.types.is_decimal(field.type):
            kind, name = field.type, f"Decimal({field.type.precision}, {field.type.scale})"
        columns.append(values.cast(kind, safe=False))
        declared.append(f"c{len(declared)} Nullable({name})")
    sent = pa.table(columns, [text.split()[0] for text in declared]).combine_chunks()
    with pa.ipc.new_stream(
        stream := pa.BufferOutputStream(), sent.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_table(sent)
    named = (
        sql.alias(sql.column(old), new) for old, new in zip(sent.column_names, rows.column_names, strict=True)
    )
    data = f"base64Decode('{b64encode(stream.getvalue()).decode()}')"
    source = f"format(ArrowStream, $${', '.join(declared)}$$, {data})"
    return f"{sql.ROWS} AS ({sql.select(named).sql('clickhouse')} FROM {source})"


def _bare(declared: str) -> str:
    while inner := _WRAPPED.fullmatch(declared):
        declared = inner[1]
    return declared
