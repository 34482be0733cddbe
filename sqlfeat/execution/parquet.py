"""Rows into a Parquet file, a batch at a time."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sqlfeat.engines import Database
from sqlfeat.errors import InputError
from sqlfeat.execution.job import Job
from sqlfeat.files import check_writable, staged_file


def check_destination(path: Path, job: Job, db: Database) -> None:
    if path.suffix.lower() != ".parquet":
        raise InputError(f"output {path}: the file will be Parquet. Give a name that ends in .parquet.")
    if db.folder and db.folder.resolve() in path.resolve().parents:
        table = path.resolve().relative_to(db.folder.resolve()).parts[0].lower().removesuffix(".parquet")
        if table in {name.lower() for name in job.source_names}:
            raise InputError(f"output {path}: it would change the source table {table}. Choose another name.")
    check_writable(path.parent, shown_as=path)


def write_parquet(batches: pa.RecordBatchReader, path: Path) -> int:
    """Give the number of rows written."""
    rows, schema = 0, batches.schema
    # A dictionary of a feature's values doubles the time to write it, and saves no space.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        staged_file(path) as staged,
        pq.ParquetWriter(staged, schema, compression="zstd", use_dictionary=repeating) as writer,
    ):
        for batch in batches:
            writer.write_batch(batch)
            rows += len(batch)
    return rows
