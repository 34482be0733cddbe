"""The engines: each reads a catalog, runs a tree and returns Arrow."""

import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from sqlfeat.engines.base import Database
from sqlfeat.errors import InputError

__all__ = ["Database", "connect", "opened"]

_SOURCES = (
    "Give a DuckDB or SQLite file, a folder of Parquet or CSV files, or a postgresql://, mysql://, "
    "clickhouse:// or sc:// URL; from Python, also a dict of data frames, a DuckDB or psycopg connection, a "
    "clickhouse_connect client or a SparkSession."
)


def connect(
    source: Any,
    *,
    writable: bool = False,
    connections: int | None = None,
    work_mem: str | None = None,
    encoding: str = "utf-8",
) -> Database:
    """Open a database, for reading unless `writable`.

    `connections` applies to Postgres, MySQL and ClickHouse, `work_mem` to Postgres, and `encoding` to CSV
    files. Without `connections`, a search or a large plan takes up to four, if the server has plenty free.
    """
    if isinstance(source, Database):
        return source
    libraries = {kind.__module__.partition(".")[0].lstrip("_") for kind in type(source).__mro__}
    text = source if isinstance(source, str) else ""
    if _is_for_libpq(text) or ("psycopg" in libraries and hasattr(source, "transaction")):
        from sqlfeat.engines.postgres import Postgres

        return Postgres(source, connections, work_mem)
    if text.startswith(("mysql://", "mariadb://")):
        _require("pymysql", "a mysql:// URL needs PyMySQL", "mysql")
        from sqlfeat.engines.mysql import MySQL

        return MySQL(source, connections)
    if "clickhouse_connect" in libraries or text.startswith("clickhouse://"):
        _require("clickhouse_connect", "a clickhouse:// URL needs clickhouse-connect", "clickhouse")
        from sqlfeat.engines.clickhouse import ClickHouse

        return ClickHouse(source, connections)
    if "pyspark" in libraries or text.startswith("sc://"):
        _require("pyspark", "an sc:// URL needs PySpark", "spark")
        from sqlfeat.engines.spark import SparkDatabase

        return SparkDatabase(source)
    # The text may hold a password, so it is not repeated.
    if "://" in text or re.search(r"password\s*=", text, re.IGNORECASE):
        raise InputError(f"database: found a connection string of an unknown kind. {_SOURCES}")

    from sqlfeat.engines import duckdb, embedded

    if isinstance(source, str | PathLike) and str(source):
        return embedded.open_path(Path(source).expanduser(), writable, _codec(encoding))
    if isinstance(source, Mapping):
        return embedded.open_frames(source, writable)
    if isinstance(source, duckdb.Connection):
        return duckdb.DuckDB(source)
    found = "an empty name" if isinstance(source, str) else f"a value of type {type(source).__name__}"
    raise InputError(f"database: found {found}. {_SOURCES}")


@contextmanager
def opened(db: Any, writable: bool = False) -> Iterator[Database]:
    """What is opened here is closed here, and a database that was open stays so, and is up to date."""
    if isinstance(db, Database):
        db.refresh()
        yield db
    else:
        with connect(db, writable=writable) as database:
            yield database


def _require(module: str, need: str, extra: str) -> None:
    if not find_spec(module):
        raise InputError(f"database: {need}. Run: pip install 'sqlfeat[{extra}]'")


def _is_for_libpq(text: str) -> bool:
    """A URL, or `host=db dbname=shop`. A folder such as `year=2024` is neither."""
    has_options = re.match(r"\s*[a-z_]+\s*=", text) and re.search(
        r"(^|\s)(host|hostaddr|port|dbname|user|password|service)\s*=", text
    )
    return text.startswith(("postgresql://", "postgres://")) or bool(has_options and not _exists(text))


def _exists(path: str) -> bool:
    try:
        return Path(path).exists()
    except OSError:
        return False


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"encoding {encoding}: there is no such encoding. Try cp1252 or utf-16.") from None
    return codecs.lookup(encoding).name
