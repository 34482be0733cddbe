"""Arrow to and from MySQL, a column at a time.

A row comes as one packet, with each value as text after its length. PyMySQL would make a Python object of
each value, which takes longer than the query. Here numpy steps through all rows' values together.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pymysql.constants import FIELD_TYPE, FLAG

from sqlfeat.compiler import sql

_NULL, _BINARY = 251, 63  # in place of a length, and as a character set
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
_BYTES_IN_A_PART = 2**20  # no value may be larger than `max_allowed_packet`
_LONGEST_VARCHAR = 2_000
_ARROW_TYPES = {
    **dict.fromkeys([FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.YEAR], pa.int32()),
    **dict.fromkeys([FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG, FIELD_TYPE.BIT], pa.int64()),
    **dict.fromkeys([FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE], pa.float64()),
    **dict.fromkeys([FIELD_TYPE.JSON, FIELD_TYPE.TIME, FIELD_TYPE.NULL], pa.string()),
    FIELD_TYPE.DATE: pa.date32(),
    FIELD_TYPE.DATETIME: pa.timestamp("us"),
    FIELD_TYPE.TIMESTAMP: pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class ResultColumn:
    name: str
    code: int
    arrow_type: pa.DataType


def undecoded(cursor: Any) -> list[ResultColumn]:
    """The columns of an unbuffered cursor, which from now on gives each row as one packet."""
    result = cursor._result
    result._read_row_from_packet = lambda packet: (packet.get_all_data(),)
    return [ResultColumn(field.name, field.type_code, _arrow_type(field)) for field in result.fields]


def _arrow_type(field: Any) -> pa.DataType:
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code == FIELD_TYPE.NEWDECIMAL:
        digits = max(field.length - bool(field.scale) - (not is_unsigned), field.scale, 1)
        return pa.decimal128(digits, field.scale) if digits <= 38 else pa.float64()
    if field.type_code == FIELD_TYPE.LONGLONG and is_unsigned and field.org_name and field.db:
        return pa.uint64()
    return _ARROW_TYPES.get(field.type_code, pa.binary() if field.charsetnr == _BINARY else pa.string())


def arrow_schema(fields: Sequence[ResultColumn]) -> pa.Schema:
    return pa.schema([(field.name, field.arrow_type) for field in fields])


def decode(packets: Sequence[bytes], fields: Sequence[ResultColumn]) -> pa.RecordBatch:
    data = np.frombuffer(b"".join(packets), np.uint8)
    sizes = np.fromiter(map(len, packets), np.int64, len(packets))
    at, columns = np.cumsum(sizes) - sizes, []
    for field in fields:
        first, at = data[at], at + 1
        lengths = np.where(first < _NULL, first, 0).astype(np.int64)
        for mark, width in _LENGTH_BYTES.items() if first.max() > _NULL else ():
            long = first == mark
            lengths[long] = data[at[long, None] + np.arange(width)] @ 256 ** np.arange(width)
            at[long] += width
        columns.append(_typed(field, _texts(data, at, lengths, first != _NULL)))
        at += lengths
    return pa.RecordBatch.from_arrays(columns, schema=arrow_schema(fields))


def _texts(
    data: NDArray[np.uint8], at: NDArray[np.int64], lengths: NDArray[np.int64], known: NDArray[np.bool_]
) -> pa.Array:
    """Every other value of an array whose offsets lead to each value's start and to its end."""
    offsets = np.column_stack([at, at + lengths]).ravel()
    both = pa.Array.from_buffers(
        pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    )
    return both.take(pa.array(np.arange(0, len(offsets), 2), mask=~known))


def _typed(field: ResultColumn, values: pa.Array) -> pa.Array:
    kind = field.arrow_type
    if field.code == FIELD_TYPE.BIT:
        return pa.array([bits and int.from_bytes(bits) for bits in values.to_pylist()], kind)
    if kind == pa.binary():
        return values.cast(kind)
    texts = values.view(pa.large_string())
    if pa.types.is_temporal(kind):
        texts = pc.if_else(pc.match_substring_regex(texts, "^(0000|.{4,7}-00)"), None, texts)
        return texts.cast(pa.timestamp("us")).cast(kind)
    return texts.cast(kind)


class SentRows(NamedTuple):
    """Label rows as JSON in a statement's own text, which needs no temporary table.

    Were they in a variable, the server would run each subquery on them anew for every row.
    """

    parts: list[str]  # SQL for an array of some rows
    types: dict[str, str]  # a text's has no collation yet

    @classmethod
    def of(cls, rows: pa.Table) -> "SentRows":
        types, texts = zip(*map(_sent, rows.columns), strict=True)
        listed = list(zip(*(column.to_pylist() for column in texts), strict=True))
        step = max(_BYTES_IN_A_PART * len(listed) // (sum(column.nbytes for column in texts) + 1), 1)
        parts = [_compressed(json.dumps(listed[at : at + step])) for at in range(0, len(listed) or 1, step)]
        return cls(parts, dict(zip(rows.column_names, types, strict=True)))

    def step(self, collations: Mapping[str, str], usual: str) -> str:
        """The CTE that holds them."""

        def declared(place: int, name: str, kind: str) -> str:
            if kind.startswith(("VARCHAR", "LONGTEXT")):
                collation = collations.get(name, usual)
                kind += f" CHARACTER SET {collation.partition('_')[0]} COLLATE {collation}"
            return f"`{name.replace('`', '``')}` {kind} PATH '$[{place}]'"

        columns = ", ".join(declared(place, *pair) for place, pair in enumerate(self.types.items()))
        tables = (
            f"SELECT * FROM JSON_TABLE({part}, '$[*]' COLUMNS ({columns})) AS sent" for part in self.parts
        )
        return f"{sql.ROWS} AS ({' UNION ALL '.join(tables)})"


def _compressed(text: str) -> str:
    packed = len(text).to_bytes(4, "little") + zlib.compress(text.encode(), 1)
    return f"CONVERT(UNCOMPRESS(FROM_BASE64('{b64encode(packed).decode()}')) USING utf8mb4)"


def _sent(column: pa.ChunkedArray) -> tuple[str, pa.ChunkedArray]:
    """Its type there, and its values as text. A JSON number might be rounded on the way."""
    kind, types = column.type, pa.types
    if types.is_boolean(kind) or types.is_integer(kind):
        return "BIGINT UNSIGNED" if kind == pa.uint64() else "BIGINT", (
            column.cast(pa.int8()) if types.is_boolean(kind) else column
        ).cast(pa.string())
    if types.is_floating(kind):
        return "DOUBLE", pc.if_else(pc.is_finite(column), column.cast(pa.float64()), None).cast(pa.string())
    if types.is_decimal(kind):
        return f"DECIMAL({kind.precision}, {min(kind.scale, 30)})", column.cast(pa.string())
    if types.is_date(kind):
        return "DATE", column.cast(pa.string())
    if types.is_timestamp(kind):
        return "DATETIME(6)", column.cast(pa.timestamp("us"), safe=False).cast(pa.string())
    texts = column.cast(pa.string())
    longest = pc.max(pc.utf8_length(texts)).as_py() or 1
    return f"VARCHAR({longest})" if longest <= _LONGEST_VARCHAR else "LONGTEXT", texts
