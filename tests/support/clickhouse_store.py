"""A database in ClickHouse's engine, which runs in this process."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from uuid import uuid4

import clickhouse_connect
import pyarrow as pa
import sqlglot

from tests.support.clickhouse_bridge import bridged
from tests.support.stores import ArrowStore, rows_of

TYPES = {"bool": "Bool", "double": "Float64", "float": "Float32", "date32[day]": "Date32", "string": "String"}
ZONE = "America/New_York"  # of zoned times. Its clocks change.


class ClickHouseStore(ArrowStore):
    dialect = "clickhouse"

    def __init__(self, client, url: str) -> None:
        self.client, self.source, self.schemas = client, url, []

    def connection(self, zone: str = "UTC"):
        return nullcontext(self.client)

    def sql(self, text: str, zone: str = ZONE) -> list[tuple]:
        """With its default settings, but for those that exported SQL asks for."""
        settings, rows = {"session_timezone": zone, "max_query_size": 10**9, "mutations_sync": 1}, []
        for statement in [text] if "SETTINGS" in text else filter(str.strip, text.split(";")):
            if statement.split()[0] in ("SELECT", "WITH", "--"):
                data = self.client.raw_query(statement, settings=settings, fmt="ArrowStream")
                found = pa.ipc.open_stream(data).read_all()
                naive = [
                    c.cast(pa.timestamp("us")) if getattr(c.type, "tz", "") == "UTC" else c
                    for c in found.columns
                ]
                self.column_names, rows = found.column_names, rows_of(pa.table(naive, found.column_names))
            else:
                self.schemas += re.findall(r"CREATE SCHEMA (\S+)", statement)
                self.client.command(_as_mutation(statement), settings=settings)
        return rows

    def store(self, name: str, table: pa.Table, constraints: list[str]) -> None:
        quoted = (
            sqlglot.exp.to_identifier(each, quoted=True).sql(self.dialect) for each in table.column_names
        )
        columns = ", ".join(
            f"{each} Nullable({_type(field.type)})" for each, field in zip(quoted, table.schema, strict=True)
        )
        engine = "MergeTree ORDER BY tuple()" if len(table) > 10_000 else "Memory"
        self.client.command(f"CREATE TABLE {name} ({columns}) ENGINE = {engine}")
        with pa.ipc.new_stream(stream := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        self.client.raw_insert(name, insert_block=stream.getvalue().to_pybytes(), fmt="ArrowStream")


def _as_mutation(statement: str) -> str:
    """ClickHouse's spelling of the edits that tests make."""
    if re.match(r"\s*UPDATE", statement) and "WHERE" not in statement:
        statement += " WHERE 1"
    for usual, own in {
        r"UPDATE (\S+) SET": r"ALTER TABLE \1 UPDATE",
        r"DELETE FROM (\S+)$": r"TRUNCATE \1",
        r"DELETE FROM (\S+)": r"ALTER TABLE \1 DELETE",
        r"ALTER TABLE (\S+) RENAME TO": r"RENAME TABLE \1 TO",
        "CREATE SCHEMA": "CREATE DATABASE",
    }.items():
        statement = re.sub(f"^{usual}", own, statement.strip())
    return statement


def _type(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return f"DateTime64(6, '{ZONE if kind.tz else 'UTC'}')"
    if pa.types.is_decimal(kind):
        return f"Decimal({kind.precision}, {kind.scale})"
    return (
        str(kind).replace("int", "Int").replace("uI", "UI") if pa.types.is_integer(kind) else TYPES[str(kind)]
    )


@contextmanager
def new_clickhouse_database() -> Iterator[ClickHouseStore]:
    name = f"test_{uuid4().hex}"
    with clickhouse_connect.get_client(interface="chdb") as first:
        first.command(f"CREATE DATABASE {name}")
        try:
            with (
                clickhouse_connect.get_client(interface="chdb", database=name) as client,
                clickhouse_connect.get_client(interface="chdb", database=name) as second,
                bridged(client, second) as url,
            ):
                yield (store := ClickHouseStore(client, url))
        finally:
            for each in (name, *store.schemas):
                first.command(f"DROP DATABASE {each}")
