"""Rewrites what a random database holds from some moment on. It does not consult the oracle."""

from dataclasses import replace
from datetime import date, datetime, time
from random import Random
from typing import Any

from sqlfeat.schema.model import Role, Table
from tests.support.oracle import Row
from tests.support.random_databases import RandomDatabase, draw_rows, draw_time, draw_value


def with_another_future(random: Random, database: RandomDatabase) -> tuple[RandomDatabase, list[int]]:
    """The edited database, and the numbers of the label rows whose features must not change."""
    schema, cutoff = database.schema, database.schema.cutoff
    cutoffs = [_instant(row[cutoff.name]) for row in database.labels]
    known = sorted(when for when in cutoffs if when is not None)
    present = known[len(known) // 2]

    def is_future(when: Any) -> bool:
        return when is not None and _instant(when) >= present

    def is_new(table: Table, row: Row) -> bool:
        if table.time:
            return any(is_future(row[stamp]) for stamp in (table.time, table.loaded_at) if stamp)
        return any(
            is_new(schema[link.parent], parent)
            for link in schema.links_from(table.name)
            if link.parent not in (table.name, schema.label.table)
            for parent in database.data[link.parent]
            if [parent[c] for c in link.parent_columns] == [row[c] for c in link.child_columns]
        )

    def redrawn(table: Table, row: Row, names: list[str]) -> Row:
        return row | {name: draw_value(random, schema, table, table[name]) for name in names}

    def edits(table: Table, row: Row) -> list[Row]:
        if is_new(table, row):
            values = [c.name for c in table.columns if c.role not in (Role.TIME, Role.IDENTIFIER)]
            return [redrawn(table, row, values) for _ in range(random.randint(0, 1 if table.key else 2))]
        if table.valid_until and (row[table.valid_until] is None or is_future(row[table.valid_until])):
            row = row | {table.valid_until: draw_time(random, table[table.valid_until].type, 11, 12)}
        if "refunded" in row and is_future(row["refunded"]):
            row = redrawn(table, row, ["refund"]) | {"refunded": None}
        return [row]

    data = {}
    for name, rows in database.data.items():
        table = schema[name]
        if table is schema.label_table:
            target = schema.label.target
            data[name] = [row | {target: 9} if is_future(row[cutoff.name]) else row for row in rows]
            continue
        data[name] = [edited for row in rows for edited in edits(table, row)]
        if not table.key:
            data[name] += [row for row in draw_rows(random, schema, table) if is_new(table, row)]
    return replace(database, data=data), [n for n, c in enumerate(cutoffs) if c is not None and c <= present]


def _instant(when: Any) -> Any:
    return datetime.combine(when, time.min) if type(when) is date else when
