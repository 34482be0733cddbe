"""Which of the language's additions to plain joins and aggregates a feature uses."""

from collections.abc import Iterator

from sqlfeat.features.feature import Aggregate, Distance, Feature, LabelColumn, leaves
from sqlfeat.features.structure import cyclic_join
from sqlfeat.kinds.activity import Activity
from sqlfeat.kinds.calculations import Calculations
from sqlfeat.kinds.items import Items
from sqlfeat.kinds.net import Net
from sqlfeat.kinds.overdue import Overdue
from sqlfeat.kinds.precedents import Precedents
from sqlfeat.kinds.ratings import Ratings
from sqlfeat.kinds.records import Records
from sqlfeat.kinds.spread import Spread
from sqlfeat.kinds.unfinished import Unfinished
from sqlfeat.schema.model import Column, Schema

_OF_TABLES = {
    Activity: "Activity",
    Calculations: "Arithmetic within a row",
    Net: "Net values",
    Overdue: "Overdue rows",
    Precedents: "The recipe's own question",
    Ratings: "Ratings",
    Records: "Track records",
    Spread: "Spread over a network",
    Unfinished: "Open rows",
}
_OF_COLUMNS = {"length": "Text length", "period": "Activity"}


def kinds(schema: Schema, feature: Feature) -> set[str]:
    found = {"Distances"} if isinstance(feature, Distance) else set()
    for leaf in leaves(feature):
        if isinstance(leaf, Aggregate):
            found.update(_of_aggregate(schema, leaf))
        elif isinstance(leaf, LabelColumn):
            found.update(_of_column(schema.label_table[leaf.column]))
    return found


def _of_aggregate(schema: Schema, part: Aggregate) -> Iterator[str]:
    body, made = part.body, [type(schema[name].derivation) for name in part.body.tables]
    yield from (_OF_TABLES[kind] for kind in made if kind in _OF_TABLES)
    is_pool = any(test.operator == "in" for test in body.conditions)
    yield from ["Pooled values"] if is_pool else ["Single words"] * (made == [Items])
    yield from ["Seasons"] * bool(cyclic_join(schema, body))
    yield from ["Lags and baselines"] * bool(part.lag)
    yield from ["Whole tables"] * (not body.equalities)
    yield from ["Values of one kind"] * bool(
        part.value and any(test.operator == "=" for test in body.conditions)
    )
    for ref in filter(None, [part.value, *(test.column for test in body.conditions)]):
        yield from _of_column(body.column(schema, ref))


def _of_column(column: Column) -> Iterator[str]:
    if column.source and column.expression:
        yield _OF_COLUMNS.get(column.expression.function, "Nested values")
