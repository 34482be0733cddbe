"""Features that have been tried, of which the most hopeful wait for a place in the contest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import log

import numpy as np

from sqlfeat.features.english import join_path
from sqlfeat.features.model import Aggregate, Arithmetic, Feature, Span, aggregates, complexity, leaves
from sqlfeat.models.base import Floats, Indices
from sqlfeat.schema.model import Schema
from sqlfeat.searching.context import Search
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.sample import Sample
from sqlfeat.searching.strategies.auto.contest import Verdict
from sqlfeat.searching.strategies.auto.screening import Binned, Screen

_WAITING, _SHORTLIST, _NEWCOMERS = 300, 150, 24
_LEAST_GAIN = 4.0
_FALSE_ALARMS = 0.02  # the chance that pure noise gives a plan
_HANDICAP = 0.04  # for each thing that a reader has to hold in mind
_CHANCES = 2  # in the contest
_HEAT_ROWS, _PROMOTED = 12_000, 12
# The work in Python, in the database's units: for a statement, a column, and a value that is screened.
_STATEMENT_WORK, _COLUMN_WORK, _SCREEN_WORK = 1e6, 6e4, 1.5


class Candidates:
    def __init__(self, search: Search, fold: Indices, stale: bool) -> None:
        self.work = 0.0
        self.tried: set[Feature] = {*search.graph.own_features(), *search.start}
        self.gains: dict[Feature, float] = {}  # of those that wait
        self._search, self._fold, self._stale = search, fold, stale
        self._waiting: dict[Feature, Binned] = {}
        self._entries: Counter[Feature] = Counter()
        self._heat_rows = _heat_rows(search.sample, search.seed)
        self._heat = None if self._heat_rows is None else search.evaluator.on(self._heat_rows)

    def best_first(self) -> list[Feature]:
        return sorted(self._waiting, key=lambda each: -self.gains[each])

    def try_out(self, features: Iterable[Feature], limit: float, heat: bool = False) -> None:
        """Compute and screen those that are new. A `heat` on some of the rows thins them out first."""
        fresh = [each for each in dict.fromkeys(features) if each not in self.tried]
        if self._stale:
            fresh = [each for each in fresh if not _needs_fresh_rows(self._search.graph.schema, each)]
        fresh = fresh[: self._search.candidates_left]
        if heat and self._heat and len(fresh) > 2 * _PROMOTED and self._heat_pays(self._heat, fresh):
            fresh = self._promoted(self._heat, self._affordable(self._heat, fresh, limit))
        evaluator = self._search.evaluator
        self._admit(self._binned(evaluator, self._affordable(evaluator, fresh, limit)))
        if len(self._waiting) > 2 * _WAITING:
            self._trim()

    def newcomers(self, are_first: bool) -> list[Feature]:
        """The best stop waiting. The first features of all must beat the luck of so many tries."""
        shortlist = self.best_first()[:_SHORTLIST]
        least = 2 * log(max(len(self.tried), 10) / _FALSE_ALARMS) if are_first else _LEAST_GAIN
        if not shortlist or self.gains[shortlist[0]] < least:
            return []
        picked = self._pick(self._screen, {each: self._waiting[each] for each in shortlist}, _NEWCOMERS)
        for feature in picked:
            del self._waiting[feature], self.gains[feature]
        self._entries.update(picked)
        return picked

    def rescreen(self, verdict: Verdict, kept: Sequence[Feature], losers: Sequence[Feature]) -> None:
        """Learner all that wait by the errors of a new model. Its losers may wait again."""
        search, fold = self._search, self._fold
        again = [each for each in losers if self._entries[each] < _CHANCES]
        returning = self._binned(search.evaluator, again)
        self._trim()
        x = search.matrix(kept)
        with search.modelling.running():
            chosen = list(filter(None, map(Binned.of, x.T.copy())))
            self._screen = Screen(verdict.errors, verdict.weights, fold, chosen)
            if (rows := self._heat_rows) is not None:
                few = [each.take(rows) for each in chosen]
                self._heat_screen = Screen(verdict.errors[:, rows], verdict.weights[rows], fold[rows], few)
        self._admit(self._waiting | returning)
        self.work += _SCREEN_WORK * len(fold) * len(self._waiting) / 2

    def _admit(self, binned: dict[Feature, Binned]) -> None:
        with self._search.modelling.running():
            gains = self._screen.gains(list(binned.values()))
        self._waiting |= binned
        self.gains |= dict(zip(binned, gains.tolist(), strict=True))

    def _affordable(self, evaluator: Evaluator, features: list[Feature], limit: float) -> list[Feature]:
        """The features, less the dearest kinds of them if they would cost more than the limit."""
        while (cost := evaluator.cost(features)) > limit:
            kinds = defaultdict(list)
            for feature in features:
                kinds[tuple((a.function, type(a.window)) for a in aggregates(feature))].append(feature)
            if len(kinds) == 1:
                evaluator.put_off(features, cost)
            dearest = set(max(kinds.values(), key=evaluator.cost))
            features = [each for each in features if each not in dearest]
        self.work += cost + (_STATEMENT_WORK + _COLUMN_WORK * len(features)) * bool(cost)
        return features

    def _heat_pays(self, heat: Evaluator, features: list[Feature]) -> bool:
        """It does not where fewer label rows still need the same history."""
        evaluator, rows = self._search.evaluator, len(self._fold)
        with_heat = heat.cost(features) + evaluator.cost(features[:: len(features) // _PROMOTED * 2])
        return with_heat < evaluator.cost(features) + _SCREEN_WORK * len(features) * (rows - _HEAT_ROWS)

    def _promoted(self, heat: Evaluator, features: list[Feature]) -> list[Feature]:
        heat.deadline = self._search.deadline
        binned = self._binned(heat, features)
        heat.forget(leaf for feature in features for leaf in leaves(feature))
        return self._pick(self._heat_screen, binned, _PROMOTED) if binned else []

    def _pick(self, screen: Screen, binned: dict[Feature, Binned], count: int) -> list[Feature]:
        features = list(binned)
        handicaps = _handicaps(self._search.graph.schema, features)
        with self._search.modelling.running():
            places = screen.pick(list(binned.values()), handicaps, count, _LEAST_GAIN)
        return [features[place] for place in places]

    def _binned(self, evaluator: Evaluator, features: Sequence[Feature]) -> dict[Feature, Binned]:
        columns = evaluator.columns(features)
        for name, count in Counter(
            arm_name(self._search, f) for f in features if f not in self.tried
        ).items():
            self._search.tried(name, count)
        self.tried.update(features)
        self.work += _SCREEN_WORK * sum(map(len, columns.values()))
        with self._search.modelling.running():
            return {feature: binned for feature, values in columns.items() if (binned := Binned.of(values))}

    def _trim(self) -> None:
        hopeless = self.best_first()[_WAITING:]
        for feature in hopeless:
            del self._waiting[feature], self.gains[feature]
        in_use = (*self._waiting, *self._entries, *self._search.best)
        wanted = {leaf for each in in_use for leaf in leaves(each)}
        # Counts are the denominators of shares to come.
        spare = [each for each in hopeless if isinstance(each, Aggregate) and each.function != "count"]
        self._search.evaluator.forget(each for each in spare if each not in wanted)


def arm_name(search: Search, feature: Feature) -> str:
    first = next(aggregates(feature), None)
    return join_path(search.graph.schema, first.body) if first else "the label row"


def _needs_fresh_rows(schema: Schema, feature: Feature) -> bool:
    """Whether it loses its meaning once its tables are no longer loaded: a span empties, a recency grows."""
    return any(
        isinstance(each.window, Span)
        or (each.function == "since_last" and any(schema[table].time for table in each.body.tables))
        for each in aggregates(feature)
    )


def _handicaps(schema: Schema, features: Sequence[Feature]) -> Floats:
    burdens = [
        complexity(each) + 2 * isinstance(each, Arithmetic) + 3 * _needs_fresh_rows(schema, each)
        for each in features
    ]
    return np.array([1 + _HANDICAP * each for each in burdens])


def _heat_rows(sample: Sample, seed: int) -> Indices | None:
    """Some of the rows, where there are many. Whole entities, so that less history is read too."""
    if len(sample.y) < 2 * _HEAT_ROWS:
        return None
    lots = np.random.default_rng(seed).random(max(len(sample.y), sample.entities.max() + 1))
    lots = lots[sample.entities] if sample.entities.max() >= 1000 else lots[: len(sample.y)]
    return np.sort(np.argsort(lots, kind="stable")[:_HEAT_ROWS])
