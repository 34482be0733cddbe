"""A DuckDB of our own, opened on a database file, a folder of data files, or data frames."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.engines.csv_files import NoRowsError, load_csv
from sqlfeat.engines.duckdb import DuckDB, first_line
from sqlfeat.errors import InputError, QueryError
from sqlfeat.schema.catalog import Catalog

FORMATS = {
    **dict.fromkeys([".parquet", ".pq", ".parq"], "Parquet"),
    **dict.fromkeys([".csv", ".tsv", ".csv.gz", ".tsv.gz", ".csv.zst"], "CSV"),
}
SPREADSHEETS = (".xlsx", ".xls", ".ods")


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
    if _split_name(path):
        raise InputError(f"database {path}: this is one table. Give the folder that holds it: {path.parent}")
    try:
        return DuckDB(*_connect(str(path.absolute()), read_only=not writable))
    except duckdb.Error as error:
        advice = "Give a DuckDB file, a folder or a postgresql:// URL."
        if "lock" in str(error) or "different configuration" in str(error):
            advice = "Close the other connection to it, or from Python pass that connection."
        raise InputError(f"database {path}: {first_line(error).rstrip('.')}. {advice}") from None


def open_frames(frames: Mapping[str, Any], writable: bool) -> DuckDB:
    _refuse_writing("the database is a dict of frames", writable)
    tables = {name: as_arrow(name, frame) for name, frame in frames.items()}
    _refuse_clashes("frames", [str(name) for name in tables])
    db = DuckDB(*_connect(":memory:"))
    for name, table in tables.items():
        db.connection.register(str(name), table)
    return db


class Folder(DuckDB):
    """A table for each data file, and for each subfolder of parts. CSV is parsed once; Parquet is a view."""

    def __init__(self, path: Path) -> None:
        sources = _sources(path)
        if not sources:
            raise InputError(f"database {path}: the folder has no Parquet or CSV file. Check the path.")
        super().__init__(*_connect(":memory:"))
        self._set({"parquet_metadata_cache": True})
        self.folder = path
        self._damaged: dict[str, str] = {}
        self._cautions: dict[str, str] = {}
        self._unread = {
            f"main.{file.stem}": "spreadsheets are not read. Save each sheet as CSV."
            for file in sorted(path.iterdir())
            if file.suffix.lower() in SPREADSHEETS and file.stem not in sources and not _is_hidden(file.name)
        }
        self._reads_csv = False
        for name, entries in sources.items():
            try:
                self._load(name, entries)
            except NoRowsError as error:
                self._unread[f"main.{name}"] = str(error)
            except InputError as error:
                self._damaged[f"main.{name}"] = str(error)
            except QueryError as error:
                self._damaged[f"main.{name}"] = f"cannot read {entries[0]}: {error}. Export it again."

    def catalog(self) -> Catalog:
        catalog = super().catalog()
        return replace(
            catalog,
            on_path=catalog.on_path.union(self._damaged, self._unread),
            cautions=self._cautions,
            forbidden=self._unread,
            damaged=self._damaged,
        )

    def _load(self, name: str, entries: list[Path]) -> None:
        if len(entries) > 1:
            raise InputError(f"{entries[0]} and {entries[1]} would be one table. Remove or rename one.")
        if (entries[0] / "_delta_log").exists():
            raise InputError(
                f"{entries[0]} is a Delta table, whose files also hold deleted rows. "
                "Read it through Spark, or export it as Parquet."
            )
        files = _data_files(entries[0])
        formats = {found[1] for file in files if (found := _split_name(file))}
        if len(formats) > 1:
            raise InputError(f"{entries[0]} holds both Parquet and CSV files. Keep one kind in it.")
        if formats == {"CSV"}:
            if not self._reads_csv:
                self.facts("duckdb_csv_readings")
                self._reads_csv = True
            self._cautions[f"main.{name}"] = " ".join(load_csv(self, name, entries[0], files))
            return
        partitioned = any("=" in part for part in files[0].relative_to(entries[0]).parts[:-1])
        paths = exp.Array(expressions=[sql.literal(escape(str(file.absolute()))) for file in files])
        options = {"hive_partitioning": partitioned, "union_by_name": len(files) > 1}
        settings = (sql.equal(sql.column(option), sql.literal(value)) for option, value in options.items())
        rows = sql.select([exp.Star()], exp.Table(this=sql.call("READ_PARQUET", paths, *settings)))
        self.write([exp.Create(this=sql.table(name), kind="VIEW", expression=rows)])


def _connect(database: str, read_only: bool = False) -> tuple[duckdb.DuckDBPyConnection, ExitStack]:
    with ExitStack() as resources:
        spill = resources.enter_context(TemporaryDirectory(prefix="sqlfeat-"))
        # Options here would stop this process from opening the same file a second time.
        connection = resources.enter_context(duckdb.connect(database, read_only=read_only))
        connection.execute("SET autoinstall_known_extensions = false")
        connection.execute("SET temp_directory = ?", [spill])
        return connection, resources.pop_all()


def _split_name(file: Path) -> tuple[str, str] | None:
    """A data file's table and format."""
    for suffix, kind in FORMATS.items():
        if file.name.lower().endswith(suffix):
            return file.name[: -len(suffix)], kind
    return None


def _is_hidden(name: str) -> bool:
    """What systems, Office and Spark leave beside data."""
    return name.startswith((".", "~$", "_"))


def _data_files(entry: Path) -> list[Path]:
    if entry.is_file():
        return [entry] if _split_name(entry) else []
    # Only the folders of partitions, `year=2024` or `2024`, are entered: a project's others cost nothing.
    inside = (part for part in sorted(entry.glob("*")) if not _is_hidden(part.name))
    parts = (part for part in inside if part.is_file() or "=" in part.name or part.name[0].isdigit())
    return [file for part in parts for file in _data_files(part)]


def _sources(folder: Path) -> dict[str, list[Path]]:
    by_lower_case = defaultdict[str, list[tuple[str, Path]]](list)
    for entry in sorted(folder.iterdir()):
        is_earlier_run = entry.is_dir() and (entry / "plan.json").exists()
        if not entry.name.startswith((".", "~$")) and not is_earlier_run and _data_files(entry):
            name = (_split_name(entry) or (entry.name,))[0]
            by_lower_case[name.lower()].append((name, entry))
    return {found[0][0]: [entry for _, entry in found] for found in by_lower_case.values()}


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
