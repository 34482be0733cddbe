"""A DuckDB of our own, opened on a database file, a folder of data files, or data frames."""

import subprocess
import sys
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

import duckdb
import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.engines.changes import FileStamp, among
from sqlfeat.engines.duckdb import SETTINGS, DuckDB, first_line, own_connection
from sqlfeat.engines.folder import Folder, table_and_format
from sqlfeat.errors import InputError
from sqlfeat.schema.model import Column

_SQLITE = b"SQLite format 3\0"


def open_path(path: Path, writable: bool, encoding: str) -> DuckDB:
    try:
        if path.is_dir():
            _refuse_writing(f"{path} is a folder", writable)
            return Folder(path, encoding)
        path.stat()
    except OSError as error:
        raise InputError(
            f"database {path}: {error.strerror}. Give a DuckDB file, a folder or a server's URL."
        ) from None
    if table_and_format(path):
        raise InputError(f"database {path}: this is one table. Give the folder that holds it: {path.parent}")
    if _is_sqlite(path):
        from sqlfeat.engines.sqlite import SQLite

        _refuse_writing(f"{path} is a SQLite file", writable)
        return SQLite(path)
    try:
        return File(path.absolute(), writable)
    except duckdb.Error as error:
        advice = "Give a DuckDB file, a folder or a server's URL."
        if "lock" in str(error) or "different configuration" in str(error):
            advice = "Close the other connection to it, or from Python pass that connection."
        raise InputError(f"database {path}: {first_line(error).rstrip('.')}. {advice}") from None


def _is_sqlite(path: Path) -> bool:
    """Another process looks: closing the file here would release the lock of a user's connection to it."""
    script = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read(16))"
    looked = subprocess.run([sys.executable, "-ISc", script, path], capture_output=True, check=False)
    return looked.stdout == _SQLITE


class File(DuckDB):
    """No other process can write to an open file, but one can put a new file in its place."""

    # DuckDB gives all connections to a path the file that the first of them opened.
    _sharing: ClassVar["WeakSet[File]"] = WeakSet()

    def __init__(self, path: Path, writable: bool) -> None:
        try:
            super().__init__(*own_connection(path, read_only=not writable))
        except duckdb.ConnectionException:  # this process has it open for writing, so we must too
            super().__init__(*own_connection(path))
        self._path, self._writable, self._revision = path, writable, 0
        earlier = (other._inode for other in list(self._sharing) if other._path == path)
        self._inode: int = next(earlier, FileStamp.of(path).inode)
        self._sharing.add(self)
        self.refresh()

    def refresh(self, tables: Collection[exp.Table] | None = None) -> int:
        with self.lock:
            if not self._writable and (inode := FileStamp.of(self._path).inode) != self._inode:
                self._attach_anew()
                self._inode, self._revision = inode, self._revision + 1
            return self._revision

    def close(self) -> None:
        self._sharing.discard(self)
        super().close()

    def _attach_anew(self) -> None:
        assert self._resources
        connection, resources = own_connection()
        try:
            connection.execute(f"ATTACH {self.dialect.render(sql.literal(str(self._path)))} (READ_ONLY)")
        except duckdb.Error as error:
            resources.close()
            raise InputError(f"database {self._path}: {first_line(error)}") from None
        self._sharing.discard(self)
        self._close_pool()
        self._resources.close()
        self.connection, self._resources = connection, resources
        self._set(SETTINGS)
        [(database,)] = self._execute("SELECT database_name FROM DUCKDB_DATABASES() WHERE path IS NOT NULL")
        self._use(database)


class Frames(DuckDB):
    """A dict of data frames, which its owner may go on changing."""

    def __init__(self, frames: Mapping[str, Any]) -> None:
        super().__init__(*own_connection())
        self._given, self._revision = frames, 0
        with ExitStack() as undo:
            undo.callback(self.close)
            self.refresh()
            undo.pop_all()

    def refresh(self, tables: Collection[exp.Table] | None = None) -> int:
        """Nothing says whether a frame was changed in place, so each is read again."""
        with self.lock:
            _refuse_clashes("frames", list(map(str, self._given)))
            given = {str(name): frame for name, frame in self._given.items()}
            now = {
                name: as_arrow(name, given[name]) if name in given else None
                for name in among([*self._frames, *given], tables)
            }
            self._revision += self._show(now)
            return self._revision


def columns_of(frame: pa.Table) -> tuple[Column, ...]:
    return _columns_of(frame.schema.remove_metadata())


@lru_cache(maxsize=64)
def _columns_of(schema: pa.Schema) -> tuple[Column, ...]:
    with open_frames({"frame": schema.empty_table()}, writable=False) as db:
        return db.describe(sql.select([exp.Star()], sql.table("frame")))


def open_frames(frames: Mapping[str, Any], writable: bool) -> DuckDB:
    _refuse_writing("the database is a dict of frames", writable)
    return Frames(frames)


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
    # A categorical column stands for its values, which is how a database would compare it.
    decoded = (
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    )
    return table.cast(pa.schema(decoded))


def _refuse_clashes(what: str, names: list[str]) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if (first := seen.setdefault(name.lower(), position)) != position:
            raise InputError(f"the {what} {names[first]} and {name} have one name to DuckDB. Rename one.")


def _refuse_writing(source: str, writable: bool) -> None:
    if writable:
        raise InputError(f"--into: {source}, where no table can be created. Use --out FILE.parquet.")
