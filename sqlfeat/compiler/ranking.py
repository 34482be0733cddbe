"""Each entity's likeliest items, from a statement that scores its candidates."""

from collections.abc import Sequence

from sqlglot import exp

from sqlfeat.compiler import sql, values
from sqlfeat.schema.model import Table
from sqlfeat.schema.questions import Candidates


def pair_key(table: Table) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns of a table of candidates that name the entity, and those that name the item."""
    assert isinstance(table.derivation, Candidates)
    size = len(table.derivation.item[-1].key)
    return table.key[: -size - 1], table.key[-size - 1 : -1]


def best_items(scored: exp.Select, table: Table, outputs: Sequence[str], top: int) -> exp.Select:
    """`outputs` name the rank and the probability. Of two items that tie, the lower key is first."""
    entity, item = pair_key(table)
    rank, probability = map(sql.column, outputs)
    keys = [sql.column(name) for name in (*entity, *item)]
    ties = [sql.ascending(values.in_byte_order(table[name].as_selected)) for name in item]
    place = sql.window(exp.RowNumber(), keys[: len(entity)], [sql.descending(probability), *ties])
    steps = scored.args.pop("with_", None)
    ranked = sql.select([*keys, sql.alias(place, rank.name), probability], sql.subquery(scored, "scored"))
    best = sql.select(
        [exp.Star()],
        sql.subquery(ranked, "ranked"),
        where=[sql.at_most(rank, sql.literal(top))],
        order=list(map(sql.ascending, [*keys[: len(entity)], rank])),
    )
    best.set("with_", steps)
    return best
