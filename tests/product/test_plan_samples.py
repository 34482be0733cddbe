"""Runs that were saved in each format keep their meaning. The samples are frozen: add one, never edit one."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from sqlfeat import Plan, Result, Task, confirm, connect, monitor, predict, score
from sqlfeat.features.feature import Feature, Window
from sqlfeat.schema.model import Derivation
from tests.cases.test_first_thoughts import visits
from tests.support import rentals
from tests.test_same_kinds import loaded

SAMPLES = Path(__file__).parent / "samples"
TABLES = {
    "labels": (
        "customer INTEGER, cutoff TIMESTAMP, product TEXT, city TEXT, age INTEGER, churned BOOLEAN",
        [
            (1, "2024-01-01", "q", "Genva", 29, True),
            (1, "2024-02-20", "q", "Genva", 30, False),
            (1, "2024-03-01 09:00", "p", "ZÜRICH", 30, None),
        ],
    ),
    "orders": (
        "id INTEGER, customer INTEGER, product TEXT, placed TIMESTAMP, amount DOUBLE, channel TEXT, "
        "refund DOUBLE, refunded TIMESTAMP",
        [
            (1, 1, "p", "2024-02-10 09:00", 10, "web", 3, "2024-02-12"),
            (2, 1, "q", "2024-02-20 09:00", 20, "shop", 5, "2024-03-05"),
            (3, 1, "p", "2024-02-25 09:00", 60, "web", None, None),
            (4, 1, "p", "2024-03-02 09:00", 1000, "web", None, None),
            (5, 2, "p", "2024-02-01 09:00", 7, "web", None, None),
        ],
    ),
    "customers": ("id INTEGER", [(1,), (2,)]),
    "stock.products": ("id TEXT, price DECIMAL(9, 2)", [("p", 2.5), ("q", 4)]),
    "tiers": (
        "customer INTEGER, since TIMESTAMP, until TIMESTAMP, tier INTEGER",
        [(1, "2024-01-01", "2024-02-01", 9), (1, "2024-02-01", None, 4)],
    ),
    "rates": (
        "day DATE, loaded TIMESTAMP, rate DOUBLE",
        [("2024-02-27", "2024-02-28", 1.5), ("2024-02-28", "2024-03-09", 8)],
    ),
    "cities": ("name TEXT, size INTEGER", [("Zurich", 400), ("Geneva", 200)]),
}
# At the last cutoff, a Friday, the orders of 10, 20 and 60 are 20, 10 and 5 days old.
EXPECTED = {
    "count": 3, "exists": 1, "count_distinct": 2, "sum": 90, "mean": 30, "min": 10, "max": 60,
    "median": 20, "std": 700**0.5, "spread": 50, "last": 60, "mode": 2, "since_first": 20, "since_last": 5,
    "decayed_count": 13 / 16, "decayed_sum": 570 / 16, "decayed_mean": 570 / 13, "trend": 8,
    "span": 60, "recent": 80, "equal_to": 70, "between": 20, "two_keys": 2, "two_hops": 9, "lookup": 2.5,
    "known_later": 3, "valid_until": 4, "universal": 1.5, "past_labels": 1, "query": 2,
    "rollup_gap": 7.5, "rollup_size": 1, "rollup_total": 30, "cluster": 2,
    "normalised": 400, "fuzzy": 400, "earlier": 1.5, "own_number": 30, "own_code": 2,
    "hour": 9, "weekday": 5, "day": 1, "month": 3, "arithmetic": 20, "custom": 2,
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:rates may be stale")
def test_the_samples_keep_their_values(store):
    store.sql("CREATE SCHEMA stock")
    for name, (columns, rows) in TABLES.items():
        store.create(name, columns, rows)

    plan = Plan.load(SAMPLES / "plan-1.json")
    misspelt, _, last = plan.transform(store.source).sort_by("cutoff").select(list(plan.features)).to_pylist()
    assert last == pytest.approx(EXPECTED)
    assert (misspelt["normalised"], misspelt["fuzzy"]) == (None, 200)

    recipe = Plan.load(SAMPLES / "plan-1-recipe.json")
    entities = recipe.transform(store.source, "customers", as_of="2024-03-01").sort_by("id")
    assert entities.select(["id", "count"]).to_pydict() == {"id": [1, 2], "count": [3, 1]}
    assert recipe.transform(store.source).sort_by("cutoff").to_pylist() == [
        {"customer": 1, "cutoff": datetime(2024, 2, 11), "spend": 0, "count": 1},
        {"customer": 1, "cutoff": datetime(2024, 2, 21), "spend": 60, "count": 2},
    ]

    with connect(store.source) as db:
        for name, value in EXPECTED.items() if store.dialect == "duckdb" else ():
            assert plan.explain(db, name).value == pytest.approx(value), name


def test_every_kind_of_feature_and_relation_is_in_a_sample():
    saved = {
        kind for path in SAMPLES.glob("*.json") for kind in re.findall(r'"kind": "(\w+)"', path.read_text())
    }
    assert saved == {each.kind for each in (*get_args(Feature | Window), *Derivation.storable)}
    assert all(Plan.load(path).features for path in SAMPLES.glob("*.json"))


def tiered_users():
    """What the sample runs were searched on."""
    users, start = range(120), datetime(2024, 1, 1)
    events = [
        (n, start + timedelta(n * k % 30), float(10 * (n % 3) + n * k % 13)) for n in users for k in (1, 7)
    ]
    labels = {
        "user_id": users,
        "cutoff": [datetime(2024, 2, 1)] * 120,
        "age": [20 + n % 7 for n in users],
        "tier": [["Gold", "SILVER", "tin"][n % 3] for n in users],
    }
    return {
        "labels": pa.table(labels),
        "users": pa.table({"id": users}),
        "events": pa.table(list(zip(*events, strict=True)), ["user_id", "happened", "amount"]),
    }


def test_a_run_of_format_1_predicts_as_it_did(tmp_path):
    run = SAMPLES / "run-1"
    found = predict(run, tiered_users())
    assert found["prediction"].to_pylist()[:4] == ["gold", "silver", "tin", "gold"]
    assert sum(found["probability"].to_pylist()) == pytest.approx(115.48255044)

    Plan.load(run).save(tmp_path / "plan.json")
    assert '"format_version": 3' in (tmp_path / "plan.json").read_text()
    assert Plan.load(tmp_path) == Plan.load(run)
    assert score(tiered_users(), Task.load(run / "task.toml"), Plan.load(run)).test > 0.9


def test_a_run_of_format_2_opens_whole():
    run = SAMPLES / "run-2"
    found = predict(run, tiered_users())
    assert found["prediction"].to_pylist()[:4] == ["Gold", "SILVER", "tin", "Gold"]
    assert sum(found["probability"].to_pylist()) == pytest.approx(116.16198015)
    assert Result.load(run).table == Plan.load(run).transform(tiered_users())
    assert monitor(run, tiered_users()).alarms == ()


def members():
    """The target follows the events, and also a column that nothing dates."""
    frames, numbers = tiered_users(), range(120)
    renews = [n % 3 == 2 or n % 4 == 0 for n in numbers]
    return frames | {
        "users": frames["users"].append_column("is_member", [[n % 4 == 0 for n in numbers]]),
        "labels": frames["labels"].drop_columns("tier").append_column("renews", [renews]),
    }


def test_a_run_of_format_3_opens_whole_and_can_be_confirmed():
    run = SAMPLES / "run-3"
    assert sum(predict(run, members())["probability"].to_pylist()) == pytest.approx(57.67817166)
    assert Result.load(run).table.to_pydict() == Plan.load(run).transform(members()).to_pydict()
    assert monitor(run, members()).alarms == ()
    assert Result.load(run).valid < 0.95 < confirm(run, members(), "users.is_member").valid


def test_own_sql_of_format_3_still_sees_only_the_past():
    cutoff, events = datetime(2024, 1, 10), members()["events"].to_pylist()
    found = Plan.load(SAMPLES / "plan-3-own-sql.json").transform(members(), as_of=cutoff)
    assert pc.sum(found["large"]).as_py() == sum(e["amount"] > 20 and e["happened"] < cutoff for e in events)


@pytest.mark.filterwarnings("ignore:.*may be stale")
def test_the_derived_tables_of_format_2_keep_their_values(duckdb_store):
    table = Plan.load(SAMPLES / "plan-2-digests.json").transform(loaded(duckdb_store).source)
    expected = {
        "items": 48.0,
        "records": -0.656468801,
        "season": 3382.07682,
        "level": 15.0,
        "net": 974.49218,
        "overdue": 280.0,
        "activity": 150.0,
        "lags": -127.0,
        "columns": 2215.0,
        "distances": 1361288.04,
    }
    assert {name: pc.sum(table[name]).as_py() for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*may be stale")
def test_the_ratings_of_format_3_keep_their_values(duckdb_store):
    table = Plan.load(SAMPLES / "plan-3-ratings.json").transform(loaded(duckdb_store).source)
    assert pc.sum(table["ratings"]).as_py() == pytest.approx(15.843004968)


@pytest.mark.filterwarnings("ignore:.*may be stale")
def test_the_calculations_and_open_rows_of_format_3_keep_their_values(duckdb_store):
    table = Plan.load(SAMPLES / "plan-3-calculations.json").transform(loaded(duckdb_store).source)
    expected = {
        "pages_less_pages_read": 414.993407,
        "pages_read_per_pages": 102.326433,
        "step_in_pages": -411.1711,
        "time_from_lent_to_returned": 448.250968,
        "unfinished": 11068,
    }
    assert {name: pc.sum(table[name]).as_py() for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*may be stale")
def test_the_spread_and_pooled_values_of_format_3_keep_their_values(duckdb_store):
    table = Plan.load(SAMPLES / "plan-3-spread.json").transform(loaded(duckdb_store).source)
    assert [pc.sum(table[name]).as_py() for name in ("spread", "pooled")] == pytest.approx([5106.122449, 235])


def test_the_precedents_of_format_3_keep_their_values():
    source, _ = visits(where=None)
    assert (
        pc.sum(Plan.load(SAMPLES / "plan-3-precedents.json").transform(source)["precedents"]).as_py() == 2029
    )


def test_the_recipes_of_format_2_keep_their_values(duckdb_store):
    rentals.fill(duckdb_store)
    for name, expected in {
        "steps": (30, 17, 120),
        "occasions": (138, 292, 385),
        "candidates": (226, 88, 590),
    }.items():
        table = Plan.load(SAMPLES / f"plan-2-{name}.json").transform(duckdb_store.source)
        assert (len(table), pc.sum(table["y"]).as_py(), pc.sum(table["recent"]).as_py()) == expected
