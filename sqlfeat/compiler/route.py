"""The order in which a body is joined, and how many rows that makes for each label row."""

from dataclasses import dataclass
from math import prod

from sqlfeat.compiler.visibility import table_interval
from sqlfeat.features.feature import LABEL, Body
from sqlfeat.features.structure import bound_columns, determined, reading_order
from sqlfeat.schema.model import Schema, Table, per_schema


@dataclass(frozen=True)
class Route:
    """A body cut in two. `near` is joined to the label rows; `far` is read once, for all of them.

    For "the household's purchases in this product's category", `near` is the label's product, and
    `far` is the purchases with their products. The halves meet on household and category.
    """

    near: tuple[int, ...]
    far: tuple[int, ...]
    # Whether `near` is made of look-ups, so that a label row has one near row at most.
    is_single: bool
    near_rows: float  # for each label row
    far_rows: float  # for each near row, over all time
    scanned: float  # far rows in all
    instants: float  # the share of far rows that is left when those of one key and time are merged
    lifespan: float  # the time over which one key's far rows are spread


@per_schema
def route(schema: Schema, body: Body) -> Route:
    """The cut that makes the fewest rows."""
    instances = range(len(body.tables))
    looked_up = determined(schema, body, [LABEL])
    cuts = [
        determined(schema, body, [root], without=looked_up) for root in instances if root not in looked_up
    ]
    routes = [_cut(schema, body, far, looked_up) for far in cuts or [reading_order(body)]]
    return min(routes, key=lambda option: (not option.is_single, option.near_rows * (1 + option.far_rows)))


def _cut(schema: Schema, body: Body, far: list[int], looked_up: list[int]) -> Route:
    joined, near_rows = [LABEL], 1.0
    while rest := [
        instance for instance in range(len(body.tables)) if instance not in far and instance not in joined
    ]:
        rows, instance = min(
            (_fanout(schema, schema[body.tables[instance]], bound_columns(body, instance, joined)), instance)
            for instance in rest
        )
        joined.append(instance)
        near_rows *= rows

    root, key = schema[body.tables[far[0]]], bound_columns(body, far[0], joined)
    far_rows = _fanout(schema, root, key)
    narrowed = False
    for position, instance in enumerate(far[1:], start=1):
        table = schema[body.tables[instance]]
        if tested := bound_columns(body, instance, joined) - bound_columns(body, instance, far[:position]):
            # A key's rows favour some parents, and so do its label rows: more match than chance would have.
            far_rows *= (_fanout(schema, table, tested) / max(table.rows, 1)) ** 0.7
            narrowed = True
    size = root.size_of(key)
    instants = size.instants if size and not _is_spread(schema, root, key) else 1.0
    return Route(
        near=tuple(joined[1:]),
        far=tuple(far),
        is_single=set(joined) <= set(looked_up),
        near_rows=near_rows,
        far_rows=far_rows,
        scanned=root.rows,
        instants=instants**0.4 if narrowed else instants,
        lifespan=size.lifespan if size else root.lifespan,
    )


def _is_spread(schema: Schema, table: Table, key: set[str]) -> bool:
    """With no time, a key's rows were measured as one instant. But each may be known with another parent."""
    parents = () if table.time else table_interval(schema, table.name).parents
    return any(not key.issuperset(link.child_columns) for link, _ in parents)


def _fanout(schema: Schema, table: Table, columns: set[str]) -> float:
    """How many of the table's rows match, given values for some columns."""
    rows = max(table.rows, 1)
    if any(set(key) <= columns for key in schema.unique_keys(table.name)):
        return 1.0
    if size := table.size_of(columns):
        # It was measured on the rows that training could see, and the table may have grown far beyond those.
        return max(size.fanout, rows / max(size.distinct, 1)) if table.time else size.fanout
    if len(columns) <= 1:
        return rows / max(table[min(columns)].distinct, 1) if columns else rows
    alone = [_fanout(schema, table, {column}) for column in sorted(columns)]
    independent = max(rows * prod(fanout / rows for fanout in alone), 1.0)
    at_most = min(*alone, *(size.fanout for size in table.key_sizes if set(size.columns) <= columns))
    # Real columns are correlated: the truth lies between independence and the most selective of them.
    return float(min(independent, at_most) ** 0.3 * at_most**0.7)
