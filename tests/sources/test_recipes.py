"""A recipe's labels, against a loop over entities and cutoffs."""

from datetime import date, datetime, timedelta
from random import Random

import pytest

import sqlfeat
from sqlfeat import InputError, Task
from sqlfeat.compiler import sql
from sqlfeat.compiler.context import Context
from sqlfeat.compiler.relations import read
from sqlfeat.inspection import resolve

START = datetime(2024, 1, 1)
RECIPE = {"entity": "users", "events": "orders", "every": "7 days", "horizon": "10 days", "aggregate": "none"}
AGGREGATES = {
    "none": lambda amounts: int(not amounts),
    "any": lambda amounts: int(bool(amounts)),
    "count": len,
    "sum": sum,
    "mean": lambda amounts: sum(amounts) / len(amounts) if amounts else None,
    "max": lambda amounts: max(amounts, default=None),
}


def labels_of(db, recipe, **options):
    found = resolve(db, Task(table="labels", target="y", recipe=RECIPE | recipe, **options))
    assert resolve(db, found.task).schema == found.schema
    query = sql.select([sql.exp.Star()], read(Context(found.schema), found.schema.label_table, "labels"))
    return found, [tuple(row.values()) for row in db.fetch(query).to_pylist()]


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "DATE"])
def test_labels_equal_a_plain_loop(any_store, kind):
    store = any_store
    random, step = Random(kind), timedelta(hours=24 if kind == "DATE" else 12)
    orders = [
        (random.randint(1, 6), START + step * random.randrange(70), random.randint(1, 9)) for _ in range(40)
    ]
    orders += [(1, START, 1)]
    zone = "+00:00" * (kind == "TIMESTAMPTZ")
    stored = [(user, f"{time}{zone}", amount) for user, time, amount in [*orders, (None, START, 1)]]
    store.create("users", "id INTEGER PRIMARY KEY", [(number,) for number in range(1, 9)])
    store.create("orders", f"user_id INTEGER, placed {kind}, amount INTEGER", [*stored, (2, None, 1)])
    end = max(time for _, time, _ in orders) + timedelta(kind == "DATE")

    def expected(aggregate, horizon, least, active):
        cutoffs = [START + timedelta(days) for days in range(7, 100, 7)]
        return [
            (
                user,
                cutoff,
                AGGREGATES[aggregate](
                    [
                        a
                        for u, t, a in orders
                        if u == user and cutoff <= t < cutoff + timedelta(horizon) and a > least
                    ]
                ),
            )
            for cutoff in cutoffs
            for user in range(1, 9)
            if cutoff + timedelta(horizon) <= end
            and any(u == user and cutoff - timedelta(active or 999) <= t < cutoff for u, t, _ in orders)
        ]

    with sqlfeat.connect(store.source) as db:
        for aggregate in random.sample(list(AGGREGATES), 3):
            horizon, least, active = (
                random.choice([3, 7, 10]),
                random.choice([0, 4]),
                random.choice([None, 4, 9]),
            )
            recipe = {
                "aggregate": aggregate,
                "horizon": f"{horizon} days",
                "column": None if aggregate in ("none", "any", "count") else "amount",
                "where": f"amount > {least} OR amount < 0",
                "active_within": active and f"{active} days",
            }
            found, rows = labels_of(db, recipe)
            assert rows == expected(aggregate, horizon, least, active)
            assert found.label_delay == found.schema["labels"]["y"].delay == horizon * 86400


def test_events_alone_with_numbered_times(store):
    store.create("orders", "buyer TEXT, year INTEGER", [("a", 2000), ("a", 2002), ("b", 2001)])
    with sqlfeat.connect(store.source) as db:
        recipe = {"entity": "buyer", "every": 1, "horizon": 1, "aggregate": "any"}
        _, rows = labels_of(db, recipe, tables={"orders": {"time": "year"}})
    assert rows == [("a", 2001, 0), ("a", 2002, 1), ("b", 2002, 0)]


def test_an_entity_with_a_time_is_labelled_from_then_on(store):
    store.create("users", "id INTEGER, created DATE", [(1, "2023-01-01"), (2, "2024-01-10")])
    store.create("orders", "user_id INTEGER, placed DATE", [(1, "2024-01-01"), (2, "2024-01-24")])
    with sqlfeat.connect(store.source) as db:
        _, rows = labels_of(db, {"start": date(2024, 1, 8)})
    assert rows == [
        (1, datetime(2024, 1, 8), 1),
        (1, datetime(2024, 1, 15), 1),
        (2, datetime(2024, 1, 15), 0),
    ]


def test_mistakes_in_a_recipe(duckdb_store):
    duckdb_store.create("users", "id INTEGER, name TEXT", [(1, "a")])
    duckdb_store.create("shops", "id INTEGER", [(1,)])
    duckdb_store.create(
        "orders", "user_id INTEGER, placed DATE, note TEXT", [(1, "2000-01-01", ""), (1, "2024-01-01", "")]
    )
    mistakes = [
        ({"events": "order"}, "Did you mean orders"),
        ({"events": "users"}, "no time is known for users"),
        ({"entity": "user"}, "Did you mean users"),
        ({"entity": "shops"}, "no link leads from orders to shops"),
        ({"every": "12 hours"}, "a whole number of days"),
        ({"every": "1 day"}, "the limits are 5,000 cutoffs"),
        ({"horizon": "9999 days"}, "no cutoff is followed by 9999 days"),
        ({"aggregate": "sum"}, "needs a column"),
        ({"aggregate": "sum", "column": "note"}, "note is of type text"),
        ({"where": "nope > 1"}, "recipe.where: .*nope"),
        ({"start": 5}, "Give a date"),
    ]
    with sqlfeat.connect(duckdb_store.source) as db:
        for change, message in mistakes:
            with pytest.raises(InputError, match=message):
                labels_of(db, change)
