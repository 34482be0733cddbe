"""Usage: python load_demo.py POSTGRES_URL

Copies the demo's tables into Postgres, and writes their task file, late.toml, into the current folder.
A table that is already there is left as it is.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psycopg
import sqlglot
from psycopg.sql import SQL, Identifier

from sqlfeat.demo import DATABASE, TASK, write_demo


def load(url: str) -> None:
    with TemporaryDirectory() as scratch, psycopg.connect(url) as postgres:
        folder = Path(scratch)
        write_demo(folder)
        with duckdb.connect(folder / DATABASE, read_only=True) as demo:
            for name, definition in demo.sql("SELECT table_name, sql FROM duckdb_tables()").fetchall():
                if postgres.execute("SELECT to_regclass(%s)", [name]).fetchone() != (None,):
                    print(f"{name} is already there")
                    continue
                postgres.execute(sqlglot.transpile(definition, "duckdb", "postgres")[0])
                demo.table(name).write_csv(str(folder / "rows.csv"), header=False)
                with postgres.cursor().copy(SQL("COPY {} FROM STDIN CSV").format(Identifier(name))) as copy:
                    copy.write((folder / "rows.csv").read_bytes())
                postgres.execute(SQL("ANALYZE {}").format(Identifier(name)))
                print(f"Loaded {name}")
        shutil.copy(folder / TASK, TASK)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    load(sys.argv[1])
