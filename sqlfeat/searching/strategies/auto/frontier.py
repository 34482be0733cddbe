"""Which candidates to compute next: a round's worth, from the most promising arms."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse

from sqlfeat.features.feature import Feature, aggregates
from sqlfeat.searching.logbook import Skipped
from sqlfeat.searching.state import Search
from sqlfeat.searching.strategies.auto.arms import Arms
from sqlfeat.searching.strategies.auto.comparisons import comparisons, distances
from sqlfeat.searching.strategies.auto.pooling import pools
from sqlfeat.searching.strategies.auto.shortlist import Shortlist
from sqlfeat.searching.strategies.auto.tuning import Tuning


class Frontier:
    def __init__(self, search: Search, tuning: Tuning) -> None:
        self._search, self._tuning, self._own = search, tuning, search.graph.own_features()
        self._arms = Arms(search.graph, search.evaluator)
        self._proposed: set[Feature] = {*self._own, *search.start}
        self._asked: list[Feature] = []
        self._latest: list[Feature] | None = None
        self._interrupted: list[Feature] = []  # the first deadline came, and a plan may then move it
        self._round_work = tuning.round_work

    @property
    def tried(self) -> int:
        return len(self._proposed)

    @property
    def last_work(self) -> float:
        """What is left for the runners-up, after the rounds."""
        return self._round_work * self._tuning.runners_up_rounds

    @property
    def has_near_questions(self) -> bool:
        """Whether a table next to the label row has not yet been asked each kind of question."""
        return self._arms.are_due()

    def propose(self) -> list[Feature]:
        """The first round has a look at every table next to the label row, whatever that costs."""
        self._latest = self._interrupted or self._pulled(is_first=self._latest is None)
        return self._latest

    def comparisons(self, plan: Sequence[Feature], others: Sequence[Feature]) -> list[Feature]:
        """Ratios and differences of the plan's features with columns that are at hand."""
        search, kept = self._search, [*self._own, *plan]
        return self._new(filter(search.evaluator.has, comparisons(search.graph, kept, [*kept, *others])))

    def pools(self, shortlist: Shortlist) -> list[Feature]:
        search = self._search
        found = pools(search.graph, shortlist.ever, search.best, shortlist.beside)
        return search.evaluator.affordable(self._new(filter(None, found)))

    def learn(self, gains: Mapping[Feature, float]) -> None:
        """Take in what each feature is now worth to the model."""
        self._arms.learn(gains)

    def note_computed(self) -> None:
        """What a deadline cut off is proposed again."""
        search = self._search
        missing = filterfalse(search.evaluator.has, self._latest or ())
        self._interrupted = list(missing) if search.out_of_time() else []

    def note_unreached(self) -> None:
        log = self._search.evaluator.log
        reached = {table for each in log.evaluated for part in aggregates(each) for table in part.body.tables}
        bodies = [part.body for feature in self._interrupted for part in aggregates(feature)]
        stored = {table.name for table in self._search.graph.schema.tables if not table.derivation}
        in_view = {table for body in (*self._arms.unvisited(), *bodies) for table in body.tables}
        unreached = sorted((in_view & stored) - reached)
        log.unreached += [Skipped(table, "the search ended before it came to it") for table in unreached]

    def _pulled(self, is_first: bool) -> list[Feature]:
        evaluator, schema, work = self._search.evaluator, self._search.graph.schema, 0.0
        wanted = self._new(self._search.graph.row_features())
        pulls: list[tuple[tuple[bool, float], list[Feature]]] = []
        for arm in self._arms.best_first():
            # Until something has been learned, there is no telling which other arms are worth a pull.
            if not self._arms.is_urgent(arm) and work >= self._round_work / (2 if is_first else 1):
                break
            features = evaluator.affordable(self._new(self._arms.pull(arm)), self._round_work)
            work += (cost := evaluator.cost(features) + self._tuning.column_work * len(features))
            rows = max(1, *(schema[table].rows for table in arm.body.tables))
            pulls.append(((not self._arms.is_urgent(arm), cost / rows), features))
        if is_first:
            # The obvious first, so that a short budget sees as much of the data as it can.
            pulls.sort(key=lambda pull: pull[0])
            # The search can go as deep as it went wide, however large the tables are.
            self._round_work = max(self._round_work, work * self._tuning.share_of_first_look)
        wanted += (feature for _, features in pulls for feature in features)
        self._asked += wanted  # a distance's two ends may come in different rounds
        return [*wanted, *self._new(distances([*self._own, *self._asked]))]

    def _new(self, features: Iterable[Feature]) -> list[Feature]:
        new = [feature for feature in dict.fromkeys(features) if feature not in self._proposed]
        self._proposed.update(new)
        return new
