"""A user's own SQL sees the past that our features see.

It is compared with the same SQL, as it was written, on tables from which Python has taken the future.
"""

from datetime import datetime, timedelta
from random import Random

import duckdb
import pyarrow as pa
import pytest

from sqlfeat import InputError, Plan
from sqlfeat.features.feature import LABEL, Aggregate
from sqlfeat.features.templates import builtin_templates
from sqlfeat.schema.model import Column, Label, Link, Role, Schema, Table, Type
from sqlfeat.schema.spans import DAY
from tests.support.forms import by_sql
from tests.support.oracle import Oracle, close_to, is_before
from tests.support.random_databases import draw_database
from tests.support.random_features import draw_features

OWN = "customer = label.customer"
QUERIES = {
    "no_test_of_time": f"SELECT SUM(amount) FROM orders WHERE {OWN}",
    "the_future": f"SELECT COUNT(*) FROM orders WHERE {OWN} AND placed > label.cutoff - INTERVAL 2 DAY",
    "filled_in_later": f"SELECT SUM(refund) + COUNT(refunded) FROM orders o WHERE o.{OWN}",
    "not_yet_filled_in": f"SELECT COUNT(*) FROM orders WHERE {OWN} AND refunded IS NULL",
    "of_a_later_parent": "SELECT SUM(units) FROM lines WHERE product = label.customer",
    "joined": f"SELECT SUM(units) FROM orders JOIN lines ON lines.order_id = orders.id WHERE {OWN}",
    "joined_in_reverse": f"SELECT SUM(units) FROM lines, orders WHERE order_id = id AND {OWN}",
    "joined_on_a_late_label_value": "SELECT COUNT(*) FROM customers c JOIN orders ON amount = label.fee",
    "left_join": f"SELECT COUNT(*) - COUNT(paid) FROM orders LEFT JOIN payments ON order_id = id WHERE {OWN}",
    "left_join_with_or": f"""SELECT COUNT(n) FROM orders LEFT JOIN
        (SELECT order_id, 1 AS n FROM lines WHERE units < 3 OR units > 6) l ON order_id = id WHERE {OWN}""",
    "left_join_to_parent": "SELECT COUNT(*) FROM lines LEFT JOIN orders ON order_id = id AND amount > 4",
    "left_join_on_late_value": "SELECT COUNT(o.id) FROM customers c LEFT JOIN orders o ON o.refund = c.id",
    "using": "SELECT COUNT(order_id) FROM payments JOIN lines USING (order_id) WHERE units > label.customer",
    "expired": f"SELECT SUM(tier) + COUNT(until) FROM tiers WHERE {OWN}",
    "still_valid": f"SELECT MAX(tier) FROM tiers WHERE {OWN} AND (until IS NULL OR until > label.cutoff)",
    "latest": f"SELECT amount FROM orders WHERE {OWN} ORDER BY placed DESC, id LIMIT 1",
    "membership": f"SELECT COUNT(*) FROM orders WHERE {OWN} AND id IN (SELECT order_id FROM payments)",
    "pair_in": "SELECT COUNT(*) FROM orders WHERE (id, customer) IN (SELECT order_id, product FROM lines)",
    "percentile": f"SELECT PERCENTILE_CONT(0.3) WITHIN GROUP (ORDER BY amount) FROM orders WHERE {OWN}",
    "no_membership": f"SELECT COUNT(*) FROM orders WHERE {OWN} AND id NOT IN (SELECT order_id FROM payments)",
    "absence": f"""SELECT COUNT(*) FROM orders WHERE {OWN}
        AND NOT EXISTS (SELECT * FROM payments WHERE order_id = orders.id)""",
    "above_mean": f"SELECT COUNT(*) FROM orders WHERE {OWN} AND amount > (SELECT AVG(amount) FROM orders)",
    "two_subqueries": f"""SELECT (SELECT COUNT(*) FROM orders WHERE {OWN})
        / NULLIF((SELECT COUNT(*) FROM orders), 0)""",
    "in_a_case": "CASE WHEN label.customer IN (SELECT customer FROM orders WHERE amount > 6) THEN 1 END",
    "cte": f"WITH mine AS (SELECT * FROM orders) SELECT MAX(amount) FROM mine WHERE {OWN}",
    "cte_named_as_a_parent": """WITH orders AS (SELECT 1 AS n)
        SELECT SUM(units * n) FROM lines, orders WHERE product = label.customer""",
    "cte_of_one_name": f"WITH orders AS (SELECT * FROM orders WHERE {OWN}) SELECT COUNT(*) FROM orders",
    "grouped_cte": f"""WITH paid(id, n) AS (SELECT order_id, COUNT(*) FROM payments GROUP BY order_id)
        SELECT SUM(n * amount) FROM orders LEFT JOIN paid USING (id) WHERE {OWN}""",
    "cte_used_twice": f"""WITH mine AS (SELECT amount FROM orders WHERE {OWN})
        SELECT COUNT(*) FROM mine a JOIN mine b ON a.amount < b.amount""",
    "union": f"""SELECT COUNT(*) FROM (SELECT id FROM orders WHERE {OWN}
        UNION SELECT order_id FROM payments) AS both_kinds""",
    "difference": "SELECT COUNT(*) FROM (SELECT id FROM orders EXCEPT SELECT order_id FROM payments) unpaid",
    "next_row": f"""SELECT SUM(next) FROM (SELECT LEAD(amount) OVER (ORDER BY id) AS next
        FROM orders WHERE {OWN}) AS pairs""",
    "cutoff_in_an_aggregate": f"SELECT SUM(amount * EXTRACT(DAY FROM label.cutoff)) FROM orders WHERE {OWN}",
    "other_label_rows": f"SELECT COUNT(*) + 10 * COALESCE(SUM(y), 0) FROM labels WHERE {OWN}",
    "own_details": "SELECT SUM(size) FROM details WHERE label_n = label.n",
    "own_details_in_a_cte": "WITH d AS (FROM details) SELECT SUM(size) FROM d WHERE label_n = label.n",
    "earlier_details": "SELECT SUM(size) FROM details",
    "own_later_value": "COALESCE(label.fee, -1)",
    "in_any_case": "SELECT SUM(O.Amount) FROM Orders o WHERE O.CUSTOMER = Label.Customer",
}
NOT_ON_SPARK = {
    "full_join": "SELECT COUNT(*) FROM orders FULL JOIN payments ON order_id = id",
    "right_join": "SELECT COUNT(*) - COUNT(id) FROM orders RIGHT JOIN lines ON order_id = id AND amount > 4",
    "share": f"SELECT COUNT(*) / NULLIF((SELECT COUNT(*) FROM orders), 0) FROM orders WHERE {OWN}",
    "lateral": f"""SELECT SUM(n) FROM orders,
        LATERAL (SELECT COUNT(*) AS n FROM payments WHERE order_id = id) p WHERE {OWN}""",
    "recursion": """WITH RECURSIVE chain AS (SELECT label.customer AS link
        UNION SELECT id FROM chain JOIN orders ON customer = link) SELECT COUNT(*) FROM chain""",
}
SQL_TYPES = {Type.INTEGER: "INTEGER", Type.TIMESTAMP: "TIMESTAMP", Type.DATE: "DATE"}
ARROW_TYPES = {Type.INTEGER: pa.int32(), Type.TIMESTAMP: pa.timestamp("us"), Type.DATE: pa.date32()}


def number(name, **options):
    return Column(name, Type.INTEGER, role=Role.NUMBER, **options)


def time(name, kind=Type.TIMESTAMP, **options):
    return Column(name, kind, role=Role.TIME, **options)


def later(value, when):
    return number(value, known_at=when), time(when, known_at=when)


SCHEMA = Schema(
    (
        Table(
            "labels",
            (
                *map(number, ("n", "customer")),
                time("cutoff"),
                *later("fee", "charged"),
                number("y", known_at="cutoff", delay=2 * DAY),
            ),
            key=("n",),
            time="cutoff",
        ),
        Table("customers", (number("id"),), key=("id",)),
        Table(
            "orders",
            (*map(number, ("id", "customer", "amount")), time("placed"), *later("refund", "refunded")),
            key=("id",),
            time="placed",
        ),
        Table("lines", tuple(map(number, ("order_id", "product", "units")))),
        Table(
            "payments",
            (number("order_id"), time("paid", Type.DATE), time("loaded")),
            time="paid",
            loaded_at="loaded",
            after=("orders",),
        ),
        Table(
            "tiers",
            (number("customer"), number("tier"), time("since"), Column("until", Type.TIMESTAMP)),
            time="since",
            valid_until="until",
        ),
        Table("details", (number("label_n"), number("size"))),
    ),
    (
        *(Link(child, ("customer",), "customers", ("id",)) for child in ("labels", "orders", "tiers")),
        *(Link(child, ("order_id",), "orders", ("id",)) for child in ("lines", "payments")),
        Link("details", ("label_n",), "labels", ("n",)),
    ),
    Label("labels", "y", is_source=True),
)
EMPTY = Plan.build(SCHEMA, builtin_templates(), {})


def draw_rows():
    random = Random(0)
    highest = {"customer": 3, "product": 3, "order_id": 24, "label_n": 8, "y": 2}

    def value(table, column, place):
        if column.name in table.key:
            return place
        if column.type is Type.INTEGER:
            return random.randint(1, highest.get(column.name, 9))
        if column.known_at and random.random() < 0.3:
            return None
        moment = datetime(2024, 1, 1) + timedelta(random.randint(0, 7) + 3 * (column.name == "cutoff"))
        return moment.date() if column.type is Type.DATE else moment

    sizes = {"labels": 8, "customers": 3}
    return {
        table.name: [
            {column.name: value(table, column, place + 1) for column in table.columns}
            for place in range(sizes.get(table.name, 24))
        ]
        for table in SCHEMA.tables
    }


ROWS = draw_rows()


def as_it_stood(label, is_own_row_known):
    """Each table's rows at the label row's cutoff, and that row."""
    cutoff = label["cutoff"]

    def known(name, *times):
        return [row for row in ROWS[name] if all(is_before(row[each], cutoff) for each in times)]

    def without(row, names, when, delay=0):
        return row if is_before(row[when], cutoff, delay) else row | dict.fromkeys(names)

    orders = [without(row, ["refund", "refunded"], "refunded") for row in known("orders", "placed")]
    ids, labels = {row["id"] for row in orders}, known("labels", "cutoff")
    numbers = {row["n"] for row in [*labels, *[label] * is_own_row_known]}
    return {
        "labels": [without(row, ["y"], "cutoff", 2 * DAY) for row in labels],
        "customers": ROWS["customers"],
        "orders": orders,
        "lines": [row for row in ROWS["lines"] if row["order_id"] in ids],
        "payments": [row for row in known("payments", "paid", "loaded") if row["order_id"] in ids],
        "tiers": [row | {"until": None} for row in known("tiers", "since") if row["until"] >= cutoff],
        "details": [row for row in ROWS["details"] if row["label_n"] in numbers],
    }, without(label, ["fee", "charged"], "charged")


def as_written(tables, label, queries):
    """The value of each query on these rows."""
    with duckdb.connect() as connection:
        for name, rows in (tables | {"label": [label]}).items():
            columns = SCHEMA["labels" if name == "label" else name].columns
            types = pa.schema((column.name, ARROW_TYPES[column.type]) for column in columns)
            connection.from_arrow(pa.Table.from_pylist(rows, types)).create(name)
        return {
            name: connection.sql(f"SELECT CAST(({sql}) AS DOUBLE) FROM label").fetchall()[0][0]
            for name, sql in queries.items()
        }


@pytest.fixture(scope="module")
def expected():
    queries = QUERIES | NOT_ON_SPARK
    by_key = {name: sql for name, sql in queries.items() if "label.n" in sql}
    rows = [
        as_written(*as_it_stood(label, False), queries) | as_written(*as_it_stood(label, True), by_key)
        for label in ROWS["labels"]
    ]
    return {name: [row[name] for row in rows] for name in queries}


def fill(store):
    for table in SCHEMA.tables:
        columns = ", ".join(f"{column.name} {SQL_TYPES[column.type]}" for column in table.columns)
        store.create(table.name, columns, [tuple(row.values()) for row in ROWS[table.name]])


@pytest.mark.needs("has_lateral_joins")
def test_any_sql_sees_the_tables_as_they_stood(any_store, expected, tmp_path):
    fill(any_store)
    for name, sql in (QUERIES if any_store.dialect == "spark" else QUERIES | NOT_ON_SPARK).items():
        if (name, any_store.dialect) == ("full_join", "duckdb") and duckdb.__version__.startswith("1."):
            continue  # it has no correlated FULL JOIN
        if any_store.dialect == "mysql" and name in ("full_join", "recursion"):
            with pytest.raises(InputError, match=r"no FULL JOIN|cannot run WITH RECURSIVE"):
                EMPTY.add(name, sql).sql("mysql")
            continue
        EMPTY.add(name, sql).save(tmp_path / "plan.json")
        plan = Plan.load(tmp_path)
        [(_, columns)] = by_sql(any_store, plan.schema, plan.features, ["tuned"])
        assert columns == {name: close_to(expected[name])}


def test_those_would_see_the_future_as_they_were_written(expected):
    """Otherwise the test above could not fail."""
    today = [as_written(ROWS, label, QUERIES | NOT_ON_SPARK) for label in ROWS["labels"]]
    harmless = {name for name, values in expected.items() if values == [row[name] for row in today]}
    assert harmless == {"own_details", "own_details_in_a_cte"}


def in_sql(schema, aggregate):
    """A count as a user would write it, with no thought of time."""

    def column(ref):
        return f"{'label' if ref.instance == LABEL else f't{ref.instance}'}.{ref.column}"

    tables = ", ".join(f"{name} t{instance}" for instance, name in enumerate(aggregate.body.tables))
    tests = [f"{column(one)} = {column(other)}" for one, *rest in aggregate.body.equalities for other in rest]
    return f"SELECT COUNT(*) FROM {tables} WHERE {' AND '.join(tests) or 'TRUE'}"


@pytest.mark.parametrize("seed", range(7))
def test_a_count_in_sql_equals_the_oracle(store, seed):
    """On random schemas, whose times are of every type and stored in every disguise."""
    database = draw_database(seed)
    schema, oracle = database.schema, Oracle(database.schema, database.data)
    features = draw_features(seed, schema, bodies=12, per_body=1).values()
    counts = [
        Aggregate("count", body)
        for body in dict.fromkeys(f.body.joins for f in features if isinstance(f, Aggregate))
        if not any(schema[name].derivation for name in body.tables)
        if not any(body.column(schema, ref).expression for equal in body.equalities for ref in equal)
        if body.tables.count("details") < 2  # SQL sees the label row's own details on every path
    ]
    assert counts
    plan = Plan.build(schema, builtin_templates(), {})
    for place, count in enumerate(counts):
        plan = plan.add(f"f{place}", in_sql(schema, count))
    database.load(store)
    [(_, found)] = by_sql(store, plan.schema, plan.features, ["plain"])
    for (name, values), count in zip(found.items(), counts, strict=True):
        assert values == close_to(oracle.value(count, label) for label in database.labels), plan.features[
            name
        ]
