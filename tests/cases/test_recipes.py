"""Recipes, where they meet seasons, late rows and misdated ones."""

from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat.features.feature import aggregates
from sqlfeat.features.templates import builtin_templates
from sqlfeat.inspection import resolve
from tests.cases.harness import links, over
from tests.lives.club import moments
from tests.support import rentals
from tests.support.oracle import close_to

WEEKLY = {"entity": "shops", "every": "7 days", "horizon": "7 days"}
EACH_SALE = {"at": "sales", "entity": "shops", "horizon": "7 days"}


def task(recipe, **sales):
    return sqlfeat.Task(
        table="labels",
        target="y",
        recipe={"events": "sales", "aggregate": "count"} | recipe,
        tables={"shops": {"key": "id"}, "sales": {"key": "id", "time": "sold", "fixed": True} | sales},
        links=links("sales.shop -> shops.id"),
    )


def tables(days, shop, **more):
    sales = {"id": np.arange(len(days)), "shop": shop, "sold": moments(days), **more}
    return {"shops": pa.table({"id": np.unique(shop)}), "sales": pa.table(sales)}


def plan_of(source, task, *features):
    with sqlfeat.connect(source) as db:
        schema = resolve(db, task).schema
    return sqlfeat.Plan.build(schema, builtin_templates(), {f"f{n}": f for n, f in enumerate(features)})


def test_daily_demand_that_follows_the_weekday_has_past_labels_among_its_candidates():
    rng = np.random.default_rng(0)
    shop, day = np.divmod(np.arange(12 * 140), 140)
    sales = rng.poisson(rng.uniform(1, 15, (12, 7))[shop, day % 7])
    source = tables(day.repeat(sales) + rng.uniform(0.3, 0.8, sales.sum()), shop.repeat(sales))
    result = sqlfeat.search(source, task({"entity": "shops", "every": "1 day", "horizon": "1 day"}))
    assert result.test < 0.7 * result.baseline
    assert any(a.body.tables == ("labels",) for f in result.plan.features.values() for a in aggregates(f))


@pytest.mark.parametrize("recipe", [WEEKLY, EACH_SALE], ids=["weekly", "each sale"])
@pytest.mark.parametrize(
    ("late", "question"),
    [
        ({"loaded_at": "arrived"}, {}),
        ({"known_at": {"amount": "arrived"}}, {"aggregate": "sum", "column": "amount"}),
        ({"known_at": {"amount": "arrived"}}, {"where": "amount > 3"}),
    ],
    ids=["row", "summed", "tested"],
)
def test_past_labels_hold_only_what_was_known(store, recipe, late, question):
    rng, cutoff = np.random.default_rng(0), datetime(2023, 5, 1)
    days = rng.uniform(0, 200, 900)
    waits = np.where(rng.random(900) < 0.95, 10, 40)
    source = tables(days, np.arange(900) % 9, arrived=moments(days + waits), amount=rng.integers(9, size=900))
    for name, table in source.items():
        store.load(name, table)
    plan = plan_of(
        store.source, task(recipe | question, **late), over("label.shop = labels.shop", "sum", "labels.y")
    )
    rows = pa.table({"shop": range(9), plan.schema.cutoff.name: [cutoff] * 9})
    before = plan.transform(store.source, rows)["f0"].to_pylist()

    forget = "DELETE FROM sales" if "loaded_at" in late else "UPDATE sales SET amount = NULL, arrived = NULL"
    store.sql(f"DELETE FROM sales WHERE sold >= '{cutoff}'; {forget} WHERE arrived >= '{cutoff}'")
    assert plan.transform(store.source, rows)["f0"].to_pylist() == close_to(before)
    assert min(before) > 10  # the labels wait for the usual delay, or they would all be 0


@pytest.mark.parametrize("recipe", [WEEKLY | {"aggregate": "none"}, EACH_SALE], ids=["weekly", "each sale"])
@pytest.mark.parametrize("kind", ["TIMESTAMP", "DATE"])
@pytest.mark.only_on("duckdb", "postgres")
def test_a_few_misdated_rows_move_no_cutoff(store, recipe, kind):
    rng = np.random.default_rng(0)
    for name, table in tables(rng.uniform(0, 300, 1500), rng.integers(40, size=1500)).items():
        store.load(name, table)
    store.sql(f"ALTER TABLE sales ALTER sold TYPE {kind}; INSERT INTO shops VALUES (99)")

    def labels():
        rows = plan_of(store.source, task(recipe)).transform(store.source).to_pylist()
        return sorted(str(row) for row in rows if row["shop"] != 99)

    expected, end = labels(), date(2023, 10, 29)
    for number, days in enumerate([120, 1100, 1101, -15_000]):
        store.sql(f"INSERT INTO sales VALUES ({9000 + number}, 99, '{end + timedelta(days)}')")
        assert labels() == expected, days


def test_a_condition_with_a_macro_gives_no_past_labels(duckdb_store):
    """Nothing dates what the macro reads."""
    rentals.fill(duckdb_store)
    duckdb_store.sql("CREATE MACRO is_high(amount) AS amount > (SELECT AVG(fee) FROM rentals)")
    recipe = {"entity": "customers", "every": "7 days", "horizon": "7 days", "aggregate": "any"}
    with sqlfeat.connect(duckdb_store.source) as db:
        found = [resolve(db, rentals.task(**recipe, where=where)) for where in ("fee > 4", "is_high(fee)")]
    assert [each.schema.label.is_source for each in found] == [True, False]
