"""The default strategy: spend each query where the gain for its cost has been highest.

Each round pulls the most promising `arms`, screens their columns against what the model still gets
wrong (`candidates`), and lets the survivors compete with the features so far (`contest`).
"""

from typing import Annotated

from pydantic import Field

from sqlfeat.features.model import Feature
from sqlfeat.searching.context import Search
from sqlfeat.searching.strategies.auto.rounds import Rounds

# The estimated work, in rows, after which the search ends even if it still gains.
_WORK = 1.6e9
# Beyond this many rows in one table, the work grows with the data, though more slowly.
_ROWS, _SCALING = 3e6, 0.7
# Fewer label rows than this cannot tell as many candidates apart, so they get less.
_LABEL_ROWS, _LABEL_SCALING = 50_000, 0.3
_FIRST_ROUND, _LARGEST_ROUND, _GROWTH = 1 / 25, 1 / 12, 1.2  # as shares of all the work
_PATIENCE = 3


def auto(
    search: Search, *, effort: Annotated[float, Field(gt=0, le=1000)] = 1.0, stale: bool = False
) -> list[Feature]:
    """`effort` scales the work. `stale` says that the tables will end long before the cutoffs to come."""
    largest = max(table.rows for table in search.graph.schema.tables)
    work = _WORK * max(largest / _ROWS, 1) ** _SCALING
    work *= min(len(search.sample.y) / _LABEL_ROWS, 1) ** _LABEL_SCALING
    rounds, share = Rounds(search, stale), _FIRST_ROUND
    while rounds.work < effort * work and rounds.idle < _PATIENCE * max(effort, 1):
        if search.exhausted() or not rounds.play(share * work):
            break
        share = min(share * _GROWTH, _LARGEST_ROUND)
    return rounds.pruned()
