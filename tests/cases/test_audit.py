"""What an audit proves, what it takes on trust, and what the passing of time shows it."""

import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from sqlglot import exp

import sqlfeat
from sqlfeat import Plan, cli
from sqlfeat.auditing.overwrites import changes_since
from sqlfeat.auditing.stored import StoredRows
from sqlfeat.compiler.dialects import DIALECTS
from sqlfeat.compiler.written import stored_tables
from sqlfeat.execution.job import Job
from sqlfeat.features.feature import Arithmetic, Condition, Custom, Ref
from sqlfeat.features.templates import builtin_templates
from sqlfeat.inspection import resolve
from tests.cases.harness import links, over
from tests.cases.leaky import DAY, START, Shop
from tests.test_same_sql import EMPTY, NOT_ON_SPARK, QUERIES

ORDERS, CUSTOMER = "label.customer_id = orders.customer_id", "label.customer_id = customers.id"
SPENT = over(ORDERS, "sum", "orders.amount")
COPIED = "INSERT INTO orders SELECT customer_id, placed {}, kind, amount, fee, units FROM orders"
FEATURES = {
    "spent": SPENT,
    "paid_lately": over(ORDERS, "mean", "orders.fee", days=90, where=[Condition(Ref(0, "kind"), "=", "a")]),
    "per_order": Arithmetic("/", over(ORDERS, "sum", "orders.units"), over(ORDERS, "count", days=200)),
    "grade": over(CUSTOMER, "lookup", "customers.grade"),
    "town_size": over(f"{CUSTOMER}, customers.town_id = towns.id", "lookup", "towns.size"),
    "notes": over("label.customer_id = notes.customer_id", "count"),
}


def stocked(store):
    """Nothing in it tells the target but `customers.blocked`, which was set after the cutoff."""
    shop = Shop(store, customers=500)
    draw, (owners, times) = shop.random.integers, shop.events(rate=6)
    shop.tables["labels"]["age"] = draw(20, 70, shop.size)
    shop.tables["customers"] |= {
        "grade": draw(1, 90, shop.size),
        "town_id": draw(0, 20, shop.size),
        "blocked": shop.happens.astype(int),
    }
    shop.tables["towns"] = {"id": np.arange(20), "size": draw(1, 999, 20)}
    shop.tables["notes"] = {"customer_id": draw(0, shop.size, 300)}
    shop.tables["orders"] = {
        "customer_id": owners,
        "placed": times,
        "kind": shop.random.choice(["a", "b"], len(owners)),
        **{name: draw(1, 99, len(owners)) for name in ("amount", "fee", "units")},
    }
    return shop


def task_of(shop, fixed=True, **options):
    tables = {
        "customers": {"key": "id", "time": "created_at", "fixed": fixed},
        "towns": {"key": "id", "fixed": True},
        "notes": {"fixed": True},
        "orders": {"time": "placed"},
    }
    children = (f"{child}.customer_id -> customers.id" for child in ("orders", "notes", "labels"))
    return shop.task(
        **{"tables": tables, "links": links(*children, "customers.town_id -> towns.id")} | options
    )


def scored(store, task, features, folder, mine=()):
    with sqlfeat.connect(store.source) as db:
        plan = Plan.build(resolve(db, task).schema, builtin_templates(), features)
    for name, sql in dict(mine).items():
        plan = plan.add(name, sql)
    sqlfeat.score(store.source, task, plan).save(folder)
    return folder


def audited(run, store, capsys):
    return cli.run(["audit", str(run), store.source]), capsys.readouterr().out


def columns(found):
    return {leak.column for leak in found.leaks}


@pytest.fixture
def run(store, tmp_path):
    return scored(store, task_of(stocked(store)), FEATURES, tmp_path)


def test_it_says_what_it_proved_and_what_it_took_on_trust(run, store, capsys):
    code, printed = audited(run, store, capsys)
    proved, trusted = printed.split("Taken on trust:")
    assert code == 0 and printed.endswith("No leak was found.\n")
    assert "6 of 6 features read nothing from the cutoff on" in proved
    assert "training rows have the same values today" in proved
    assert all(
        name in trusted for name in ("orders.placed", "orders.amount", "labels.age", "customers.grade")
    )

    store.sql(COPIED.format("+ INTERVAL '400 days'"))
    assert audited(run, store, capsys) == (code, printed)


def changes(run, store):
    """Without the replay, which takes longer and is not what changes."""
    with sqlfeat.connect(store.source) as db:
        found = changes_since(db, StoredRows.read(Plan.load(run), run / "features.parquet"))
    return {(change.cause.name, change.subject) for change in found}


LATE = COPIED.format("- INTERVAL '1 day'") + " WHERE fee < 9"
RETAINED = "DELETE FROM orders WHERE placed < '2023-02-01'"
REPRICED = "UPDATE orders SET amount = amount + 1 WHERE fee > 80"
EVENTS = {
    REPRICED: {("OVERWRITTEN", "orders.amount")},
    "UPDATE orders SET kind = 'b' WHERE amount > 80": {
        ("OVERWRITTEN", "orders.kind"),
    },
    "UPDATE orders SET fee = 0 WHERE amount > 80": {("OVERWRITTEN", "orders.fee")},
    "UPDATE orders SET units = NULL WHERE amount > 80": {("OVERWRITTEN", "orders.units")},
    "UPDATE customers SET grade = NULL WHERE id % 9 = 0": {("OVERWRITTEN", "customers.grade")},
    "UPDATE customers SET town_id = 3 WHERE id % 9 = 0": {("OVERWRITTEN", "customers.town_id")},
    "UPDATE towns SET size = size + 1 WHERE id < 5": {("OVERWRITTEN", "towns.size")},
    "INSERT INTO notes SELECT id FROM customers WHERE id % 9 = 0": {("UNDATED", "notes.customer_id")},
    LATE: {("LATE", "orders")},
    RETAINED: {("DELETED", "orders")},
    f"{LATE}; {RETAINED}": {("LATE", "orders"), ("DELETED", "orders")},
    f"{LATE}; {REPRICED}": {("LATE", "orders"), ("OVERWRITTEN", "orders.amount")},
    "DELETE FROM customers WHERE id % 9 = 0": {
        ("DELETED", tables) for tables in ("customers", "customers or towns", "notes")
    },
}


def test_time_tells_an_overwritten_column_from_late_and_deleted_rows(run, store):
    tables = ("orders", "customers", "towns", "notes")
    store.sql(";".join(f"CREATE TABLE was_{name} AS SELECT * FROM {name}" for name in tables))
    assert changes(run, store) == set()
    for event, expected in EVENTS.items():
        store.sql(event)
        assert changes(run, store) == expected, event
        store.sql(
            ";".join(f"DELETE FROM {name}; INSERT INTO {name} SELECT * FROM was_{name}" for name in tables)
        )


def test_an_overwritten_column_is_a_leak_even_if_it_was_called_fixed(run, store, capsys):
    store.sql(f"{LATE}; {RETAINED}")
    code, printed = audited(run, store, capsys)
    assert (code, "rows have arrived late" in printed, "same values today" in printed) == (0, True, False)

    store.sql("UPDATE customers SET grade = 0 WHERE id % 9 = 0; UPDATE labels SET age = age + 1 WHERE y = 1")
    found = sqlfeat.audit(run, store.source)
    assert {(leak.feature, leak.column) for leak in found.leaks} == {
        ("grade", "customers.grade"),
        ("The model", "labels.age"),
    }
    Plan.load(run).drop("grade").save(run / "edited.json")
    assert columns(sqlfeat.audit(run / "edited.json", store.source)) == {"labels.age"}


def test_the_monitor_names_an_overwritten_column_and_not_late_rows(duckdb_store, tmp_path):
    run = scored(duckdb_store, task_of(stocked(duckdb_store)), FEATURES, tmp_path)
    duckdb_store.sql(LATE)
    assert sqlfeat.monitor(run, duckdb_store.source).alarms == ()
    duckdb_store.sql(REPRICED)
    [alarm] = sqlfeat.monitor(run, duckdb_store.source).alarms
    assert (alarm.column, alarm.features, "overwritten" in alarm.evidence) == (
        "orders.amount",
        ("spent",),
        True,
    )


def test_a_run_with_no_checksums_blames_only_what_it_can_be_sure_of(duckdb_store, tmp_path):
    run = scored(duckdb_store, task_of(stocked(duckdb_store)), FEATURES, tmp_path)
    rows = pq.read_table(run / "features.parquet")
    pq.write_table(rows.replace_schema_metadata(), run / "features.parquet")
    duckdb_store.sql(f"{REPRICED}; UPDATE customers SET grade = 0 WHERE id % 9 = 0")
    assert changes(run, duckdb_store) == {("OVERWRITTEN", "customers.grade"), ("UNKNOWN", "orders.amount")}


def test_time_also_checks_a_users_sql(duckdb_store, tmp_path):
    mine = {"mine": "SELECT SUM(amount * 2) FROM orders WHERE customer_id = label.customer_id"}
    run = scored(duckdb_store, task_of(stocked(duckdb_store)), {}, tmp_path, mine)
    duckdb_store.sql(f"{LATE}; {REPRICED}")
    assert changes(run, duckdb_store) == {("LATE", "orders"), ("OVERWRITTEN", "orders.amount")}


def test_a_score_that_rests_on_trust_fails(duckdb_store, tmp_path, capsys):
    store, mine = duckdb_store, {"mine": "SELECT blocked FROM customers WHERE id = label.customer_id"}
    run = scored(store, task_of(stocked(store), fixed=False), FEATURES, tmp_path, mine)
    code, printed = audited(run, store, capsys)
    assert code == 3 and "No leak was found" not in printed
    assert "customers.blocked may have changed" in printed and "The score rests on" in printed

    # An edit has no score yet, so the audit takes one.
    plan = Plan.load(run)
    plan.keep("mine", "spent").save(run / "leaky.json")
    plan.keep("spent").save(run / "honest.json")
    leaky = sqlfeat.audit(run / "leaky.json", store.source)
    assert not leaky.passed and leaky.reliance.score > 0.7 > leaky.reliance.without
    assert sqlfeat.audit(run / "honest.json", store.source).passed


def test_a_doubt_that_the_score_does_not_rest_on_passes(duckdb_store, tmp_path, capsys):
    shop = stocked(duckdb_store)
    shop.tables["labels"]["age"] = 30 * shop.y + shop.random.integers(0, 35, shop.size)
    run = scored(duckdb_store, task_of(shop, fixed=False), {"grade": FEATURES["grade"]}, tmp_path)
    code, printed = audited(run, duckdb_store, capsys)
    assert (code, "customers.grade may have changed" in printed) == (0, True)
    assert "The score does not rest on" in printed


def test_a_column_that_the_task_has_since_ruled_out(duckdb_store, tmp_path):
    run = scored(duckdb_store, task := task_of(stocked(duckdb_store)), {"spent": SPENT}, tmp_path)
    task.model_copy(update={"ignore": ("orders.amount",)}).save(run / "task.toml")
    assert columns(sqlfeat.audit(run, duckdb_store.source)) == {"orders.amount"}


def test_sql_from_an_earlier_release_is_replayed_or_refused(store, tmp_path):
    shop = stocked(store)
    shop.tables["calls"] = dict(zip(("customer_id", "made"), shop.events(), strict=True))
    run = scored(store, task_of(shop), {"spent": SPENT}, tmp_path)
    store.sql("CREATE VIEW totals AS SELECT customer_id, SUM(amount) AS total FROM orders GROUP BY 1")
    mine = "(SELECT {} FROM {} WHERE customer_id = label.customer_id{})"
    written = {
        "honest": mine.format("SUM(amount)", "orders", " AND placed < label.cutoff"),
        "peeking": mine.format("SUM(amount)", "orders", " AND placed < label.cutoff + INTERVAL '9' DAY"),
        "unlisted": mine.format("COUNT(*)", "calls", " AND made < label.cutoff + INTERVAL '9' DAY"),
        "in_a_view": mine.format("total", "totals", ""),
    }
    old = replace(Plan.load(run), features={name: Custom(sql, "duckdb") for name, sql in written.items()})
    old.save(run / "old.json")
    found = sqlfeat.audit(run / "old.json", store.source)
    assert {leak.feature: leak.column for leak in found.leaks} == {
        "peeking": "orders.amount",
        "unlisted": "calls.made",
        "in_a_view": "what cannot be dated",
    }


def test_the_replay_finds_each_table_in_rewritten_sql():
    """So does all else that looks for a statement's tables, such as the export to dbt."""
    for dialect in DIALECTS.values():
        for name, sql in (QUERIES | NOT_ON_SPARK).items():
            if not dialect.has_lateral_joins or (name in NOT_ON_SPARK and dialect.name == "mysql"):
                continue  # it is refused
            query = Job.of(EMPTY.add(name, sql)).query(dialect).copy()
            stored = [
                table for table in query.find_all(exp.Table) if table.name not in ("label", "sqlfeat_chain")
            ]
            assert {*map(id, stored_tables(query))} == {*map(id, stored)}, (dialect.name, name)


def test_a_label_query_that_looks_ahead(store, tmp_path):
    count = "(SELECT COUNT(*) FROM orders o WHERE o.customer_id = l.customer_id{})"
    query = (
        f"SELECT l.*, {count.format(' AND placed < cutoff')} AS earlier, {count.format('')} AS ever "
        "FROM labels l"
    )
    shop = stocked(store)
    task = task_of(
        shop,
        table="asked",
        query=query,
        links=links("asked.customer_id -> customers.id", "orders.customer_id -> customers.id"),
    )
    found = sqlfeat.audit(scored(store, task, {"spent": SPENT}, tmp_path), store.source)
    assert [(leak.feature, leak.column) for leak in found.leaks] == [("The label query", "asked.ever")]

    # A late row changes its totals, which is no overwrite.
    store.sql(LATE)
    found = sqlfeat.audit(tmp_path, store.source)
    assert columns(found) == {"asked.ever"} and any(note.startswith("asked.earlier") for note in found.notes)


def test_a_query_table_that_looks_ahead(duckdb_store, tmp_path):
    shop = stocked(duckdb_store)
    query = "SELECT customer_id, placed, SUM(amount) OVER (PARTITION BY customer_id) AS total FROM orders"
    tables = {"customers": {"key": "id"}, "sums": {"query": query, "time": "placed", "fixed": True}}
    linked = links("labels.customer_id -> customers.id", "sums.customer_id -> customers.id")
    total = over("label.customer_id = sums.customer_id", "max", "sums.total")
    run = scored(duckdb_store, shop.task(tables=tables, links=linked), {"total": total}, tmp_path)
    assert columns(sqlfeat.audit(run, duckdb_store.source)) == {"orders.amount"}


@pytest.mark.parametrize(
    ("condition", "leaks"), [("closed IS NULL OR closed > cutoff", 0), ("closed IS NULL", 1)]
)
def test_entities_that_were_chosen_by_the_future(store, tmp_path, condition, leaks):
    shop = stocked(store)
    shop.tables = {"customers": {"id": shop.ids, "created_at": shop.created, "closed": shop.afterwards}} | {
        "orders": shop.tables["orders"]
    }
    recipe = {"entity": "customers", "events": "orders", "every": "28 days", "horizon": "28 days"}
    task = shop.task(
        table="buyers", time=None, recipe=recipe | {"aggregate": "any", "entity_where": condition}
    )
    found = sqlfeat.audit(scored(store, task, {"spent": SPENT}, tmp_path), store.source)
    assert [leak.feature for leak in found.leaks] == ["The choice of entities"] * leaks


def test_a_time_that_the_data_speaks_against(duckdb_store, tmp_path, capsys):
    """An earlier release took a date of 15 years before for the time, and saved that in the task."""
    shop = stocked(duckdb_store)
    owners, times = shop.events(rate=0.3)
    stocked_at = START - 5500 * DAY + shop.days(0, 300, len(owners))
    shop.tables["orders"] = {"customer_id": owners, "placed": times, "stocked": stocked_at}
    task = task_of(shop)
    wrong = task.tables | {"orders": task.tables["orders"].model_copy(update={"time": "stocked"})}
    count = {"count": over(ORDERS, "count")}
    run = scored(duckdb_store, task.model_copy(update={"tables": wrong}), count, tmp_path / "wrong")
    assert json.loads((run / "result.json").read_text())["test"] > 0.6
    code, printed = audited(run, duckdb_store, capsys)
    assert (code, "The time of orders is stocked, but seems to be placed" in printed) == (3, True)

    code, printed = audited(scored(duckdb_store, task, count, tmp_path / "right"), duckdb_store, capsys)
    assert (code, "placed is when a row of orders was known (shown" in printed) == (0, True)
