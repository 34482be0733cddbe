"""The default strategy: best-first search of the refinement graph, with successive halving.

In each round, the `frontier` proposes candidates, and the `shortlist` screens them on few rows against the
model's residuals. Those that pass `admission` compete in the `selection`. At the end, the best are judged on
all rows.
"""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field
from threadpoolctl import threadpool_limits

from sqlfeat.features.feature import Feature
from sqlfeat.searching.state import Search
from sqlfeat.searching.strategies.auto.admission import Admission
from sqlfeat.searching.strategies.auto.finalists import on_all_rows
from sqlfeat.searching.strategies.auto.frontier import Frontier
from sqlfeat.searching.strategies.auto.selection import Selection
from sqlfeat.searching.strategies.auto.shortlist import Shortlist, screening_rows
from sqlfeat.searching.strategies.auto.significance import bonferroni
from sqlfeat.searching.strategies.auto.tuning import TUNING


def auto(search: Search, *, effort: Annotated[float, Field(gt=0, le=1000)] = 1.0) -> list[Feature]:
    """`effort` scales the work."""
    tuning, sample, evaluator = TUNING.scaled(effort), search.sample, search.evaluator
    if (rows := screening_rows(sample, search.seed)) is not None:
        search.move_to(sample.part(rows), evaluator.on(rows))
    # Matrix products add up in another order on each number of threads.
    with threadpool_limits(1, user_api="blas"), Selection(search) as selection:
        frontier, shortlist, idle = Frontier(search, tuning), Shortlist(search), 0
        admission = Admission(search, selection, shortlist)
        for _ in range(tuning.rounds):
            if search.exhausted() or (idle >= tuning.patience and not frontier.has_near_questions):
                break
            fresh = shortlist.add(frontier.propose())
            frontier.note_computed()
            idle = 0 if _compete(frontier, admission, fresh) else idle + 1
            frontier.learn(shortlist.gains() | selection.worth)
        frontier.note_unreached()
        _pool(frontier, admission)

        if rows is not None:
            if (
                runners_up := on_all_rows(search, evaluator, admission.runners_up(), frontier.last_work)
            ) is None:
                return selection.pruned()
            search.move_to(sample, evaluator)
            selection.restart()
            shortlist = Shortlist(search)
            shortlist.add(runners_up)
            admission = Admission(search, selection, shortlist)
            for _ in range(tuning.patience):
                if search.out_of_time() or not _compete(frontier, admission, []):
                    break
        selection.widen(shortlist.relevant(selection.room, least=bonferroni(frontier.tried)))
        return selection.pruned()


def _pool(frontier: Frontier, admission: Admission) -> None:
    """This comes last, since values are pooled only for what the other features leave unexplained."""
    pooled: list[Feature] = []
    while latest := admission.shortlist.add(frontier.pools(admission.shortlist)):
        pooled += latest
    if pooled:
        _compete(frontier, admission, pooled)


def _compete(frontier: Frontier, admission: Admission, fresh: Sequence[Feature]) -> bool:
    """Let the shortlist's best compete with the plan, and say whether the loss fell."""
    selection, shortlist = admission.selection, admission.shortlist
    fresh = [*fresh, *shortlist.add(frontier.comparisons(list(selection.worth), shortlist.best_first()))]
    return admission.admit(fresh, frontier.tried) and selection.has_improved
