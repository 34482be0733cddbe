"""Rounds of queries, each while the round before is still being cross-validated."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from time import monotonic

import numpy as np

from sqlfeat.features.english import join_path
from sqlfeat.features.model import Arithmetic, Feature, aggregates, complexity
from sqlfeat.features.staleness import Staleness
from sqlfeat.searching.context import Search
from sqlfeat.searching.logbook import Skipped
from sqlfeat.searching.strategies.auto import significance
from sqlfeat.searching.strategies.auto.arms import Arms
from sqlfeat.searching.strategies.auto.comparisons import comparisons
from sqlfeat.searching.strategies.auto.constants import COLUMN_WORK, PATIENCE, PROMOTED, ROUNDS, WAITING, WORK
from sqlfeat.searching.strategies.auto.rung import Rung
from sqlfeat.searching.strategies.auto.screening import Binned
from sqlfeat.searching.strategies.auto.selection import Selection


class Scheduler:
    def __init__(self, search: Search, selection: Selection, effort: float, stale: bool) -> None:
        self._search, self._selection, self._effort = search, selection, effort
        self._staleness = Staleness.total(search.graph.schema, search.graph.templates) if stale else None
        self._low = Rung.lowest(search)
        self._top = (
            Rung(search, np.arange(len(search.sample.y)))
            if self._low.evaluator is not search.evaluator
            else self._low
        )
        self._arms = Arms(search.graph, self._low.evaluator)
        self._bootstrap = significance.WildBootstrap(search.sample.entities[self._low.rows], search.seed)
        self._tried: set[Feature] = {*search.graph.own_features(), *search.start}
        self._round_work = WORK * min(effort, 1) / ROUNDS

    def run(self) -> None:
        search, idle = self._search, 0
        for number in range(round(ROUNDS * max(self._effort, 1))):
            if search.exhausted() or (idle >= PATIENCE * max(self._effort, 1) and not self._arms.are_due()):
                break
            fresh = self._try(self._pulled(is_first=not number))
            idle = 0 if self._learn() else idle + 1
            kept = [*search.graph.own_features(), *self._selection.worth]
            made = comparisons(search.graph, kept, [*kept, *self._low.best_first()])
            fresh += self._try(self._new(filter(self._low.evaluator.has, made)))
            if not self._admit(fresh) and not fresh:
                break
        self._note_unreached()

    def _pulled(self, is_first: bool) -> list[Feature]:
        """A round's worth of candidates. The first round has a look at every table next to the label row."""
        evaluator, work = self._low.evaluator, 0.0
        wanted = self._new(self._search.graph.row_features())
        for arm in self._arms.best_first():
            if work >= self._round_work and not self._arms.is_first_look(arm):
                break
            if is_first and wanted and not self._arms.is_first_look(arm) and work >= self._round_work / 2:
                break
            features = evaluator.affordable(
                self._new(self._arms.pull(arm)), self._round_work * max(self._effort, 1)
            )
            work += evaluator.cost(features) + COLUMN_WORK * len(features)
            wanted += features
        if is_first:  # so that the search can go as deep as it went wide, however large the tables are
            self._round_work = max(self._round_work, work * min(self._effort, 1) / 2)
        return wanted

    def _new(self, features: Iterable[Feature]) -> list[Feature]:
        new = [feature for feature in dict.fromkeys(features) if feature not in self._tried]
        if stale := self._staleness:
            new = [feature for feature in new if all(map(stale.spares, aggregates(feature)))]
        self._tried.update(new)
        return new

    def _try(self, features: Sequence[Feature]) -> list[Feature]:
        """On the lowest rung. Under a budget, time is left to promote what was found."""
        search, evaluator = self._search, self._low.evaluator
        reserve = (search.deadline - monotonic()) / 3 if search.deadline and self._top is not self._low else 0
        evaluator.deadline = search.deadline and search.deadline - reserve
        computed = self._low.compute(features[: search.candidates_left])
        if len(computed) < len(features) and search.out_of_time(reserve):
            search.deadline = min(search.deadline or 0, monotonic())
        self._tally(computed, kept=False)
        return [feature for feature in computed if feature in self._low.columns]

    def _learn(self) -> bool:
        """Take in the last cross-validation, and say whether it was progress."""
        search, selection = self._search, self._selection
        before, has_fallen = getattr(selection, "fit", None), selection.settle()
        if selection.fit is not before:
            x = search.matrix(list(selection.worth))
            with search.modelling.running():
                for rung in dict.fromkeys([self._low, self._top]):
                    rung.refit(selection.fit.margin, x)
        return has_fallen

    def _admit(self, fresh: Sequence[Feature]) -> bool:
        """Promote the best of the lowest rung, and give the selection those that hold up on all rows."""
        search, selection, low, top = self._search, self._selection, self._low, self._top
        with search.modelling.running():
            ranked = low.best_first()
            pairs = self._pairs(ranked)
            hopeful = ranked[: WAITING // 2]
            if top is not low:
                hopeful = list(low.select(hopeful, selection.handicaps.of(hopeful), PROMOTED))
        if top is not low:
            top.evaluator.deadline = top.evaluator.deadline if selection.is_founded else search.ends
            growth = len(top.rows) / len(low.rows)
            top.compute(top.evaluator.affordable(hopeful, growth * self._round_work * max(self._effort, 1)))
            hopeful = [feature for feature in hopeful if feature in top.columns]
        with search.modelling.running():
            tried, kept = len(self._tried), len(selection.worth)
            admitted = top.select(
                hopeful,
                selection.handicaps.of(hopeful),
                PROMOTED // 2,
                lambda rank: significance.benjamini_hochberg(tried, kept + rank),
            )
            if not (selection.is_founded or pairs or self._beats_luck(admitted.values(), fresh)):
                admitted = {}
        admitted |= {f: pairs[f] for f in search.evaluator.columns(pairs) if f not in selection.worth}
        if admitted:
            selection.is_founded = True
            selection.admit(admitted)
            self._tally(admitted, kept=True)
        self._arms.learn(low.gains | selection.worth)
        counts = [f for f in ranked[WAITING:] if all(part.value is None for part in aggregates(f))]
        needed = [
            *selection.worth,
            *counts,
            *search.graph.own_features(),
        ]  # counts are the wholes of shares to come
        if top is not low:
            top.discard(list(top.columns), needed)
        low.discard(
            [*ranked[WAITING:], *(hopeful if top is not low and selection.is_founded else admitted)], needed
        )
        return bool(admitted)

    def _beats_luck(self, gains: Iterable[float], fresh: Sequence[Feature]) -> bool:
        """By one strong column, or by many weak ones together."""
        if max(gains, default=0) > significance.bonferroni(len(self._tried)):
            return True
        self._bootstrap.observe(self._low.screen, [self._low.columns[feature] for feature in fresh])
        return self._bootstrap.is_significant

    def _pairs(self, ranked: Sequence[Feature]) -> dict[Feature, float]:
        """Columns that only work together. The simplest are tested, since no gain can tell which to try."""
        search, low, selection = self._search, self._low, self._selection
        own = search.graph.own_features()
        held = low.evaluator.columns(filter(low.evaluator.has, [*own, *selection.worth]))
        columns = {feature: binned for feature, values in held.items() if (binned := Binned.of(values))}
        columns |= {
            feature: low.columns[feature] for feature in sorted(ranked, key=complexity)[: WAITING // 2]
        }
        features, found = list(columns), dict[Feature, float]()
        pairs = significance.interacting(low.screen, list(columns.values()))
        for one, other, gain in islice(pairs, 1):
            both = features[one], features[other]
            if gain > max(low.gains.get(feature, 0) for feature in ranked[:1]) if ranked else True:
                found = dict.fromkeys([*(f for f in both if f not in own), Arithmetic("*", *both)], gain)
        return {feature: found[feature] for feature in found if feature not in selection.worth}

    def _tally(self, features: Iterable[Feature], kept: bool) -> None:
        bodies = Counter(next((part.body.joins for part in aggregates(f)), None) for f in features)
        for body, count in bodies.items():
            name = join_path(self._search.graph.schema, body) if body else "the label row"
            self._search.tried(name, *((0, count) if kept else (count, 0)))

    def _note_unreached(self) -> None:
        log = self._search.evaluator.log
        reached = {
            table for feature in log.evaluated for part in aggregates(feature) for table in part.body.tables
        }
        unreached = (table for table in self._arms.tables_in_view() if table not in reached)
        log.unreached += [
            Skipped(table, "the search ended before it came to this table") for table in unreached
        ]
