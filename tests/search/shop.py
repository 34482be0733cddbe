"""Customers who buy products, with a label row for some of their pairs."""

from datetime import datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa

import sqlfeat
from tests.cases.harness import links

START = datetime(2024, 1, 1)
TASK = sqlfeat.Task(
    table="offers",
    target="accepted",
    time="made_at",
    tables={"customers": {"key": "id"}, "products": {"key": "id"}, "orders": {"time": "placed_at"}},
    links=links(
        "offers.customer_id -> customers.id",
        "offers.product_id -> products.id",
        "orders.customer_id -> customers.id",
        "orders.product_id -> products.id",
    ),
)
OF_CUSTOMER = "label.customer_id = orders.customer_id"
OF_PAIR = f"{OF_CUSTOMER}, label.product_id = orders.product_id"


def shop(accepted="random() < 0.5", seed=0, offers=1_500):
    """`accepted` is SQL over the offer, `o`."""
    rng, orders = np.random.default_rng(seed), 9_000

    def times(count, first):
        return [START + timedelta(hours=int(hour)) for hour in rng.integers(first * 24, 360 * 24, count)]

    tables = {
        "customers": {"id": range(200), "age": rng.integers(18, 80, 200)},
        "products": {"id": range(30), "brand": [f"brand {n % 6}" for n in range(30)]},
        "orders": {
            "customer_id": rng.integers(0, 200, orders),
            "product_id": rng.integers(0, 30, orders),
            "placed_at": times(orders, 0),
            "amount": rng.gamma(2, 10, orders).round(2),
            "channel": rng.choice(["web", "shop", "phone"], orders),
        },
        "made": {
            "customer_id": rng.integers(0, 200, offers),
            "product_id": rng.integers(0, 30, offers),
            "made_at": times(offers, 90),
            "luck": rng.random(offers),
        },
    }
    connection = duckdb.connect()
    for name, columns in tables.items():
        connection.from_arrow(pa.table(columns)).create(name)
    target = accepted.replace("random()", "luck")
    connection.execute(f"CREATE TABLE offers AS SELECT * EXCLUDE luck, {target} AS accepted FROM made AS o")
    connection.execute("DROP TABLE made")
    return connection
