"""CSV files as tables."""

from glob import escape
from pathlib import Path

from sqlglot import exp

from sqlfeat.compiler import sql
from sqlfeat.engines.duckdb import DuckDB


def load_csv(db: DuckDB, name: str, files: list[Path], partitioned: bool) -> None:
    paths = exp.Array(expressions=[sql.literal(escape(str(file.absolute()))) for file in files])
    nulls = sql.equal(sql.column("nullstr"), exp.Array(expressions=[sql.literal(""), sql.literal("NA")]))
    rows = sql.select([exp.Star()], exp.Table(this=sql.call("READ_CSV", paths, nulls)))
    db.write([exp.Create(this=sql.table(name), kind="TABLE", expression=rows)])
