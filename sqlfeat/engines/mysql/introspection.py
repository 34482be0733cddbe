"""What MySQL or MariaDB declares, as far as the user may read it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from sqlfeat.engines.mysql.wire import ResultColumn
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Column, Link, Table, Type

# A BOOLEAN is a TINYINT(1), which may hold any small number.
_PLAIN_TYPES = {
    **dict.fromkeys(["tinyint", "smallint", "mediumint", "int", "bigint"], Type.INTEGER),
    **dict.fromkeys(["char", "varchar", "tinytext", "text", "mediumtext", "longtext"], Type.TEXT),
    "decimal": Type.DECIMAL,
    "double": Type.FLOAT,
    "date": Type.DATE,
    "datetime": Type.TIMESTAMP,
    "timestamp": Type.TIMESTAMPTZ,
}
_VARIANT_TYPES = {
    **dict.fromkeys(["enum", "set", "uuid", "inet4", "inet6"], Type.TEXT),
    **dict.fromkeys(["year", "bit"], Type.INTEGER),
    "float": Type.FLOAT,
}
_OF_RESULTS = (
    (pa.types.is_integer, Type.INTEGER),
    (pa.types.is_decimal, Type.DECIMAL),
    (pa.types.is_floating, Type.FLOAT),
    (pa.types.is_string, Type.TEXT),
    (pa.types.is_date, Type.DATE),
    (lambda kind: pa.types.is_timestamp(kind) and kind.tz, Type.TIMESTAMPTZ),
    (pa.types.is_timestamp, Type.TIMESTAMP),
)

Records = Iterable[tuple[Any, ...]]


def described(field: ResultColumn) -> Column:
    return Column(
        field.name, next((kind for test, kind in _OF_RESULTS if test(field.arrow_type)), Type.OTHER)
    )


def catalog_of(columns: Records, keys: Records, current: str) -> Catalog:
    tables = {
        f"{namespace}.{relation}": Table(
            f"{namespace}.{relation}", tuple(_column(name, kind) for _, _, name, kind, _ in own), namespace
        )
        for (namespace, relation), own in groupby(columns, lambda row: row[:2])
    }

    def can_read(table: str, names: Iterable[str]) -> bool:
        return table in tables and all(name in tables[table].by_name for name in names)

    links, unique = set(), defaultdict[str, tuple[tuple[str, ...], ...]](tuple)
    for (table, constraint, parent), parts in groupby(keys, lambda row: row[:3]):
        own, referenced = zip(*(part[3:] for part in parts), strict=True)
        if not can_read(table, own):
            continue
        if constraint == "PRIMARY":
            tables[table] = replace(tables[table], key=own)
        elif parent is None:
            unique[table] += (own,)
        elif can_read(parent, referenced):
            links.add(Link(table, own, parent, referenced))
    on_path = frozenset(name for name, table in tables.items() if table.namespace == current)
    return Catalog(tuple(tables.values()), tuple(sorted(links)), on_path, dict(unique))


def _column(name: str, kind: str) -> Column:
    if kind in _VARIANT_TYPES:
        return Column(name, _VARIANT_TYPES[kind], cast=True)
    return Column(name, _PLAIN_TYPES.get(kind, Type.OTHER))
