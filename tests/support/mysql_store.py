"""A database on MySQL or MariaDB. Tests write their tables and their edits as for DuckDB."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pymysql
from pymysql.constants import CLIENT

from tests.support.encodings import NEVER
from tests.support.stores import ArrowStore


class MySQLStore(ArrowStore):
    def __init__(self, dialect: str, url: str) -> None:
        self.dialect, self.source, self.schemas = dialect, url, []

    def connection(self, zone: str = "SYSTEM") -> pymysql.Connection:
        url = urlsplit(self.source)
        zone = "+00:00" if zone == "UTC" else "SYSTEM"  # no named zone is installed
        return pymysql.connect(
            host=url.hostname, port=url.port, user=url.username, password=url.password, database=url.path[1:],
            autocommit=True, client_flag=CLIENT.MULTI_STATEMENTS, local_infile=True, ssl_disabled=True,
            read_timeout=120,
            init_command=f"SET time_zone = '{zone}', sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')",
        )  # fmt: skip

    def sql(self, text: str, zone: str = "SYSTEM") -> list[tuple]:
        for schema in re.findall(r'CREATE SCHEMA "?(\w+)', text):
            self.server.sql(f"GRANT ALL ON {schema}.* TO {self.name}")
            self.schemas.append(schema)
        with self.connection(zone) as connection, connection.cursor() as cursor:
            cursor.execute(text)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            self.column_names = [column[0] for column in cursor.description or ()]
            return list(rows)

    def store(self, name: str, table: pa.Table, constraints: list[str]) -> None:
        columns = [
            f"{_quoted(field.name)} {self._type(field.type, table[field.name])}" for field in table.schema
        ]
        self.sql(f"CREATE TABLE {name} ({', '.join(columns + constraints)})")
        with TemporaryDirectory() as folder, self.connection("UTC") as connection:
            lines = pc.binary_join_element_wise(*map(_text, table.columns), "\t")
            Path(folder, "rows").write_text(
                "".join(f"{line}\n" for line in lines.to_pylist()), "utf-8", newline=""
            )
            connection.query(
                f"LOAD DATA LOCAL INFILE '{folder}/rows' INTO TABLE {name} CHARACTER SET utf8mb4"
            )
            assert not (warnings := connection.show_warnings()), warnings[0]
        if len(table) > 1_000:
            self.sql(f"ANALYZE TABLE {name}")

    def _type(self, kind: pa.DataType, values: pa.ChunkedArray) -> str:
        if pa.types.is_string(kind):
            longest = max(pc.max(pc.utf8_length(values)).as_py() or 0, 20)
            # The other engines compare keys by their bytes. A test of collations says so itself.
            collation = {"mysql": "utf8mb4_0900_bin", "mariadb": "utf8mb4_nopad_bin"}[self.dialect]
            return f"{f'VARCHAR({longest})' if longest < 500 else 'LONGTEXT'} COLLATE {collation}"
        if pa.types.is_timestamp(kind):
            return "TIMESTAMP(6) NULL" if kind.tz else "DATETIME(6)"
        if pa.types.is_decimal(kind):
            return f"DECIMAL({kind.precision}, {kind.scale})"
        names = {
            "bool": "BOOLEAN",
            "int64": "BIGINT",
            "double": "DOUBLE",
            "float": "FLOAT",
            "date32[day]": "DATE",
        }
        return "INTEGER" if kind in (pa.int8(), pa.int16(), pa.int32()) else names[str(kind)]


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """NaN and infinity cannot be stored, and features take them for NULL anyway."""
    kind = values.type
    if pa.types.is_floating(kind):
        values = pc.if_else(pc.is_finite(values), values, None)
    if pa.types.is_timestamp(kind) and kind.tz:  # nor can the time that stands for "never", in a TIMESTAMP
        values = pc.if_else(pc.equal(pc.year(values), NEVER.year), None, values)
    values = values.cast(
        pa.timestamp("us") if pa.types.is_timestamp(kind) else pa.int8() if kind == pa.bool_() else kind
    )
    values = values.cast(pa.string())
    for letter, escaped in (("\\", "\\\\"), ("\t", "\\t"), ("\n", "\\n")):
        values = pc.replace_substring(values, letter, escaped)
    return values.fill_null("\\N")


@contextmanager
def new_mysql_database(dialect: str, server_url: str) -> Iterator[MySQLStore]:
    """Its user sees no other test's database."""
    server, name, url = MySQLStore(dialect, server_url), f"test_{uuid4().hex[:20]}", urlsplit(server_url)
    server.sql(f"CREATE DATABASE {name}; CREATE USER {name}; GRANT ALL ON `{name}%`.* TO {name}")
    try:
        store = MySQLStore(dialect, f"mysql://{name}@{url.hostname}:{url.port}/{name}")
        store.server, store.name = server, name
        yield store
    finally:
        server.sql(
            "".join(f"DROP DATABASE {each}; " for each in (name, *store.schemas)) + f"DROP USER {name}"
        )
