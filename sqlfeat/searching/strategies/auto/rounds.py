"""The state of the search, and one round of it."""

from collections.abc import Sequence
from math import log

import numpy as np

from sqlfeat.features.english import join_path
from sqlfeat.features.model import Aggregate, Arithmetic, Feature, aggregates, complexity, leaves
from sqlfeat.models.base import Indices
from sqlfeat.searching.context import Search
from sqlfeat.searching.evaluator import Evaluator
from sqlfeat.searching.sample import Sample
from sqlfeat.searching.strategies.auto.arms import Arm, Arms
from sqlfeat.searching.strategies.auto.contest import Contest, Verdict
from sqlfeat.searching.strategies.auto.screening import Binned, Screen

_POOL, _SHORTLIST, _NEWCOMERS = 300, 150, 24
_LEAST_GAIN, _LEAST_WORTH = 4.0, 1.0
_FALSE_ALARMS = 0.02  # the chance that pure noise gives a plan
_HANDICAP = 0.04  # for each thing that a reader has to hold in mind
_LEAST_PROGRESS = 0.002  # of the loss
_HEAT_ROWS, _PROMOTED = 12_000, 10
# The work in Python, in the database's units: for a statement, a column, and a cell that is screened or fitted.
_STATEMENT_WORK, _COLUMN_WORK, _SCREEN_WORK, _FIT_WORK = 1.5e6, 6e4, 1.5, 12


class Rounds:
    def __init__(self, search: Search) -> None:
        self.work, self.idle = 0.0, 0
        self._search, self._arms = search, Arms(search.graph, search.evaluator)
        self._contest = Contest(search.sample, search.seed)
        self._own = search.graph.own_features()
        self._tried: set[Feature] = {*self._own, *search.start}
        self._pool: dict[Feature, Binned] = {}
        self._gains: dict[Feature, float] = {}
        self._kept: dict[Feature, float] = {}  # each with its worth, the highest first
        self._heat_rows = _heat_rows(search.sample, search.seed)
        self._heat = None if self._heat_rows is None else search.evaluator.on(self._heat_rows)
        self._least_loss = self._compete(list(search.start)).loss
        self._screen_in(search.graph.row_features())

    def play(self, work: float) -> bool:
        """Spend about this much work, and say whether there was anything to spend it on."""
        search, tried, limit = self._search, len(self._tried), self.work + work
        self._screen_in(self._combinations())
        for arm in (arms := self._arms.best_first()):
            if self.work >= limit or search.exhausted():
                break
            self._pull(arm, work)
        newcomers = self._newcomers()
        self.idle += 1
        if newcomers and not (search.out_of_time() and self._kept):
            loss = self._compete([*self._kept, *newcomers]).loss
            if loss < self._least_loss * (1 - _LEAST_PROGRESS):
                self._least_loss, self.idle = loss, 0
            for feature in (each for each in newcomers if each in self._kept):
                search.tried(self._arm_name(feature), 0, 1)
        self._arms.learn(self._gains | self._kept)
        return bool(arms or newcomers or len(self._tried) > tried)

    def pruned(self) -> list[Feature]:
        """The features that earn their place."""
        if self._kept and not self._search.out_of_time():
            self._compete(list(self._kept))
        return list(self._kept)

    def _pull(self, arm: Arm, round_work: float) -> None:
        search = self._search
        features = self._untried(self._arms.pull(arm))
        if self._heat and arm.kind != "variations" and len(features) > 2 * _PROMOTED:
            features = self._promoted(self._affordable(self._heat, features, round_work / 2))
        self._screen_in(self._affordable(search.evaluator, features, round_work))

    def _untried(self, features: Sequence[Feature]) -> list[Feature]:
        search = self._search
        fresh = [each for each in dict.fromkeys(features) if each not in self._tried]
        return (
            fresh
            if search.max_candidates is None
            else fresh[: max(search.max_candidates - search.candidates, 0)]
        )

    def _affordable(self, evaluator: Evaluator, features: list[Feature], limit: float) -> list[Feature]:
        """The features, less the dearest kinds of them if they would cost more than the limit."""
        while (cost := evaluator.cost(features)) > limit:
            kinds: dict[object, list[Feature]] = {}
            for feature in features:
                kinds.setdefault(tuple((a.function, type(a.window)) for a in aggregates(feature)), []).append(
                    feature
                )
            dearest = max(kinds.values(), key=evaluator.cost)
            if len(kinds) == 1:
                evaluator.put_off(features, cost)
            features = [each for each in features if each not in dearest]
        self.work += cost + (_STATEMENT_WORK + _COLUMN_WORK * len(features)) * bool(cost)
        return features

    def _promoted(self, features: list[Feature]) -> list[Feature]:
        """Those that do best in a heat on some of the rows."""
        assert self._heat and self._heat_rows is not None
        self._heat.deadline = self._search.deadline
        binned = self._binned(self._heat, features)
        self._heat.forget(leaf for feature in features for leaf in leaves(feature))
        if not binned:
            return []
        with self._search.modelling.running():
            picked = self._heat_screen.pick(
                list(binned.values()), _handicaps(list(binned)), _PROMOTED, _LEAST_GAIN
            )
        return [list(binned)[place] for place in picked]

    def _screen_in(self, features: Sequence[Feature]) -> None:
        binned = self._binned(self._search.evaluator, features)
        with self._search.modelling.running():
            gains = self._screen.gains(list(binned.values()))
        self._pool |= binned
        self._gains |= dict(zip(binned, gains.tolist(), strict=True))
        if len(self._pool) > 2 * _POOL:
            self._trim_pool()

    def _binned(self, evaluator: Evaluator, features: Sequence[Feature]) -> dict[Feature, Binned]:
        columns = evaluator.columns(features)
        for feature in (each for each in features if each not in self._tried):
            self._search.tried(self._arm_name(feature), 1)
        self._tried.update(features)
        self.work += _SCREEN_WORK * sum(map(len, columns.values()))
        with self._search.modelling.running():
            return {feature: binned for feature, values in columns.items() if (binned := Binned.of(values))}

    def _trim_pool(self) -> None:
        ranked = sorted(self._pool, key=lambda each: -self._gains[each])
        for feature in ranked[_POOL:]:
            del self._pool[feature], self._gains[feature]
        wanted = {leaf for each in (*self._pool, *self._kept, *self._search.best) for leaf in leaves(each)}
        # Counts are the denominators of shares to come.
        spare = [each for each in ranked[_POOL:] if isinstance(each, Aggregate) and each.function != "count"]
        self._search.evaluator.forget(each for each in spare if each not in wanted)

    def _combinations(self) -> list[Feature]:
        evaluator = self._search.evaluator
        hopeful = sorted(self._pool, key=lambda each: -self._gains[each])
        partners = [*self._own, *self._kept, *hopeful]
        made = self._arms.proposals.combinations([*self._own, *list(self._kept)[:20]], partners)
        return [each for each in self._untried(list(made)) if not evaluator.cost([each])]

    def _newcomers(self) -> list[Feature]:
        """The best of the pool, which they leave. The first of all must beat the luck of so many tries."""
        shortlist = sorted(self._pool, key=lambda each: -self._gains[each])[:_SHORTLIST]
        least = _LEAST_GAIN if self._kept else 2 * log(max(len(self._tried), 10) / _FALSE_ALARMS)
        if not shortlist or self._gains[shortlist[0]] < least:
            return []
        with self._search.modelling.running():
            columns = [self._pool[each] for each in shortlist]
            picked = self._screen.pick(columns, _handicaps(shortlist), _NEWCOMERS, _LEAST_GAIN)
        for place in picked:
            del self._pool[shortlist[place]], self._gains[shortlist[place]]
        return [shortlist[place] for place in picked]

    def _compete(self, features: list[Feature]) -> Verdict:
        search, contest = self._search, self._contest
        x = search.matrix(features)
        with search.modelling.running():
            verdict = contest.hold(x)
            worth = dict(zip(features, verdict.worth[x.shape[1] - len(features) :].tolist(), strict=True))
            ranked = sorted(features, key=lambda each: -worth[each])[: search.max_features]
            self._kept = {each: worth[each] for each in ranked if worth[each] > _LEAST_WORTH}
            self._rescreen(verdict)
        self.work += _FIT_WORK * x.size + _SCREEN_WORK * len(x) * len(self._pool) / 2
        valid = search.sample.valid
        search.keep(
            list(self._kept), search.judge.metric(search.sample.y[valid], contest.as_scored(verdict)[valid])
        )
        return verdict

    def _rescreen(self, verdict: Verdict) -> None:
        fold = self._contest.fold
        chosen = list(filter(None, map(Binned.of, self._search.matrix(list(self._kept)).T.copy())))
        self._screen = Screen(verdict.errors, verdict.weights, fold, chosen)
        if (rows := self._heat_rows) is not None:
            few = [each.take(rows) for each in chosen]
            self._heat_screen = Screen(verdict.errors[:, rows], verdict.weights[rows], fold[rows], few)
        self._trim_pool()
        self._gains = dict(
            zip(self._pool, self._screen.gains(list(self._pool.values())).tolist(), strict=True)
        )

    def _arm_name(self, feature: Feature) -> str:
        first = next(aggregates(feature), None)
        return join_path(self._search.graph.schema, first.body) if first else "the label row"


def _handicaps(features: Sequence[Feature]) -> np.ndarray:
    return np.array(
        [1 + _HANDICAP * (complexity(each) + 2 * isinstance(each, Arithmetic)) for each in features]
    )


def _heat_rows(sample: Sample, seed: int) -> Indices | None:
    """Some of the rows, where there are many. Whole entities, so that less history is read too."""
    if len(sample.y) < 2 * _HEAT_ROWS:
        return None
    rng = np.random.default_rng(seed)
    lots = rng.random(len(sample.y))
    if sample.entities.max() >= 1000:
        lots = lots[: sample.entities.max() + 1][sample.entities]
    return np.sort(np.argsort(lots, kind="stable")[:_HEAT_ROWS])
