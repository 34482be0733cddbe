"""A SQLite file, whose tables are read into a DuckDB in memory."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_sqlite import StatementOptions, dbapi

from sqlfeat.compiler import sql
from sqlfeat.engines.base import catalog_query
from sqlfeat.engines.duckdb import DuckDB, own_connection
from sqlfeat.errors import InputError
from sqlfeat.schema.catalog import Catalog
from sqlfeat.schema.model import Link

# SQLite stores these as text or as numbers. A column gets its declared type if all of its values fit that.
_DECLARED = {
    "BOOL": pa.bool_(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": pa.timestamp("us"),
}


class SQLite(DuckDB):
    def __init__(self, path: Path) -> None:
        frames, self._unread = {}, {}
        try:
            with dbapi.connect(f"{path.absolute().as_uri()}?mode=ro") as source, source.cursor() as cursor:
                self._keys = cursor.execute(catalog_query("sqlite_keys")).fetchall()
                for (name,) in cursor.execute(catalog_query("sqlite_tables")).fetchall():
                    try:
                        frames[name] = _read(cursor, name)
                    except (dbapi.Error, OSError, pa.ArrowException) as error:
                        self._unread[name] = f"SQLite cannot read it: {error}."
        except dbapi.Error as error:
            raise InputError(f"database {path}: {str(error).rstrip('.')}. Copy or export it again.") from None
        super().__init__(*own_connection(), frames)

    def catalog(self) -> Catalog:
        catalog = super().catalog()
        tables = {table.relation.lower(): table for table in catalog.tables}
        ends = defaultdict[tuple[str, int, str], list[tuple[str, str | None]]](list)
        for table, number, parent, column, referenced in self._keys:
            ends[table.lower(), number, (parent or "").lower()].append((column, referenced))
        links = []
        for (name, _, parent), pairs in sorted(ends.items(), key=lambda end: bool(end[0][2])):
            own, referenced = zip(*pairs, strict=True)
            with suppress(KeyError):  # SQLite never checks that what a key names is there
                if parent:
                    theirs = tables[parent].spelt(referenced) if all(referenced) else tables[parent].key
                    links.append(
                        Link(tables[name].name, tables[name].spelt(own), tables[parent].name, theirs)
                    )
                else:
                    tables[name] = replace(tables[name], key=tables[name].spelt(own))
        # Nor does it check that a parent's columns are unique.
        by_name = {table.name: table for table in tables.values()}
        links = [link for link in links if by_name[link.parent].key == link.parent_columns != ()]
        return replace(catalog, tables=tuple(tables.values()), links=tuple(links), forbidden=self._unread)


def _read(cursor: Any, name: str) -> pa.Table:
    table = sql.name(name).sql("sqlite", identify=True)
    declared = cursor.execute(
        "SELECT UPPER(type) FROM pragma_table_xinfo(?) WHERE hidden <> 1", [name]
    ).fetchall()
    [(count,)] = cursor.execute(f"SELECT COUNT(*) FROM {table}").fetchall()
    # The driver takes a column's type from the first batch, and a column may hold values of any type.
    cursor.adbc_statement.set_options(**{StatementOptions.BATCH_ROWS.value: str(max(count, 4096))})
    rows = cursor.execute(f"SELECT * FROM {table}").fetch_arrow_table()
    return pa.table(
        [_as_declared(column, kind) for column, (kind,) in zip(rows.columns, declared, strict=True)],
        rows.column_names,
    )


def _as_declared(column: pa.ChunkedArray, declared: str) -> pa.ChunkedArray:
    kind = _DECLARED.get(declared)
    if column.null_count == len(column):
        is_text = any(word in declared for word in ("CHAR", "TEXT", "CLOB"))
        return pa.chunked_array([pa.nulls(len(column), kind or (pa.string() if is_text else column.type))])
    if kind and (pa.types.is_string(column.type) or pa.types.is_boolean(kind)):
        with suppress(pa.ArrowException):
            return column.cast(kind)
    return column
