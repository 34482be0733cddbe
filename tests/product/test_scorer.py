"""One row at a time."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfeat
from sqlfeat import InputError, Predictor, Scorer, SqlfeatError
from tests.product import shop
from tests.product.test_plan_samples import SAMPLES, tiered_users

ROW = {"customer": 3, "cutoff": datetime(2024, 4, 1), "age": 30}
OTHERS = (
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sqlfeat'"
)


@pytest.fixture(scope="module")
def expected(saved_run, shop_folder) -> list[dict]:
    return sqlfeat.predict(saved_run, shop_folder).slice(0, 12).to_pylist()


@pytest.fixture
def orders_on_postgres(postgres_store, shop_folder):
    postgres_store.load("orders", pq.read_table(shop_folder / "orders.parquet"))
    postgres_store.sql("CREATE INDEX ON orders (customer, placed)")
    return postgres_store


def outputs(row: dict) -> dict:
    return {"prediction": row["prediction"], "probability": pytest.approx(row["probability"], abs=1e-6)}


def test_dicts_and_frames_get_the_values_of_predict(store, shop_folder, saved_run, expected):
    store.load("orders", pq.read_table(shop_folder / "orders.parquet"))
    with Scorer(saved_run, store.source) as scorer:
        assert [scorer.predict(row) for row in expected[:3]] == list(map(outputs, expected[:3]))
        frame = pd.DataFrame(expected).drop(columns=["prediction", "probability"])
        assert scorer.predict(frame).to_pylist() == [row | outputs(row) for row in expected]
        assert scorer.predict(frame[:0], reasons=1).column_names[-3:] == [
            "prediction",
            "probability",
            "reasons",
        ]
    with pytest.raises(SqlfeatError, match="closed"):
        scorer.predict(ROW)


@pytest.mark.xdist_group("spark")
def test_spark_scores_a_row_and_takes_parameters(spark_store, saved_run, shop_folder, expected):
    row = expected[0]
    orders = pq.read_table(shop_folder / "orders.parquet", filters=[("customer", "=", row["customer"])])
    spark_store.create("orders", shop.ORDERS, [tuple(order.values()) for order in orders.to_pylist()])
    assert Scorer(saved_run, spark_store.source).predict(row) == outputs(row)
    statement = shop.plan().sql("spark", parameters=True)
    [found] = spark_store.source.sql(statement, {"p1": row["customer"], "p2": "2030-01-01"}).collect()
    assert found.spent == pytest.approx(sum(orders["amount"].to_pylist()))


def test_values_may_come_in_any_usual_type(orders_on_postgres, saved_run):
    with Scorer(saved_run, orders_on_postgres.source) as scorer:
        usual = scorer.predict(ROW)
        for change in (
            {"customer": "3", "age": np.float32(30)},
            {"customer": np.int16(3), "age": Decimal(30), "unknown": object()},
            {"cutoff": date(2024, 4, 1)},
            {"cutoff": "2024-04-01T02:00+02:00"},
            {"cutoff": datetime(2024, 4, 1, 9, tzinfo=timezone(timedelta(hours=9)))},
            {"cutoff": pd.Timestamp("2024-04-01", tz=UTC)},
            {"cutoff": np.datetime64("2024-04-01", "ns")},
        ):
            assert scorer.predict(ROW | change) == usual, change
        assert scorer.predict(ROW | {"age": float("nan")}) == scorer.predict(ROW | {"age": None})
        assert scorer.predict(ROW | {"customer": None}) == scorer.predict(ROW | {"customer": -1}) != usual
        for row, message in (
            ({"customer": 3, "age": 30}, "no cutoff. The model reads customer, cutoff, age"),
            (ROW | {"customer": "3; DROP TABLE orders"}, "customer is of type string"),
            (ROW | {"customer": 3.5}, "customer is of type double"),
            (ROW | {"customer": [3, 4]}, "customer is a list"),
            (ROW | {"customer": 10**30}, "customer"),
            (ROW | {"cutoff": 1711929600}, "cutoff is of type int64"),
            (ROW | {"cutoff": "01/04/2024"}, "cutoff is of type string"),
            (ROW | {"cutoff": None}, "cutoff is None"),
            ([ROW], "found a list"),
        ):
            with pytest.raises(InputError, match=message):
                scorer.predict(row)


def test_reasons_add_up_to_the_prediction(saved_run, shop_folder, expected):
    plan = sqlfeat.Plan.load(saved_run)
    with Scorer(saved_run, shop_folder) as scorer:
        rows = scorer.predict(pa.Table.from_pylist(expected).select(list(ROW)), reasons=99).to_pylist()
        surest = min(range(len(rows)), key=lambda at: rows[at]["probability"])
        [first] = scorer.predict(expected[surest], reasons=1)["reasons"]
    assert first == rows[surest]["reasons"][0] and first["description"] == plan.describe(first["feature"])
    assert first["value"] == pytest.approx(plan.transform(shop_folder)[first["feature"]][surest].as_py())
    bases = [
        np.log(row["probability"] / (1 - row["probability"])) - sum(each["effect"] for each in row["reasons"])
        for row in rows
    ]
    assert np.ptp(bases) < 1e-3


def test_threads_share_a_scorer_whose_connections_are_dropped(orders_on_postgres, saved_run, expected):
    with sqlfeat.connect(orders_on_postgres.source, connections=2) as db, ThreadPoolExecutor(6) as threads:
        scorer = Scorer(saved_run, db)
        for _ in range(2):
            assert list(threads.map(scorer.predict, expected * 5)) == list(map(outputs, expected * 5))
            assert (
                len(orders_on_postgres.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM ({OTHERS}) a")) == 2
            )


def test_threads_share_a_scorer_on_duckdb(saved_run, shop_folder, expected):
    with Scorer(saved_run, shop_folder) as scorer, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(scorer.predict, expected[:6])) == list(map(outputs, expected[:6]))


def test_a_scorer_outlives_a_server_that_refuses_it_for_a_while(
    orders_on_postgres, postgres_server, saved_run
):
    name = orders_on_postgres.source.rpartition("/")[2]
    with (
        Scorer(saved_run, orders_on_postgres.source) as scorer,
        psycopg.connect(postgres_server, autocommit=True) as admin,
    ):
        usual = scorer.predict(ROW)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        with pytest.raises(SqlfeatError, match="lost, and a new one failed") as caught:
            scorer.predict(ROW)
        assert not isinstance(caught.value, InputError) and admin.info.password not in str(caught.value)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert scorer.predict(ROW) == usual


@pytest.mark.parametrize("autocommit", [True, False])
def test_the_statement_is_planned_once_and_no_setting_stays(
    orders_on_postgres, saved_run, expected, autocommit
):
    with psycopg.connect(orders_on_postgres.source, autocommit=autocommit) as connection:
        before = connection.execute("SHOW ALL").fetchall()
        scorer = Scorer(saved_run, connection)
        assert list(map(scorer.predict, expected)) == list(map(outputs, expected))
        plans = "SELECT generic_plans, custom_plans FROM pg_prepared_statements WHERE statement ~ 'orders'"
        assert connection.execute(plans).fetchall() == [(1 + len(expected), 0)]
        assert connection.execute("SHOW ALL").fetchall() == before


def test_one_row_reads_no_other_customers_orders(orders_on_postgres):
    latest = sqlfeat.Plan.load(SAMPLES / "plan-1.json").keep("last", "since_last", "since_first", "recent")
    orders_on_postgres.sql("ALTER TABLE orders ADD id SERIAL")
    orders_on_postgres.sql(
        "INSERT INTO orders SELECT 3, '2023-01-01'::date + n, n FROM generate_series(1, 300) n"
    )
    orders_on_postgres.sql("ANALYZE")

    def rows_read(node):
        own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0) if "Relation Name" in node else 0
        return own + sum(map(rows_read, node.get("Plans", ())))

    with orders_on_postgres.connection() as connection:
        connection.execute("SET plan_cache_mode = force_generic_plan")
        connection.execute(f"PREPARE one AS {latest.sql('postgres', parameters=True)}")
        [[[explained]]] = connection.execute("EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE one(3, '2024-04-01')")
    assert 0 < rows_read(explained["Plan"]) < 50


@pytest.mark.only_on("duckdb", "postgres")
def test_the_exported_statement_takes_parameters(store, shop_folder, saved_run, expected, sqlfeat_cli):
    store.load("orders", pq.read_table(shop_folder / "orders.parquet"))
    printed = sqlfeat_cli("sql", saved_run, "--dialect", store.dialect, "--parameters", "--predict").out
    assert "$1 is customer, $2 is cutoff, $3 is age" in printed
    row = expected[0]
    with store.connection() as connection:
        connection.execute(f"PREPARE score AS {printed}")
        found = connection.execute(
            f"EXECUTE score({row['customer']}, '{row['cutoff']}', {row['age']})"
        ).fetchall()
    assert found == [(row["customer"], row["cutoff"], row["age"], *outputs(row).values())]
    with pytest.raises(InputError, match="no table can be given"):
        Predictor.load(saved_run).sql(store.dialect, parameters=True, table="labels")


def test_uuid_keys_and_times_that_are_stored_as_numbers(store, tmp_path):
    tables = shop.random_tables(150)
    for name, columns, time in (
        ("orders", "amount DOUBLE", "placed"),
        ("labels", "churned BOOLEAN", "cutoff"),
    ):
        rows = [
            (
                UUID(int=row["customer"]),
                int(row[time].replace(tzinfo=UTC).timestamp()),
                row[columns.split()[0]],
            )
            for row in tables[name].to_pylist()
        ]
        store.create(name, f"customer_id UUID, {time}_at BIGINT, {columns}", rows)
    task = sqlfeat.Task(
        table="labels", target="churned", time="cutoff_at", tables={"orders": {"time": "placed_at"}}
    )
    sqlfeat.search(store.source, task, strategy="all", max_candidates=8).save(tmp_path)
    row = sqlfeat.predict(tmp_path, store.source).to_pylist()[0]
    natural = {
        "customer_id": UUID(str(row["customer_id"])),
        "cutoff_at": datetime.fromtimestamp(row["cutoff_at"], UTC),
    }
    with Scorer(tmp_path, store.source) as scorer:
        assert scorer.predict(row) == scorer.predict(natural) == outputs(row)


def test_a_run_of_format_1_scores_a_row():
    tables = tiered_users()
    with Scorer(SAMPLES / "run-1", tables) as scorer:
        found = scorer.predict(tables["labels"].to_pylist()[1], reasons=1)
    assert found["prediction"] == "silver" and found["reasons"][0]["feature"] == "events_mean_amount"
