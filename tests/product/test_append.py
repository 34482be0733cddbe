"""Appending adds the rows that a table lacks, each once."""

from collections import Counter
from dataclasses import replace
from datetime import date, datetime
from random import Random
from uuid import uuid4

import pandas as pd
import pytest

from sqlfeat import InputError, Plan, SqlfeatError
from tests.product import shop
from tests.product.shop import EXPECTED, by_row

PLAN = shop.plan()
pytestmark = pytest.mark.filterwarnings("ignore:orders may be stale")


def append(store, plan=PLAN, **options):
    return plan.to_table(store.source, "history", if_exists="append", **options)


def test_appending_adds_nothing_twice(shop_store):
    assert [append(shop_store), append(shop_store)] == [3, 0]
    shop_store.sql("INSERT INTO labels VALUES (2, '2024-03-02', NULL), (2, NULL, NULL)")
    assert [append(shop_store), append(shop_store)] == [2, 0]
    added = {(2, datetime(2024, 3, 2)): (0, 7, None), (2, None): (None, None, None)}
    assert by_row(shop_store.sql("SELECT * FROM history")) == EXPECTED | added

    shop_store.sql("INSERT INTO labels VALUES (1, '2024-03-02', NULL)")
    assert [append(shop_store), append(shop_store)] == [1, 0]
    added[1, datetime(2024, 3, 2)] = (1, 130, 130)
    assert by_row(shop_store.sql("SELECT * FROM history")) == EXPECTED | added


@pytest.mark.needs("has_lateral_joins")
def test_appending_a_changed_plan_adds_its_columns_and_keeps_the_history(shop_store):
    def append_at(plan, as_of, **options):
        rows = {"table": "entities", "as_of": as_of, **options}
        return plan.to_table(shop_store.source, "history", if_exists="append", **rows)

    shop_store.create("entities", "customer INTEGER, ssn TEXT", [(1, "078-05-1120")])
    append_at(PLAN.drop("ratio"), "2024-02-01", keys_only=True)
    failing = PLAN.add("failing", "CAST('x' || label.customer AS INTEGER)")
    with pytest.raises(SqlfeatError, match="nothing was written"):
        append_at(failing, "2024-03-01", keys_only=True)
    with pytest.raises(InputError, match=r"ssn is in only one.*--keys-only"):
        append_at(PLAN, "2024-03-01")
    assert shop_store.sql("SELECT * FROM history") == [(1, datetime(2024, 2, 1), 2, 30)]

    with pytest.warns(UserWarning) as caught:
        assert append_at(PLAN.drop("recent"), "2024-03-01", keys_only=True) == 1
    gained, kept = (str(warning.message) for warning in caught)
    assert "gained the column ratio" in gained and "keeps the column recent" in kept
    assert shop_store.sql("SELECT recent, spent, ratio FROM history ORDER BY cutoff") == [
        (2, 30, None),
        (None, 130, 130),
    ]


def test_a_row_that_has_changed_since_is_not_added_again(shop_store):
    assert append(shop_store) == 3
    shop_store.sql("UPDATE labels SET churned = FALSE; INSERT INTO orders VALUES (1, '2024-01-30', 1000)")
    assert append(shop_store) == 0
    assert by_row(shop_store.sql("SELECT * FROM history")) == EXPECTED


@pytest.mark.only_on("duckdb", "postgres", "mysql", "mariadb")
def test_a_declared_key_tells_apart_the_rows_of_a_queue(shop_store):
    shop_store.create("asked", "ticket INTEGER PRIMARY KEY, customer INTEGER, state TEXT", [(1, 1, "new")])
    options = {"table": "asked", "as_of": "2024-02-01"}
    assert append(shop_store, **options) == 1
    shop_store.sql("UPDATE asked SET state = 'seen'")
    assert append(shop_store, **options) == 0
    shop_store.sql("DELETE FROM asked; INSERT INTO asked VALUES (2, 1, 'new')")
    assert append(shop_store, **options) == 1
    assert sorted(shop_store.sql("SELECT ticket, spent FROM history")) == [(1, 30), (2, 30)]


@pytest.mark.parametrize("keys_only", [False, True])
def test_rows_that_share_their_keys_arrive_in_any_order(shop_store, keys_only):
    """There is no key. Rows repeat, hold NULLs, and have their target filled in after they are written."""
    random, rows = Random(0), []
    shop_store.create("asked", "customer INTEGER, cutoff TIMESTAMP, size INTEGER, churned BOOLEAN")
    choices = (["1", "2", "NULL"], ["'2024-02-01'", "'2024-03-01'", "NULL"], ["5", "6", "NULL"])
    for _ in range(5):
        rows = [", ".join(map(random.choice, choices)) for _ in range(12)]
        shop_store.sql("UPDATE asked SET churned = TRUE")
        shop_store.sql(f"INSERT INTO asked VALUES {', '.join(f'({row}, NULL)' for row in rows)}")
        assert append(shop_store, table="asked", keys_only=keys_only) == len(rows)
    columns = "customer, cutoff" if keys_only else "customer, cutoff, size"
    written, asked = (Counter(shop_store.sql(f"SELECT {columns} FROM {t}")) for t in ("history", "asked"))
    assert written == asked and append(shop_store, table="asked", keys_only=keys_only) == 0


def test_a_frame_and_a_table_that_was_made_by_hand_with_other_types(shop_store):
    shop_store.create("history", "cutoff DATE, customer TEXT, spent REAL, noted TEXT")
    frame = pd.DataFrame({"customer": [1, 2], "cutoff": pd.to_datetime(["2024-02-01 09:30"] * 2)})
    with pytest.warns(UserWarning, match="keeps the column noted"):
        added = [append(shop_store, PLAN.keep("spent"), table=rows) for rows in (frame[:1], frame, frame)]
    assert added == [1, 1, 0]
    assert sorted(shop_store.sql("SELECT customer, cutoff, spent FROM history")) == [
        ("1", date(2024, 2, 1), 30),
        ("2", date(2024, 2, 1), 7),
    ]


def test_a_task_with_no_time(shop_store):
    schema = PLAN.schema.with_tables(replace(table, time=None) for table in PLAN.schema.tables)
    plan = Plan.build(schema, PLAN.templates, PLAN.keep("spent").features)
    shop_store.create("asked", "customer INTEGER", [(1,)])
    assert append(shop_store, plan, table="asked") == 1
    shop_store.sql("INSERT INTO asked VALUES (2)")
    assert append(shop_store, plan, table="asked") == 1
    assert sorted(shop_store.sql("SELECT * FROM history")) == [(1, 130), (2, 7)]


def test_a_role_that_may_only_select_and_insert(postgres_store):
    shop.fill(postgres_store)
    append(postgres_store, where={"customer": 2})
    role = f"job_{uuid4().hex}"
    postgres_store.sql(
        f"CREATE ROLE {role} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}; "
        f"GRANT INSERT ON history TO {role}"
    )
    assert PLAN.to_table(postgres_store.url_for(role), "history", if_exists="append") == 2
    assert by_row(postgres_store.sql("SELECT * FROM history")) == EXPECTED
