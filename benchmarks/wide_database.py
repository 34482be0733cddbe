"""A Postgres database of 300 tables that declares nothing: 30 businesses, with no link between any two."""

from collections.abc import Sequence
from itertools import product

import psycopg

BUSINESSES = [
    f"{region}_{trade}"
    for region, trade in product(
        ("north", "south", "east", "west", "central"),
        ("books", "travel", "energy", "garden", "music", "toys"),
    )
]
# Each table's parents. Those with a parent hold events.
TABLES = {
    "customer": (),
    "product": (),
    "store": (),
    "campaign": (),
    "purchase": ("customer", "store"),
    "line": ("purchase", "product"),
    "payment": ("purchase",),
    "ticket": ("customer",),
    "mailing": ("customer", "campaign"),
    "loan": ("customer",),
}
TASK = {"table": f"{BUSINESSES[0]}_loans", "target": "flagged_loan", "time": "created_at"}


def true_links(business: str) -> set[str]:
    return {
        f"{business}_{child}s.{business}_{parent}_id -> {business}_{parent}s.id"
        for child, parents in TABLES.items()
        for parent in parents
    }


def create(url: str, rows: int, businesses: Sequence[str] = BUSINESSES) -> None:
    """Stores have UUIDs. All other keys count from 1, so that values alone would link everything."""

    def key(table: str, number: str) -> str:
        return f"md5('{business}' || {number})::uuid" if table == "store" else number

    with psycopg.connect(url) as connection:
        connection.execute("SELECT setseed(0)")
        for business, (table, parents) in product(businesses, TABLES.items()):
            columns = [f"{key(table, 'i')} AS id"]
            columns += [
                f"{key(parent, f'ceil(random() * {rows})::int')} AS {business}_{parent}_id"
                for parent in parents
            ]
            if parents:
                columns.append("timestamp '2024-01-01' + random() * interval '365 days' AS created_at")
            connection.execute(
                f"CREATE TABLE {business}_{table}s AS SELECT {', '.join(columns)}, random() * 100 AS amount, "
                "ceil(random() * 5)::int AS quantity, 'kind ' || i % 7 AS kind, md5(random()::text) AS note, "
                f"random() < 0.3 AS flagged_{table} FROM generate_series(1, {rows}) AS i"
            )
        connection.execute("ANALYZE")
