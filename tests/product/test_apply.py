"""A plan against a database: other rows, times, schemas and types, and where the features go."""

import warnings
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlfeat
from sqlfeat import InputError, SqlfeatError
from tests.product import shop
from tests.product.shop import EXPECTED, by_row

PLAN = shop.plan()


def test_transform_parquet_and_exported_sql_agree(shop_store, tmp_path):
    assert by_row(PLAN.transform(shop_store.source)) == EXPECTED
    assert PLAN.to_parquet(shop_store.source, tmp_path / "new" / "features.parquet") == 3
    assert by_row(pq.read_table(tmp_path / "new" / "features.parquet")) == EXPECTED
    for plain in (False, True):
        assert by_row(shop_store.sql(PLAN.sql(shop_store.dialect, plain=plain))) == EXPECTED


def test_as_of_gives_a_cutoff_to_rows_that_have_none(shop_store):
    shop_store.create("entities", "customer INTEGER", [(1,)])
    expected = [(1, datetime(2024, 2, 1), 2, 30, 15)]
    found = PLAN.transform(shop_store.source, "entities", as_of="2024-02-01T09:00+09:00")
    assert [tuple(row.values()) for row in found.to_pylist()] == expected
    assert shop_store.sql(PLAN.sql(shop_store.dialect, table="entities", as_of="2024-02-01")) == expected
    [(_, today, *features)] = shop_store.sql(PLAN.sql(shop_store.dialect, table="entities", as_of="today"))
    assert abs((datetime.now(UTC).date() - today.date()).days) <= 1 and features == [0, 130, None]
    with pytest.raises(InputError, match=r"cutoff.*--as-of"):
        PLAN.transform(shop_store.source, "entities")


def test_as_of_overrides_a_cutoff_column(shop_store):
    shop_store.create("entities", "customer INTEGER, cutoff DATE", [(1, "2020-01-01")])
    expected = {(1, datetime(2024, 2, 1)): (2, 30, 15)}
    assert by_row(PLAN.transform(shop_store.source, "entities", as_of="2024-02-01")) == expected
    exported = PLAN.sql(shop_store.dialect, table="entities", as_of="2024-02-01")
    if shop_store.dialect in ("duckdb", "clickhouse"):
        assert by_row(shop_store.sql(exported)) == expected
    else:
        with pytest.raises(Exception, match=r"ambiguous|Duplicate"):
            shop_store.sql(exported)


def test_a_plan_runs_in_another_schema(store):
    store.sql("CREATE SCHEMA live")
    shop.fill(store, "live.")
    store.create("orders", shop.ORDERS, [(1, "2024-01-31", 999)])
    assert by_row(PLAN.transform(store.source, schema="live")) == EXPECTED
    assert by_row(store.sql(PLAN.sql(store.dialect, schema="live"))) == EXPECTED
    with pytest.raises(InputError, match="source table"):
        PLAN.to_table(store.source, "live.customers", if_exists="replace", schema="live")


def test_columns_are_read_with_the_types_that_they_have_now(store):
    store.create("labels", "customer BIGINT, cutoff TIMESTAMPTZ", [(1, "2024-03-01 09:00:00+00")])
    orders = [(1, "2024-02-29", 5), (1, "2024-03-01", 70)]
    store.create("orders", "customer SMALLINT, placed DATE, amount DECIMAL(9, 2)", orders)
    assert PLAN.transform(store.source)["spent"].to_pylist() == [5]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (
            "customer INTEGER, placed TIMESTAMP, amounts DOUBLE",
            "orders.* amount, which it lacks. Did you mean",
        ),
        ("customer INTEGER, placed TEXT, amount DOUBLE", r"orders\.placed.*timestamp.*text"),
    ],
)
def test_a_changed_table_is_refused(duckdb_store, columns, message):
    duckdb_store.create("labels", shop.LABELS)
    duckdb_store.create("orders", columns)
    with pytest.raises(InputError, match=message):
        PLAN.transform(duckdb_store.source)


def test_a_stale_source_draws_a_warning(shop_store):
    with pytest.warns(UserWarning, match="orders may be stale.*2024-02-25.*2024-04-15") as caught:
        assert set(PLAN.transform(shop_store.source, as_of="2024-04-15")["recent"].to_pylist()) == {0}
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        PLAN.transform(shop_store.source)


def test_into_makes_a_table_without_fetching_its_rows(shop_store, monkeypatch):
    with sqlfeat.connect(shop_store.source, writable=True) as db:
        fetched, fetch = [], db.fetch
        monkeypatch.setattr(db, "stream", None)
        monkeypatch.setattr(db, "fetch", lambda *a, **k: fetched.append(fetch(*a, **k)) or fetched[-1])
        assert PLAN.to_table(db, "Out put") == 3
    assert {table.num_rows for table in fetched} == {1}
    assert by_row(shop_store.sql('SELECT * FROM "Out put"')) == EXPECTED


def test_into_overwrites_only_when_told_and_never_a_source(shop_store):
    shop_store.create("features", "old INTEGER", [(1,)])
    with pytest.raises(InputError, match="already exists"):
        PLAN.to_table(shop_store.source, "features")
    namespace = {"duckdb": "main", "postgres": "public"}.get(
        shop_store.dialect
    ) or shop_store.source.rpartition("/")[2]
    capitals = ["ORDERS"] if shop_store.dialect == "duckdb" else []
    for source in ("orders", "labels", "customers", f"{namespace}.orders", *capitals):
        with pytest.raises(InputError, match="source table"):
            PLAN.to_table(shop_store.source, source, if_exists="replace")
    assert PLAN.to_table(shop_store.source, "features", if_exists="replace") == 3
    assert by_row(shop_store.sql("SELECT * FROM features")) == EXPECTED


@pytest.mark.failing_sql
@pytest.mark.needs("has_lateral_joins")
def test_a_failed_replacement_leaves_the_old_table(shop_store):
    shop_store.create("features", "old INTEGER", [(1,)])
    failing = PLAN.add("failing", "CAST('x' || label.customer AS INTEGER)")
    with pytest.raises(SqlfeatError):
        failing.to_table(shop_store.source, "features", if_exists="replace")
    assert shop_store.sql("SELECT * FROM features") == [(1,)]


@pytest.mark.failing_sql
def test_the_table_behind_a_source_view_is_not_replaced(shop_store):
    shop_store.sql("ALTER TABLE orders RENAME TO raw; CREATE VIEW orders AS SELECT * FROM raw")
    with pytest.raises(SqlfeatError):
        PLAN.to_table(shop_store.source, "raw", if_exists="replace")
    assert len(shop_store.sql("SELECT amount FROM raw")) == 4


def test_a_view_follows_its_sources(shop_store):
    for if_exists in ("fail", "replace"):
        assert PLAN.to_table(shop_store.source, "live", view=True, if_exists=if_exists) is None
    shop_store.sql("INSERT INTO orders VALUES (2, '2024-01-31', 1)")
    assert by_row(shop_store.sql("SELECT * FROM live"))[2, datetime(2024, 2, 1)] == (1, 8, 8)


def test_rows_and_columns_can_be_chosen(shop_store):
    frame = pd.DataFrame({"ssn": ["a", "b"], "customer": [2, 1]})
    shop_store.create("people", "ssn TEXT, customer INTEGER", [("a", 2), ("b", 1)])
    expected = [{"customer": 1, "cutoff": datetime(2024, 2, 1), "recent": 2, "spent": 30, "ratio": 15}]
    for table in ("people", frame):
        options = {"table": table, "as_of": "2024-02-01", "where": {"ssn": "b"}, "keys_only": True}
        assert PLAN.transform(shop_store.source, **options).to_pylist() == expected
        assert PLAN.to_table(shop_store.source, "chosen", if_exists="replace", **options) == 1
        assert shop_store.sql("SELECT * FROM chosen") == [tuple(expected[0].values())]
    assert PLAN.explain(shop_store.source, "spent", {"ssn": "b"}, table=frame, as_of="2024-02-01").value == 30
    exported = PLAN.sql(shop_store.dialect, table="people", as_of="2024-02-01", keys_only=True)
    assert tuple(expected[0].values()) in shop_store.sql(exported)

    with pytest.warns(UserWarning, match="labels has no row with customer = 7"):
        assert len(PLAN.transform(shop_store.source, where={"customer": 7})) == 0
    for where, message in (({"customer": "x"}, "customer = x"), ({"custmer": 1}, "Did you mean customer")):
        with pytest.raises(InputError, match=message):
            PLAN.transform(shop_store.source, where=where)


@pytest.mark.only_on("duckdb", "postgres", "mysql", "mariadb")
def test_a_declared_key_is_all_that_keys_only_keeps(shop_store):
    shop_store.create("asked", "ticket INTEGER PRIMARY KEY, customer INTEGER, ssn TEXT", [(9, 1, "b")])
    found = PLAN.keep("spent").transform(shop_store.source, "asked", "2024-02-01", keys_only=True)
    assert found.to_pylist() == [{"ticket": 9, "cutoff": datetime(2024, 2, 1), "spent": 30}]


def test_a_large_result_is_written_a_batch_at_a_time(tmp_path, monkeypatch):
    rows = 200_000
    monkeypatch.setattr("sqlfeat.execution.pieces._MOST_VALUES", rows)
    labels = pa.table({"customer": range(rows), "cutoff": [datetime(2024, 3, 1)] * rows})
    frames = {"labels": labels, "orders": shop.random_tables(10)["orders"]}
    PLAN.keep("spent").to_parquet(frames, tmp_path / "big.parquet")
    file = pq.ParquetFile(tmp_path / "big.parquet")
    assert file.num_row_groups > 2
    assert file.read()["customer"].equals(labels["customer"])


def test_a_source_file_is_not_overwritten(shop_folder):
    with pytest.raises(InputError, match="source table customers"):
        PLAN.to_parquet(shop_folder, shop_folder / "customers.parquet")


def test_explain_shows_the_rows_behind_a_value(shop_store):
    found = PLAN.explain(shop_store.source, "ratio", {"customer": 1, "cutoff": "2024-02-01"})
    assert (found.value, found.matches, found.label_row["customer"]) == (15, 1, 1)
    assert found.evidence[0].rows["amount"].to_pylist() == [20, 10]

    latest = PLAN.explain(shop_store.source, "spent", {"customer": "1"}, limit=2)
    assert (latest.value, latest.matches, latest.evidence[0].total) == (130, 2, 3)
    assert latest.evidence[0].rows["amount"].to_pylist() == [100, 20]

    assert (
        PLAN.explain(shop_store.source, "recent", {"customer": 2}, as_of="2024-01-01").evidence[0].total == 0
    )
    for where, message in (
        ({"customer": 3}, "no row with customer = 3"),
        ({"customer": "x"}, "customer = x"),
    ):
        with pytest.raises(InputError, match=message):
            PLAN.explain(shop_store.source, "spent", where)


@pytest.mark.needs("has_lateral_joins")
def test_a_feature_in_sql_runs_on_each_engine(shop_store, tmp_path):
    largest = "SELECT MAX(amount) FROM orders o WHERE o.customer = label.customer AND placed < label.cutoff"
    PLAN.keep("spent").rename("spent", "Total").add("largest", largest).save(tmp_path / "plan.json")
    found = sqlfeat.Plan.load(tmp_path).transform(shop_store.source).sort_by("Total")
    assert found.select(["Total", "largest"]).to_pydict() == {"Total": [7, 30, 130], "largest": [7, 20, 100]}


@pytest.mark.only_on("duckdb", "postgres")
def test_a_feature_in_sql_that_the_database_refuses_is_named(shop_store):
    mistyped = PLAN.add("oldest", "SELECT SUM(placed) FROM orders")
    with pytest.raises(InputError, match=r"feature oldest: it cannot be computed: .*sum"):
        mistyped.transform(shop_store.source)
