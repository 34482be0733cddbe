"""A DuckDB of our own, opened on a database file, a folder of data files, or data frames."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sqlfeat.engines.duckdb import DuckDB, first_line, own_connection
from sqlfeat.engines.folder import Folder, table_and_format
from sqlfeat.errors import InputError


def open_path(path: Path, writable: bool) -> DuckDB:
    try:
        if path.is_dir():
            _refuse_writing(f"{path} is a folder", writable)
            return Folder(path)
        path.stat()
    except OSError as error:
        raise InputError(
            f"database {path}: {error.strerror}. Give a DuckDB file, a folder or a postgresql:// URL."
        ) from None
    if table_and_format(path):
        raise InputError(f"database {path}: this is one table. Give the folder that holds it: {path.parent}")
    try:
        return DuckDB(*own_connection(str(path.absolute()), read_only=not writable))
    except duckdb.Error as error:
        advice = "Give a DuckDB file, a folder or a postgresql:// URL."
        if "lock" in str(error) or "different configuration" in str(error):
            advice = "Close the other connection to it, or from Python pass that connection."
        raise InputError(f"database {path}: {first_line(error).rstrip('.')}. {advice}") from None


def open_frames(frames: Mapping[str, Any], writable: bool) -> DuckDB:
    _refuse_writing("the database is a dict of frames", writable)
    tables = {str(name): as_arrow(name, frame) for name, frame in frames.items()}
    _refuse_clashes("frames", list(map(str, frames)))
    return DuckDB(*own_connection(":memory:"), tables)


def as_arrow(name: str, frame: Any) -> pa.Table:
    if hasattr(frame, "collect") and hasattr(frame, "collect_schema"):
        frame = frame.collect()
    try:
        if hasattr(frame, "reset_index"):  # pandas: a named index is a column, and any other is not
            frame = frame.reset_index(drop=not any(frame.index.names))
        if not hasattr(frame, "__arrow_c_stream__"):
            raise InputError(f"found a {type(frame).__name__}. Give a pandas, Polars or Arrow table.")
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
        _refuse_clashes("columns", table.column_names)
    except InputError as error:
        raise InputError(f"frame {name}: {error}") from None
    except (pa.ArrowException, ValueError) as error:
        reason = str(error.args[-1]).rstrip(".")
        raise InputError(f"frame {name}: {reason}. Give each column one name and one type.") from None
    return table


def _refuse_clashes(what: str, names: list[str]) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if (first := seen.setdefault(name.lower(), position)) != position:
            raise InputError(f"the {what} {names[first]} and {name} have one name to DuckDB. Rename one.")


def _refuse_writing(source: str, writable: bool) -> None:
    if writable:
        raise InputError(f"--into: {source}, where no table can be created. Use --out FILE.parquet.")
