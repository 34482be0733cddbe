"""A scorer that is kept: while its data changes, beside other scorers, and on keys that it does not know."""

import csv
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfeat
from sqlfeat import InputError, Scorer
from sqlfeat.features.feature import LabelColumn
from tests.cases.harness import OWN_EVENTS, Case, day, over
from tests.cases.test_connections import pooler
from tests.product import shop
from tests.product.handmade import save_echo

ROW = {"customer": 1, "cutoff": datetime(2024, 2, 1)}
PLACED = datetime(2024, 1, 20)


@pytest.fixture(scope="module")
def spent(tmp_path_factory):
    return save_echo(shop.plan().keep("spent"), "spent", tmp_path_factory.mktemp("spent"))


@pytest.fixture(scope="module")
def recent(tmp_path_factory):
    return save_echo(shop.plan().keep("recent"), "recent", tmp_path_factory.mktemp("recent"))


def orders(*amounts):
    return pa.table({"customer": [1] * len(amounts), "placed": [PLACED] * len(amounts), "amount": amounts})


def predicted(scorer, row=ROW):
    return round(scorer.predict(row)["prediction"])


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_sqlite_file_that_this_process_writes(spent, tmp_path, journal):
    with closing(sqlite3.connect(path := tmp_path / "shop.db", isolation_level=None)) as writer:
        writer.execute(f"PRAGMA journal_mode = {journal}")
        writer.execute("CREATE TABLE orders (customer INTEGER, placed DATETIME, amount NUMERIC)")
        writer.execute("INSERT INTO orders VALUES (1, '2024-01-20 00:00', 10)")
        with Scorer(spent, path) as scorer:
            for change, expected in (
                ("SELECT 1", 10),
                ("UPDATE orders SET amount = 11", 11),
                ("INSERT INTO orders VALUES (1, '2024-01-21 00:00', 0.5), (1, '2024-01-22 00:00', 1.5)", 13),
                ("BEGIN; DELETE FROM orders WHERE amount = 11", 13),
            ):
                for statement in change.split(";"):
                    writer.execute(statement)
                assert predicted(scorer) == expected, change
            writer.execute("COMMIT")
            assert predicted(scorer) == 2
            writer.execute("ALTER TABLE orders RENAME TO gone")
            with pytest.raises(InputError, match="orders"):
                scorer.predict(ROW)
            writer.execute("CREATE VIEW orders AS SELECT * FROM gone WHERE amount > 0")
            assert predicted(scorer) == 2


def test_a_sqlite_writer_keeps_its_lock_while_a_scorer_reads(spent, tmp_path):
    other = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(path := tmp_path / "shop.db", isolation_level=None)) as writer:
        writer.execute("CREATE TABLE orders AS SELECT 1 AS customer")
        writer.execute("BEGIN IMMEDIATE")
        sqlfeat.connect(path).close()
        assert b"locked" in subprocess.run([sys.executable, "-c", other, path], capture_output=True).stderr


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_file_that_is_replaced(spent, tmp_path, kind):
    def publish(amount):
        with closing({"duckdb": duckdb, "sqlite": sqlite3}[kind].connect(tmp_path / "new")) as connection:
            connection.execute("CREATE TABLE orders (customer INTEGER, placed TIMESTAMP, amount DOUBLE)")
            connection.execute(f"INSERT INTO orders VALUES (1, '{PLACED}', {amount})")
            connection.commit()
        return (tmp_path / "new").replace(tmp_path / "shop.db")

    with Scorer(spent, publish(10)) as first, Scorer(spent, publish(20)) as second:
        assert (predicted(second), predicted(first)) == (20, 20)
        publish(30)
        assert (predicted(first), predicted(second)) == (30, 30)


def test_parquet_parts_that_come_change_and_go(spent, tmp_path):
    (parts := tmp_path / "orders").mkdir()
    pq.write_table(orders(10), parts / "0.parquet")
    with sqlfeat.connect(tmp_path) as db, Scorer(spent, db) as scorer, Scorer(spent, db) as other:
        pq.write_table(orders(0.5, 1.5), parts / "1.parquet")
        assert (predicted(scorer), predicted(other)) == (12, 12)
        pq.write_table(orders(20), parts / "0.parquet")
        assert predicted(scorer) == 22
        (parts / "2.parquet").write_text("half written")
        with pytest.raises(InputError, match="cannot read"):
            scorer.predict(ROW)
        pq.write_table(orders(100), parts / "2.parquet")
        (parts / "0.parquet").unlink()
        assert predicted(scorer) == 102
        pq.write_table(orders(5), parts / "3.parquet")
        assert shop.plan().transform(db, pd.DataFrame([ROW]))["spent"].to_pylist() == [107]


def test_a_csv_file_that_grows(spent, tmp_path):
    def write(*row):
        with (tmp_path / "orders.csv").open("a", newline="") as file:
            csv.writer(file).writerow(row)

    write("customer", "placed", "amount")
    write(1, "2024-01-20", 10)
    with Scorer(spent, tmp_path) as scorer:
        assert predicted(scorer) == 10
        write(1, "2024-01-31 23:30", 4.75)  # the dates become times, and the whole numbers fractions
        assert predicted(scorer) == 15


def test_frames_that_are_replaced_or_changed_in_place(spent):
    frames = {"orders": orders(10)}
    with Scorer(spent, frames) as scorer:
        frames["orders"] = orders(10.0, 20.0).to_pandas()
        assert predicted(scorer) == 30
        frames["orders"].loc[2] = [1, PLACED, 40.0]
        assert predicted(scorer) == 70


def answers_from_threads(*scorers, calls=12):
    """Each scorer's distinct answers for the customers 1 and 2."""

    def ask(scorer):
        return {(n % 2 + 1, predicted(scorer, ROW | {"customer": n % 2 + 1})) for n in range(calls)}

    with ThreadPoolExecutor(len(scorers)) as threads:
        return list(threads.map(ask, scorers))


EACH_ITS_OWN = [{(1, 30), (2, 7)}, {(1, 2), (2, 0)}]


def test_two_runs_behind_a_pooler(postgres_store, spent, recent):
    shop.fill(postgres_store)
    with pooler(postgres_store.source, "transaction") as url, psycopg.connect(url) as own:
        with Scorer(spent, url) as first, Scorer(recent, url) as second, Scorer(spent, own) as third:
            assert [predicted(scorer) for scorer in (first, second, third) * 2] == [30, 2, 30] * 2
            assert answers_from_threads(first, second, third) == [*EACH_ITS_OWN, EACH_ITS_OWN[0]]
        with psycopg.connect(url) as other:  # the two hold both of the server's connections
            left = [
                each.execute("SELECT name FROM pg_prepared_statements").fetchall() for each in (own, other)
            ]
        assert left == [[], []]


@pytest.mark.only_on("duckdb", "postgres", "clickhouse")
def test_two_runs_on_one_connection_of_the_users(shop_store, spent, recent):
    with shop_store.connection() as connection:
        scorers = Scorer(spent, connection), Scorer(recent, connection)
        assert answers_from_threads(*scorers) == EACH_ITS_OWN


def test_a_key_with_no_history(shop_store, spent):
    shop_store.sql("INSERT INTO customers VALUES (3)")
    rows = [ROW, ROW | {"customer": 3}, ROW | {"customer": None}, ROW | {"cutoff": datetime(2024, 1, 10)}]
    with Scorer(spent, shop_store.source) as scorer:
        assert [scorer.predict(row).get("no_history") for row in rows] == [None, *[["customer"]] * 3]
        found = scorer.predict(pd.DataFrame(rows), history=True)
        assert found["no_history"].to_pylist() == [[], *[["customer"]] * 3]
        with pytest.warns(UserWarning, match="customer has no history"):
            assert "no_history" not in scorer.predict(pd.DataFrame(rows)).column_names


def test_each_key_is_judged_by_its_events_and_not_by_a_window_or_a_pair(store, tmp_path):
    case = Case(store)
    case.labels("user_id INTEGER, shop_id INTEGER, cutoff TIMESTAMP", [(1, 1, day("Jun 1"))], time="cutoff")
    case.table(
        "users",
        "id INTEGER, age INTEGER",
        [(1, 30), (2, 40), (3, 50)],
        "labels.user_id -> users.id",
        key="id",
    )
    case.table("shops", "id INTEGER", [(1,), (2,)], "labels.shop_id -> shops.id", key="id")
    case.events([(1, day("Jan 1"), 5, 1), (2, day("Jan 1"), 5, 2)], more="shop_id INTEGER")
    case.options["links"].append({"from": "events.shop_id", "to": "shops.id"})
    by_shop = "label.shop_id = events.shop_id"
    features = [over(joins, "count", days=7) for joins in (OWN_EVENTS, by_shop, f"{OWN_EVENTS}, {by_shop}")]
    plan = case.plan(*features, over("label.user_id = users.id", "lookup", "users.age"))
    rows = pa.table({"user_id": [1, 3, 1, 9], "shop_id": [2, 1, 9, 9], "cutoff": [day("Jun 1")] * 4})
    with Scorer(save_echo(plan, "f0", tmp_path), store.source) as scorer:
        found = scorer.predict(rows, history=True)["no_history"].to_pylist()
    assert list(map(sorted, found)) == [[], ["user_id"], ["shop_id"], ["shop_id", "user_id"]]


def test_a_missing_cutoff_in_any_form(shop_store, spent):
    with Scorer(spent, shop_store.source) as scorer:
        for cutoff in (None, pd.NaT, pd.NA, np.nan, np.float32("nan"), np.datetime64("NaT"), Decimal("NaN")):
            with pytest.raises(InputError, match="row: its cutoff cutoff is None"):
                scorer.predict(ROW | {"cutoff": cutoff})
        with pytest.raises(InputError, match="row 1: its cutoff cutoff is None"):
            scorer.predict(pd.DataFrame([ROW, ROW | {"cutoff": pd.NaT}]))


@pytest.mark.parametrize(
    ("kind", "good", "bad"), [("TEXT", "2023-01-09", "NaT"), ("INTEGER", 20230109, 20230231)]
)
def test_a_cutoff_that_holds_no_time(store, tmp_path, kind, good, bad):
    case = Case(store)
    case.users([(1, good)], kind)
    case.events([(1, day("Jan 5"), 10)])
    with Scorer(save_echo(case.plan(over(OWN_EVENTS, "count")), "f0", tmp_path), store.source) as scorer:
        assert predicted(scorer, {"user_id": 1, "cutoff": good}) == 1
        with pytest.raises(InputError, match=f"{bad!r}, which is no time"):
            scorer.predict({"user_id": 1, "cutoff": bad})


def test_decimals_keep_their_places_and_keys_their_digits(store, tmp_path):
    case, key, rate = Case(store), 10**30 + 1, Decimal("7.000000000000000001")
    columns = "user_id DECIMAL(38, 0), rate DECIMAL(38, 18), cutoff TIMESTAMP"
    case.labels(columns, [(key, rate, day("Jan 9"))], time="cutoff")
    case.table("users", "id DECIMAL(38, 0)", [(key,), (key + 1,)], "labels.user_id -> users.id", key="id")
    rows = [(key, day("Jan 5")), (key + 1, day("Jan 5")), (key + 1, day("Jan 6"))]
    case.table(
        "events", "user_id DECIMAL(38, 0), at_ TIMESTAMP", rows, "events.user_id -> users.id", time="at_"
    )
    plan, row = case.plan(over(OWN_EVENTS, "count"), LabelColumn("rate")), {"cutoff": day("Jan 9")}
    with Scorer(save_echo(plan, "f0", tmp_path / "count"), store.source) as scorer:
        keys = (key, Decimal(key + 1), str(key))
        assert [predicted(scorer, row | {"user_id": each, "rate": None}) for each in keys] == [1, 2, 1]
    with Scorer(save_echo(plan, "f1", tmp_path / "rate"), store.source) as scorer:
        rates = (rate, str(rate), 7, 7.0, Decimal(49) / 7, Decimal("7." + "0" * 60 + "1"), 1e-50)
        assert [predicted(scorer, row | {"user_id": key, "rate": each}) for each in rates] == [*[7] * 6, 0]


def test_an_unsigned_key(spent):
    key = 2**64 - 1
    frames = {"orders": orders(10, 20).set_column(0, "customer", pa.array([key, key - 1], pa.uint64()))}
    with Scorer(spent, frames) as scorer:
        assert [predicted(scorer, ROW | {"customer": each}) for each in (key, np.uint64(key - 1))] == [10, 20]
