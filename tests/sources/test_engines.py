"""What every engine promises, and the sources that DuckDB is opened on."""

import os
import signal
from datetime import UTC, date, datetime
from decimal import Decimal
from threading import Timer

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlglot import parse_one

import sqlfeat
from sqlfeat import InputError
from sqlfeat.errors import QueryError

ENDLESS = """
SELECT COUNT(*) FROM generate_series(1, 99999) a(x), generate_series(1, 99999) b(y) WHERE (x + y) % 7 <> x
"""


def query(db, text):
    return parse_one(text, dialect=db.dialect.name)


@pytest.mark.only_on("duckdb", "postgres")
def test_rows_go_to_the_database_and_come_back_unchanged(store):
    rows = pa.table(
        {
            "whole": [2**62, None, -1],
            "real": [0.1 + 0.2, None, float("-inf")],
            "text": ['a"b\\c{,}é 50%', None, "NULL"],
            "flag": [True, None, False],
            "day": [date(1999, 12, 31), None, date(2024, 2, 29)],
            "naive": [datetime(1969, 1, 1, 0, 0, 0, 1), None, datetime(2024, 1, 1)],
            "zoned": [datetime(2024, 6, 1, tzinfo=UTC), None, None],
        }
    )
    with sqlfeat.connect(store.source) as db:
        assert db.fetch(query(db, "SELECT * FROM sqlfeat_rows"), rows).to_pylist() == rows.to_pylist()
        assert db.fetch(query(db, "SELECT * FROM sqlfeat_rows"), rows[:0]).column_names == rows.column_names
        with db.stream(
            query(db, "SELECT CAST(x AS DECIMAL(8, 2)) AS x FROM generate_series(1, 70000) t(x)")
        ) as batches:
            assert batches.read_all()["x"].to_pylist() == list(map(Decimal, range(1, 70001)))


@pytest.mark.failing_sql
@pytest.mark.only_on("duckdb", "postgres")
def test_a_failure_a_timeout_and_ctrl_c_spare_the_connection(store):
    with sqlfeat.connect(store.source) as db, db.snapshot():
        texts = ["SELECT 1", "SELECT nope", ENDLESS, "SELECT 2"]
        one, failed, slow, two = db.fetch_many((query(db, text) for text in texts), timeout=0.5)
        assert (one[0][0].as_py(), two[0][0].as_py()) == (1, 2)
        assert isinstance(failed, QueryError) and "nope" in failed.sql
        assert isinstance(slow, QueryError)
        with pytest.raises(KeyboardInterrupt):
            Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            db.fetch(query(db, ENDLESS))
        assert len(db.fetch(query(db, "SELECT 1"))) == 1
        with pytest.raises(KeyboardInterrupt):
            Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            list(db.fetch_many([query(db, ENDLESS)] * 20))
        assert [len(each) for each in db.fetch_many([query(db, "SELECT 1")] * 20)] == [1] * 20


@pytest.mark.only_on("duckdb", "postgres")
def test_declared_keys_are_read(store):
    store.create("shops", "a INTEGER, b INTEGER, code TEXT UNIQUE, PRIMARY KEY (a, b)")
    store.create("sales", "x INTEGER, y INTEGER, FOREIGN KEY (x, y) REFERENCES shops (a, b)")
    with sqlfeat.connect(store.source) as db:
        catalog = db.catalog()
    assert catalog.table("shops").key == ("a", "b")
    assert catalog.unique[catalog.full_name("shops")] == (("code",),)
    assert list(map(str, catalog.links_among(["sales", "shops"]))) == ["sales.(x, y) -> shops.(a, b)"]


def test_a_users_duckdb_connection_keeps_its_settings_and_stays_open():
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    with sqlfeat.connect(connection) as db:
        assert db.fetch(query(db, "SELECT current_setting('TimeZone')"))[0].to_pylist() == ["UTC"]
    assert connection.sql("SELECT current_setting('TimeZone')").fetchall() == [("Asia/Tokyo",)]


def test_frames_of_each_library():
    frames = {
        "pandas": pd.DataFrame({"id": [1], "kind": pd.Categorical(["a"])}).set_index("id"),
        "polars": pl.LazyFrame({"id": [1], "kind": ["a"]}),
        "arrow": pa.table({"id": [1], "kind": ["a"]}),
    }
    with sqlfeat.connect(frames) as db:
        for name in frames:
            assert [column.type for column in db.catalog().table(name).columns] == ["integer", "text"]
            assert db.fetch(query(db, f"SELECT * FROM {name}")).to_pylist() == [{"id": 1, "kind": "a"}]


def test_parquet_partitions_and_files_that_cannot_be_read(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2], "year": [2023, 2024]}), tmp_path / "sales", ["year"])
    (tmp_path / "broken.parquet").write_text("not Parquet")
    (tmp_path / "book.xlsx").touch()
    pq.write_to_dataset(pa.table({"id": [1]}), tmp_path / "lake")
    (tmp_path / "lake" / "_delta_log").mkdir()
    with sqlfeat.connect(tmp_path) as db:
        assert db.fetch(query(db, "SELECT * FROM sales")).to_pydict() == {"id": [1, 2], "year": [2023, 2024]}
        reasons = {"broken": r"cannot read .*broken\.parquet", "book": "as CSV", "lake": "deleted rows"}
        for name, reason in reasons.items():
            with pytest.raises(InputError, match=reason):
                db.catalog().table(name)


def test_wrong_sources_are_named_and_nothing_is_created(tmp_path):
    (tmp_path / "one.csv").write_text("id\n1\n")
    (tmp_path / "empty").mkdir()
    wrong = [
        (tmp_path / "missing.duckdb", "No such file"),
        (tmp_path / "one.csv", "Give the folder that holds it"),
        (tmp_path / "empty", "no Parquet or CSV file"),
        ({"t": [1, 2]}, "frame t: found a list"),
        ({"t": pd.DataFrame({"a": [1], "A": [2]})}, "columns a and A"),
        (7, "found a value of type int"),
    ]
    for source, message in wrong:
        with pytest.raises(InputError, match=message):
            sqlfeat.connect(source)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "one.csv"]
