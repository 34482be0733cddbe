"""A user's own SQL sees only what a feature may see, or is refused."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

import sqlfeat
from sqlfeat import InputError, Plan, cli
from sqlfeat.features.feature import Custom
from sqlfeat.features.provenance import provenance, unproven_columns
from sqlfeat.features.templates import builtin_templates
from sqlfeat.schema.model import Column, Role, Type
from tests.cases.leaky import NEVER, START, Shop, is_chance
from tests.test_same_sql import EMPTY, OWN, SCHEMA, fill

TOTAL = "SELECT COUNT(*) FROM invoices WHERE customer_id = {}"


def lender(store):
    """Each customer has an earlier loan. Invoices and write-offs follow the cutoff, and tell the target."""
    shop, earlier = Shop(store, customers=600), np.full(600, START)
    owners, times = shop.events(rate=0.3)
    shop.tables["invoices"] = {"customer_id": owners, "issued_at": times}
    shop.tables["labels"]["written_off_at"] = shop.afterwards
    shop.tables["loans"] = {
        "customer_id": np.r_[shop.ids, shop.ids],
        "opened_at": np.r_[earlier, earlier - shop.days(1, 9)],
        "written_off_at": np.r_[shop.afterwards, np.full(600, NEVER)],
    }
    task = shop.task()
    store.sql("CREATE VIEW totals AS SELECT customer_id, COUNT(*) AS n FROM invoices GROUP BY 1")
    return task, sqlfeat.search(store.source, task, strategy="none")


def define(store, name):
    """A function that counts all of a customer's invoices."""
    if store.dialect == "duckdb":
        store.sql(f"CREATE MACRO {name}(who) AS ({TOTAL.format('who')})")
    else:
        store.sql(f"CREATE FUNCTION {name}(bigint) RETURNS bigint LANGUAGE sql AS '{TOTAL.format('$1')}'")


@pytest.mark.only_on("duckdb", "postgres")
def test_no_sql_scores_better_than_chance_on_the_future(store):
    task, run = lender(store)
    own = "customer_id = label.customer_id"
    plan = run.plan.add("later", f"SELECT COUNT(*) FROM invoices WHERE {own} AND issued_at > label.cutoff")
    plan = plan.add("ever", f"SELECT COUNT(*) FROM invoices WHERE {own}")
    plan = plan.add("written_off", f"SELECT COUNT(written_off_at) FROM loans WHERE {own}")
    assert is_chance(sqlfeat.score(store.source, task, plan).test)
    with pytest.raises(InputError, match=r"feature mine: .*label\.written_off_at"):
        plan.add("mine", "CASE WHEN label.written_off_at IS NULL THEN 0 ELSE 1 END")

    define(store, "invoices_of")
    for sql, name in [
        (f"SELECT n FROM totals WHERE {own}", "totals"),
        ("invoices_of(label.customer_id)",) * 2,
    ]:
        name = name.partition("(")[0]
        with pytest.raises(InputError, match=f"feature mine: .*--fixed {name}"):
            run.plan.add("mine", sql)
        confirmed = sqlfeat.score(store.source, task, run.plan.add("mine", sql, fixed=name))
        assert provenance(confirmed.plan.schema, confirmed.plan.features["mine"]) == "fixed"
        assert confirmed.test > 0.7


@pytest.mark.only_on("duckdb", "postgres")
def test_a_macro_under_the_name_of_another_engines_function_is_refused(store):
    task, run = lender(store)
    define(store, "bitmap_count")
    with pytest.raises(InputError, match="feature mine: the function bitmap_count may read tables"):
        sqlfeat.score(store.source, task, run.plan.add("mine", "bitmap_count(label.customer_id)"))


@pytest.mark.xdist_group("spark")
def test_sparks_functions_are_listed(spark_store):
    from sqlfeat.engines.user_functions import user_functions

    spark_store.sql("CREATE TEMPORARY FUNCTION Twice(n INT) RETURNS INT RETURN 2 * n")
    with sqlfeat.connect(spark_store.source) as db:
        assert user_functions(db) == {"twice"}


def test_sql_from_an_earlier_release_runs_as_its_model_saw_it_until_it_is_scored(duckdb_store, tmp_path):
    task, run = lender(duckdb_store)
    run.plan.save(path := tmp_path / "plan.json")
    stored = json.loads(path.read_text())
    mine = {"sql": f"({TOTAL.format('label.customer_id')})", "dialect": "duckdb", "kind": "custom"}
    del stored["offered"]
    stored |= {"format_version": 2, "unread_tables": {"invoices": "issued_at"}}
    path.write_text(json.dumps(stored | {"features": [{"name": "mine", "definition": mine}]}))

    old = Plan.load(path)
    [(invoices,)] = duckdb_store.sql("SELECT COUNT(*) FROM invoices")
    assert sum(old.transform(duckdb_store.source)["mine"].to_pylist()) == invoices
    assert provenance(old.schema, old.features["mine"]) == "unproven"
    with pytest.raises(InputError, match="Run `sqlfeat score` on the plan"):
        old.add("more", mine["sql"])
    scored = sqlfeat.score(duckdb_store.source, task, old)
    assert is_chance(scored.test) and "more" in scored.plan.add("more", mine["sql"]).features


def test_a_task_that_allows_less_refuses_the_plan(duckdb_store):
    task, run = lender(duckdb_store)
    plan = run.plan.add("mine", "SELECT COUNT(written_off_at) FROM loans")
    stricter = task.model_copy(update={"ignore": ("loans.written_off_at",)})
    with pytest.raises(InputError, match=r"feature mine: no feature may read loans\.written_off_at"):
        sqlfeat.score(duckdb_store.source, stricter, plan)


def changed(table, *columns):
    schema = SCHEMA.with_tables([SCHEMA[table].with_columns(columns)])
    return Plan.build(schema, builtin_templates(), {})


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT MAX(y) FROM orders", "the target"),
        ("(SELECT y)", "the target"),
        ('"LABEL"."Y"', "the target"),
        ("SELECT MAX(y) FROM labels", "labels has no column y|no feature may read labels.y"),
        ("SELECT amount AS y FROM orders WHERE y = 1", "Rename yours"),
        ("SELECT SUM(amount) FROM orders WHERE placed < cutoff", "The label row's is label.cutoff"),
        ("LENGTH(TO_JSON(label))", "no column label"),
        ("SELECT MAX(LENGTH(TO_JSON(o))) FROM orders o", "no column o"),
        ("HASH(label.*)", "Name each of them"),
        ("GREATEST(*COLUMNS('y'))", "Name each of them"),
        ("SELECT MAX(n) FROM (SELECT label.*) AS own", "Name each of them"),
        ("#3", "Name each of them|not one expression"),
        ("label.y.abs()", "may read tables"),
        ("LENGTH(y -> 'key')", "the target"),
        ("SELECT MAX(rowid) FROM orders", "no column rowid"),
        ("SELECT COUNT(*) FROM (SELECT TIMESTAMP '2999-01-01' AS cutoff) label, orders", "the name label"),
        ("SELECT COUNT(*) FROM label", "not one of the task's tables"),
        ("SELECT COUNT(*) FROM archive.orders", "archive.orders is not one of the task's tables"),
        ("SELECT COUNT(*) FROM ordrs", "Did you mean orders"),
        ("SELECT MAX(amont) FROM orders", "Did you mean amount"),
        ("SELECT COUNT(*) FROM 'orders.parquet'", "not one of the task's tables"),
        ("SELECT COUNT(*) FROM read_parquet('orders.parquet')", "--fixed read_parquet"),
        ("SELECT COUNT(*) FROM query_table('orders')", "--fixed query_table"),
        ("SELECT COUNT(*) FROM reports.range(3)", "may read tables"),
        ("WITH RECURSIVE totals AS (SELECT n FROM totals) SELECT MAX(n) FROM totals", "--fixed totals"),
        ("WITH a AS (FROM totals), totals AS (SELECT 1) SELECT COUNT(*) FROM a", "--fixed totals"),
        ("SELECT COUNT(*) FROM (SUMMARIZE orders)", "no SELECT"),
        ("SELECT COUNT(*) FROM orders TABLESAMPLE (5 PERCENT)", "cannot be read with"),
        ("SELECT COUNT(*) FROM orders NATURAL JOIN tiers", "USING or ON"),
        ("SELECT COUNT(*) FROM (SELECT DISTINCT * FROM orders) o", "Name the columns"),
        ("SELECT COUNT(*) FROM (FROM orders UNION FROM orders) o", "Name the columns"),
        ("SELECT MAX(b) FROM orders o(a, b)", "Name the columns"),
        ("SELECT MAX(customer) FROM orders, tiers", "orders.customer or tiers.customer"),
        ("SELECT COUNT(*) FROM orders WHERE placed > NOW() - INTERVAL 9 DAY", "reads the clock"),
        ("EXTRACT(DAY FROM CURRENT_DATE)", "reads the clock"),
        ("SOUNDEX('a')", "cannot be translated"),
        ("RANDOM()", "another value each time"),
    ],
)
def test_what_cannot_be_dated_is_refused(sql, message):
    with pytest.raises(InputError, match=f"feature mine: .*({message})"):
        changed("labels", Column("y", Type.INTEGER)).add("mine", sql)


def test_ctes_that_double_again_and_again_are_refused():
    steps = ", ".join(f"s{n + 1} AS (SELECT a.id FROM s{n} a, s{n} b)" for n in range(40))
    with pytest.raises(InputError, match="more than 200 tables"):
        EMPTY.add("mine", f"WITH s0 AS (SELECT id FROM orders), {steps} SELECT COUNT(*) FROM s40")


def test_a_hidden_column_is_not_in_the_plan_and_no_star_shows_it(tmp_path):
    plan = changed("orders", Column("password", Type.TEXT))
    plan.save(tmp_path / "plan.json")
    assert "password" not in (tmp_path / "plan.json").read_text()
    with pytest.raises(InputError, match="no column password that a feature may read"):
        plan.add("mine", "WITH o AS (SELECT * FROM orders) SELECT MAX(LENGTH(password)) FROM o")


def test_it_has_the_provenance_of_the_columns_that_it_reads():
    def number(name, dating):
        return Column(name, Type.INTEGER, role=Role.NUMBER, provenance=dating)

    plan = changed("customers", number("id", "unproven"), number("age", "fixed"), number("grade", "unproven"))

    def dating(sql, **options):
        added = plan.add("mine", sql, **options)
        return provenance(added.schema, added.features["mine"]), unproven_columns(
            added.schema, added.features["mine"]
        )

    look_up = "WITH c AS (SELECT * FROM customers) SELECT {} FROM c WHERE id = label.customer"
    assert dating(f"SELECT SUM(amount) FROM orders WHERE {OWN}") == ("dated", [])
    assert dating(look_up.format("age")) == ("fixed", [])
    assert dating(look_up.format("age * grade")) == ("unproven", ["customers.grade"])
    assert dating(look_up.format("grade"), fixed="customers.grade") == ("fixed", [])

    plan = changed("customers", number("grade", "suspect"))
    with pytest.raises(InputError, match=r"customers\.grade seems to change.*--fixed customers\.grade"):
        dating(look_up.format("grade"))
    assert dating(look_up.format("grade"), fixed=["customers"]) == ("fixed", [])


def test_json_with_a_field_that_is_known_later_is_refused():
    notes = Column("notes", Type.TEXT, role=Role.TEXT)
    field = replace(
        notes.beside("notes_refund", Role.NUMBER, "json", Type.TEXT, "refund"), known_at="refunded"
    )
    with pytest.raises(InputError, match=r"orders\.notes seems to change"):
        changed("orders", notes, field).add("mine", "SELECT COUNT(notes -> 'refund') FROM orders")


@pytest.mark.needs("has_lateral_joins")
def test_a_time_that_stands_for_never_does_not_give_away_a_later_one(case):
    case.users([(1, "2023-03-01"), (1, "2023-06-01"), (1, None)])
    rows = [(1, "2023-01-01", 1, closed) for closed in ("2023-02-01", "2023-04-01", "9999-12-31")]
    case.events(rows, more="closed TIMESTAMP", never={"closed": datetime(9999, 12, 31)})
    own = "SELECT COUNT(*) FROM events WHERE user_id = label.user_id AND "
    plan = case.plan().add("open", own + "closed > label.cutoff").add("never", own + "closed > '9000-01-01'")
    assert case.transformed(plan) == {"open": [2, 1, None], "never": [2, 1, None]}


@pytest.mark.only_on("duckdb", "postgres")
def test_tables_with_awkward_names_and_query_tables(local_case):
    (case := local_case).users([(1, "2023-03-01")])
    rows = [(1, "2023-01-01", 2, "a"), (1, "2023-05-01", 4, "b")]
    case.create('"Sales"', '"UserId" INTEGER, "Sold At" TIMESTAMP, "Net" INTEGER, label TEXT', rows)
    case.include("Sales", "Sales.UserId -> users.id", time="Sold At")
    query = 'SELECT "UserId" AS who, "Sold At" AS sold, 10 * "Net" AS gross FROM "Sales"'
    case.include("grossed", "grossed.who -> users.id", time="sold", query=query)
    plan = case.plan().add("net", "SELECT SUM(net) FROM main.sales WHERE userid = label.user_id")
    plan = plan.add("gross", "SELECT SUM(gross) FROM grossed WHERE who = label.user_id")
    assert case.transformed(plan) == {"net": [2], "gross": [20]}
    assert case.transformed(plan, as_of="2023-06-01") == {"net": [6], "gross": [60]}


def test_postgres_finds_each_table_through_an_index_under_its_settings_for_many_rows(postgres_store):
    from tests.test_same_sql import QUERIES

    fill(postgres_store)
    for index in (
        "orders(id)",
        "orders(customer)",
        "lines(order_id)",
        "lines(product)",
        "payments(order_id)",
    ):
        postgres_store.sql(f"CREATE INDEX ON {index}")
    with postgres_store.connection() as connection:
        connection.execute("SET enable_nestloop = off; SET enable_sort = off; SET enable_seqscan = off")
        for name in (
            "of_a_later_parent",
            "joined_in_reverse",
            "left_join",
            "membership",
            "absence",
            "next_row",
        ):
            steps = connection.execute(f"EXPLAIN {EMPTY.add(name, QUERIES[name]).sql('postgres')}").fetchall()
            text = "\n".join(step for (step,) in steps)
            assert text.count("Index Cond") == text.count("Index Scan") + text.count("Index Only Scan") > 0, (
                text
            )
            assert "Hash" not in text and text.count("Seq Scan") == 1, text


def test_a_hand_edited_plan_is_checked_as_it_is_loaded(tmp_path):
    edited = replace(EMPTY, features={"mine": Custom("(SELECT MAX(n) FROM totals)", "duckdb", True)})
    edited.save(tmp_path / "plan.json")
    with pytest.raises(InputError, match="feature mine: totals is not one of the task's tables"):
        Plan.load(tmp_path)


def test_the_command_takes_what_is_fixed(tmp_path, capsys):
    EMPTY.save(path := str(tmp_path / "mine.json"))
    add = ["add", path, "mine", "SELECT MAX(rate) FROM vat"]
    assert (cli.run(add), "--fixed vat" in capsys.readouterr().err) == (2, True)
    assert cli.run([*add, "--fixed", "vat"]) == 0
    assert Plan.load(path).features["mine"].fixed == ("vat",)
