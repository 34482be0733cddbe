"""The engines: each reads a catalog, runs a tree and returns Arrow."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from sqlfeat.engines.base import Database
from sqlfeat.errors import InputError

__all__ = ["Database", "connect"]

_SOURCES = (
    "Give a DuckDB file, a folder of Parquet or CSV files, or a postgresql:// URL; from Python, also "
    "a dict of data frames, a DuckDB or psycopg connection, or a SparkSession."
)


def connect(
    source: Any, *, writable: bool = False, connections: int = 1, work_mem: str | None = None
) -> Database:
    """Open a database, for reading unless `writable`. `connections` and `work_mem` apply to Postgres."""
    if isinstance(source, Database):
        return source
    libraries = {kind.__module__.partition(".")[0].lstrip("_") for kind in type(source).__mro__}
    is_url = isinstance(source, str) and source.startswith(("postgresql://", "postgres://"))
    if is_url or ("psycopg" in libraries and hasattr(source, "transaction")):
        from sqlfeat.engines.postgres import Postgres

        return Postgres(source, connections, work_mem)
    if "pyspark" in libraries:
        from sqlfeat.engines.spark import SparkDatabase

        return SparkDatabase(source)
    # The text may hold a password, so it is not repeated.
    if isinstance(source, str) and ("://" in source or "password=" in source):
        raise InputError(f"database: found a connection string that is not postgresql://... {_SOURCES}")

    from sqlfeat.engines import duckdb, embedded

    if isinstance(source, str | PathLike) and str(source):
        return embedded.open_path(Path(source).expanduser(), writable)
    if isinstance(source, Mapping):
        return embedded.open_frames(source, writable)
    if isinstance(source, duckdb.Connection):
        return duckdb.DuckDB(source)
    found = "an empty name" if isinstance(source, str) else f"a value of type {type(source).__name__}"
    raise InputError(f"database: found {found}. {_SOURCES}")
