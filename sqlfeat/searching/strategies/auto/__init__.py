"""The default strategy: spend each query where the gain for its cost has been highest.

Each round pulls the most promising `arms`, screens their columns against what the model still gets
wrong (`screening`), and lets the survivors compete with the features so far (`contest`).
"""

from sqlfeat.features.model import Feature
from sqlfeat.searching.context import Search
from sqlfeat.searching.strategies.auto.rounds import Rounds

_FIRST_ROUND, _LARGEST_ROUND, _GROWTH = 1 / 30, 1 / 10, 1.3  # as shares of all the work
# The estimated work, in rows, after which the search ends even if it still gains.
_WORK = 1e9
_PATIENCE = 3


def auto(search: Search, *, effort: float = 1.0) -> list[Feature]:
    """`effort` scales how much work the search may do."""
    rounds = Rounds(search)
    share = _FIRST_ROUND
    while (
        rounds.work < effort * _WORK and rounds.idle < _PATIENCE * max(effort, 1) and not search.exhausted()
    ):
        if not rounds.play(share * _WORK):
            break
        share = min(share * _GROWTH, _LARGEST_ROUND)
    return rounds.pruned()
