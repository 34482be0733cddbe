"""What the search would gain from columns that may have changed since a cutoff, and whether it may use them.

The strategy sees none of them, so a leak cannot crowd out the honest features. Afterwards, each such column
is tried on what the honest plan leaves unexplained.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from sqlfeat.features.feature import Aggregate, Body, Feature
from sqlfeat.features.graph import Graph
from sqlfeat.features.provenance import provenance, unconfirmed
from sqlfeat.features.templates import COUNT
from sqlfeat.models.fitting import Floats, side_by_side
from sqlfeat.models.learner import Learner
from sqlfeat.models.objective import Objective
from sqlfeat.schema.model import ColumnName
from sqlfeat.searching.state import Search
from sqlfeat.searching.strategies.auto.proposals import Proposals
from sqlfeat.searching.strategies.auto.shortlist import Shortlist, screening_rows
from sqlfeat.searching.strategies.auto.significance import benjamini_hochberg
from sqlfeat.searching.strategies.auto.tuning import TUNING
from sqlfeat.searching.strategies.auto.validation import CrossValidation

MOST_AUC, MOST_OF_ERROR = 0.02, 0.05  # that may rest on columns which nothing dates

_JOINS, _JOINS_PER_COLUMN, _CANDIDATES_PER_JOIN = 150, 3, 10
_FEATURES_PER_QUESTION, _QUESTIONS_WEIGHED, _FEATURES_TOGETHER = 4, 8, 16
_WORK, _WORK_IN_ALL = 3e7, 1e8  # of one join's candidates, and of all

Columns = tuple[ColumnName, ...]


def matters(metric: str, score: float, score_without: float) -> bool:
    """Whether a score rests on some features: they add too much to it to be taken on trust."""
    if metric.endswith("auc") or metric.startswith("roc_auc"):
        return score - score_without > MOST_AUC
    gain = score_without - score if metric in ("mae", "rmse") else score - score_without
    return gain > MOST_OF_ERROR * abs(score_without)


@dataclass(frozen=True)
class Dependency:
    """Columns that some features need, all of which would have to be confirmed."""

    columns: Columns
    gain: float  # in the usual metric of the target's kind, on validation rows
    features: tuple[Feature, ...]


@dataclass(frozen=True)
class Withholding:
    allowed: tuple[Feature, ...] = ()  # they add so little that the plan may hold them
    questions: tuple[Dependency, ...] = ()  # the largest gain first
    reserve: tuple[Feature, ...] = ()  # those that wait for an answer


def weigh(search: Search, graph: Graph, given: Sequence[Feature]) -> Withholding:
    """`graph` is that of the finished search, with nothing withheld. `given` came with a starting plan."""
    schema = graph.schema
    candidates = [*given, *islice(_candidates(search, graph), search.candidates_left)]
    if not candidates:
        return Withholding()
    trial = _Trial(search, graph, candidates)
    by_columns = defaultdict[Columns, list[Feature]](list)
    for feature in trial.promising:
        by_columns[tuple(sorted(unconfirmed(schema, feature)))].append(feature)
    chosen = {
        columns: trial.best_of(features, _FEATURES_PER_QUESTION)
        for columns, features in islice(by_columns.items(), _QUESTIONS_WEIGHED)
    }
    questions = [Dependency(columns, trial.gain(best), best) for columns, best in chosen.items() if best]
    questions = sorted((q for q in questions if q.gain > 0), key=lambda question: -question.gain)

    unproven = [feature for feature in trial.promising if provenance(schema, feature) == "unproven"]
    together = trial.best_of(unproven, _FEATURES_TOGETHER)
    # One leak can hide among useless columns, so the best single question counts too.
    alone = [question.features for question in questions if set(unproven).issuperset(question.features)]
    if not any(map(trial.matters, [together, *alone[:1]])):
        questions = [question for question in questions if question.features not in alone]
        allowed = together[: search.max_features - len(search.best)] if trial.gain(together) > 0 else ()
        return Withholding(allowed, tuple(questions), _features(questions))
    return Withholding((), tuple(questions), tuple(dict.fromkeys((*_features(questions), *together))))


def _features(questions: Sequence[Dependency]) -> tuple[Feature, ...]:
    return tuple(feature for question in questions for feature in question.features)


def _candidates(search: Search, graph: Graph) -> Iterator[Feature]:
    """For each unconfirmed column, a first look at the nearest few joins that read it."""
    schema, proposals, joins = graph.schema, Proposals(graph, lambda *_: 0), Counter[ColumnName]()
    yield from (f for f in (*graph.own_features(), *graph.row_features()) if unconfirmed(schema, f))
    work = 0.0
    for body in (*graph.proposed, *islice(graph.bodies(), _JOINS)):
        # Once the work is spent, a column that has had no look still gets one, unless it is far away.
        most_joins = _JOINS_PER_COLUMN if work < _WORK_IN_ALL else len(graph.join_tree(body).many) < 2
        if not (columns := [name for name in _read(graph, body) if joins[name] < most_joins]):
            continue
        offered = proposals.first_look(body)
        if body not in graph.proposed:
            joins.update(columns)
            offered += proposals.conditions(body, None)
        by_columns = defaultdict[Columns, list[Feature]](list)
        for feature in dict.fromkeys(offered):
            if not set(needed := tuple(unconfirmed(schema, feature))).isdisjoint(columns):
                by_columns[needed].append(feature)
        most = (
            None if all(schema[table].traits.lists_members for table in body.tables) else _CANDIDATES_PER_JOIN
        )
        found = search.evaluator.affordable([f for own in by_columns.values() for f in own[:most]], _WORK)
        work += search.evaluator.cost(found) + TUNING.column_work * len(found)
        yield from found


def _read(graph: Graph, body: Body) -> set[ColumnName]:
    """The unconfirmed columns that the body's features could read."""
    values = dict.fromkeys(value for _, value in graph.measures(body))
    features = (Aggregate(COUNT, body, value) for value in (None, *values))
    return {name for feature in features for name in unconfirmed(graph.schema, feature)}


class _Trial:
    """Candidates beside the honest plan, whose out-of-fold predictions stand in for its features."""

    def __init__(self, search: Search, graph: Graph, candidates: Sequence[Feature]) -> None:
        rows = screening_rows(search.sample, search.seed)
        rows = np.arange(len(search.sample.y)) if rows is None else rows
        x = search.matrix(search.best)[rows]
        self._search = search = replace(
            search,
            max_candidates=None,
            progress=lambda _: None,  # its own counts would seem to be the search's, starting again
            graph=graph,
            sample=search.sample.part(rows),
            evaluator=search.evaluator.on(rows),
        )
        sample = search.sample
        self._learner = Learner.of(Objective.of(sample.kind, search.learner.objective.classes), search.seed)
        with ThreadPoolExecutor() as threads:
            self._margin: Floats = (
                CrossValidation(sample, search.learner, search.seed, threads).start(x)().margin
            )
        self._shortlist, self._tried = Shortlist(search), len(candidates)
        self._shortlist.add(candidates)
        self._shortlist.refit(self._margin, x)
        gains = self._shortlist.gains()
        self.promising = [feature for feature in self._shortlist.best_first() if gains[feature] > 0]
        self._scores: dict[Sequence[Feature], float] = {}

    def best_of(self, features: Sequence[Feature], count: int) -> tuple[Feature, ...]:
        if not features:
            return ()
        least = partial(benjamini_hochberg, self._tried)
        return tuple(self._shortlist.select(features[:200], np.ones(len(features[:200])), count, least))

    def gain(self, features: Sequence[Feature]) -> float:
        return self._learner.metric.gain(self._score(features), self._score(()))

    def matters(self, features: Sequence[Feature]) -> bool:
        return matters(self._learner.metric.name, self._score(features), self._score(()))

    def _score(self, features: Sequence[Feature]) -> float:
        if features not in self._scores:
            sample = self._search.sample
            x = side_by_side(len(sample.y), [self._margin, *self._search.evaluator.all_columns(features)])
            self._scores[features] = self._learner.validate(x, sample.truth, sample.folds)
        return self._scores[features]
