"""The state of the search, and one round of it."""

from collections.abc import Sequence

from sqlfeat.features.model import Feature, LabelColumn
from sqlfeat.searching.context import Search
from sqlfeat.searching.strategies.auto.arms import Arms
from sqlfeat.searching.strategies.auto.candidates import Candidates, arm_name
from sqlfeat.searching.strategies.auto.contest import Contest

_LEAST_WORTH = 1.0
_MEMORY = 0.6  # one contest's verdict on a weak feature is mostly luck, so earlier ones count too
_LEAST_PROGRESS = 0.002  # of the loss
_FIT_WORK = 20  # for each value in a contest, in the database's units
_LEADERS = 20
_NEXT_CONTEST = 1.5  # takes this many times the last one, with its screening


class Rounds:
    def __init__(self, search: Search, stale: bool) -> None:
        self.idle = 0  # rounds since the last progress
        self._search, self._arms = search, Arms(search.graph, search.evaluator)
        self._contest = Contest(search.sample, search.seed)
        self._candidates = Candidates(search, self._contest.fold, stale)
        self._kept: dict[Feature, float] = {}  # each with its worth, the highest first
        self._fit_work = 0.0
        # The screen passes over columns that tell the date. Where the date matters, it is said outright.
        cutoff = search.graph.schema.cutoff
        self._date = [LabelColumn(cutoff.name)] if cutoff and self._contest.has_trend else []
        self._least_loss = self._compete(list(search.evaluator.columns([*search.start, *self._date])))
        self._candidates.try_out(search.graph.row_features(), 0)

    @property
    def work(self) -> float:
        return self._candidates.work + self._fit_work

    def play(self, work: float) -> bool:
        """Spend about this much work, and say whether there was anything to spend it on."""
        search, candidates = self._search, self._candidates
        begun, tried = self.work, len(candidates.tried)
        for arm in (arms := self._arms.best_first()):
            # A model is of little use before it has seen each of the nearest tables.
            if self.work - begun >= work * (2 if self._arms.is_first_look(arm) else 1) or search.exhausted():
                break
            candidates.try_out(self._arms.pull(arm), work, heat=arm.kind != "variations")
        candidates.try_out(self._ratios(), 0)
        newcomers = candidates.newcomers(are_first=self._kept.keys() <= {*self._date})
        self.idle += 1
        if newcomers:
            loss = self._compete([*self._kept, *newcomers])
            if loss < self._least_loss * (1 - _LEAST_PROGRESS):
                self._least_loss, self.idle = loss, 0
            for feature in (each for each in newcomers if each in self._kept):
                search.tried(arm_name(search, feature), 0, 1)
        self._arms.learn(candidates.gains | self._kept)
        return bool(arms or newcomers or len(candidates.tried) > tried)

    def pruned(self) -> list[Feature]:
        """The features that earn their place."""
        if self._kept and not self._search.out_of_time():
            self._compete(list(self._kept))
        return list(self._kept)

    def _ratios(self) -> list[Feature]:
        """Ratios and differences of columns that are at hand."""
        own, kept = self._search.graph.own_features(), list(self._kept)
        partners = [*own, *kept, *self._candidates.best_first()]
        made = self._arms.proposals.ratios([*own, *kept[:_LEADERS]], partners)
        return [each for each in made if not self._search.evaluator.cost([each])]

    def _compete(self, features: Sequence[Feature]) -> float:
        """Keep the winners, and give the loss."""
        search, contest, valid = self._search, self._contest, self._search.sample.valid
        x, modelled = search.matrix(features), search.modelling.seconds
        with search.modelling.running():
            verdict = contest.hold(x)
        self._fit_work += _FIT_WORK * x.size
        worth = {
            each: _MEMORY * self._kept.get(each, new) + (1 - _MEMORY) * new
            for each, new in zip(features, verdict.worth[x.shape[1] - len(features) :].tolist(), strict=True)
        }
        ranked = sorted(features, key=lambda each: -worth[each])[: search.max_features]
        self._kept = {each: worth[each] for each in ranked if worth[each] > _LEAST_WORTH}
        kept, losers = list(self._kept), [each for each in features if each not in self._kept]
        score = search.learner.metric(search.sample.y[valid], contest.as_scored(verdict)[valid])
        search.keep(kept, score, last_step=_NEXT_CONTEST * (search.modelling.seconds - modelled))
        self._candidates.rescreen(verdict, kept, losers)
        return verdict.loss
