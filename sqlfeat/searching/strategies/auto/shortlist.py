"""The columns that have been computed on the search's current rows, and wait for a place in the plan."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from math import log1p

import numpy as np

from sqlfeat.features.feature import Feature, aggregates, leaves
from sqlfeat.models.fitting import Floats, Indices
from sqlfeat.searching.sample import Sample, draw_lots, stratified
from sqlfeat.searching.split import can_score
from sqlfeat.searching.state import Search
from sqlfeat.searching.strategies.auto.design_effect import design_effect
from sqlfeat.searching.strategies.auto.penalties import choice_penalty
from sqlfeat.searching.strategies.auto.screening import Binned, Screen, standard_residuals
from sqlfeat.searching.strategies.auto.tuning import TUNING
from sqlfeat.wording.english import join_path


def screening_rows(sample: Sample, seed: int) -> Indices | None:
    """Whole entities where there are many, so that less history is read too. None if the rows are few."""
    rows = np.arange(len(sample.y))
    if len(rows) < 1.5 * TUNING.screening_rows:
        return None
    are_many = sample.entities.max() ** 2 > len(rows)
    lots = draw_lots(sample.entities if are_many else rows, seed, at_once=1)
    part = sample.part(rows := stratified(rows, sample.y, sample.kind, TUNING.screening_rows, lots))
    return rows if all(can_score(part.y, part.kind, fold) for fold in part.folds + part.holdout) else None


class Shortlist:
    def __init__(self, search: Search) -> None:
        self._search = search
        self.columns: dict[Feature, Binned] = {}
        self._discarded: dict[Feature, Binned] = {}
        self._gains: dict[Feature, float] = {}  # of the columns that the current model has screened

    def add(self, features: Sequence[Feature]) -> list[Feature]:
        """Compute as many as the limit on candidates allows, and give those that are not constant."""
        search, log = self._search, self._search.evaluator.log
        new = [feature for feature in features if feature not in log.evaluated]
        beyond, computed = set(new[search.candidates_left :]), []
        for feature, values in search.evaluator.arriving([f for f in features if f not in beyond]):
            computed.append(feature)
            with search.modelling.running():
                if binned := self.binned(feature, values):
                    self.columns[feature] = binned
        self.tally(set(new).intersection(computed), are_kept=False)
        return [feature for feature in computed if feature in self.columns]

    @property
    def ever(self) -> dict[Feature, Binned]:
        """With those that have been discarded."""
        return self._discarded | self.columns

    def refit(self, margin: Floats, x: Floats) -> None:
        """From now on, screen by the residuals of this model, which has these columns."""
        with self._search.modelling.running():
            self.screen, self._gains = self._screen_of(margin, x), {}

    @cached_property
    def blind(self) -> Screen:
        """The screen as it is before any feature has been chosen."""
        return self.beside([])

    def beside(self, features: Sequence[Feature]) -> Screen:
        """A screen by no model, in which what trends with these features counts as known."""
        search = self._search
        intercept = search.learner.objective.intercept(search.sample.truth)
        return self._screen_of(np.tile(intercept, (len(search.sample.y), 1)), search.matrix(features))

    def binned(self, feature: Feature, values: Floats) -> Binned | None:
        effect = design_effect(self._search.graph, feature, len(values))
        return Binned.of(values, effect, choice_penalty(feature))

    def gains(self) -> dict[Feature, float]:
        """What each column would add to the model, as a chi-squared statistic."""
        if new := [feature for feature in self.columns if feature not in self._gains]:
            with self._search.modelling.running():
                found = self.screen.gains([self.columns[feature] for feature in new])
            self._gains |= zip(new, found.tolist(), strict=True)
        return self._gains

    def best_first(self) -> list[Feature]:
        gains = self.gains()
        return sorted(self.columns, key=lambda feature: -gains[feature])

    def select(
        self,
        features: Sequence[Feature],
        costs: Floats,
        count: int,
        least: Callable[[int], float] = lambda _: 0,
    ) -> dict[Feature, float]:
        """Forward selection among these. `least` gives the gain that a column of some rank needs."""
        picked = self.screen.forward_selection([self.columns[f] for f in features], costs, count, least)
        return {features[place]: gain for place, gain in picked.items()}

    def relevant(self, count: int, least: float) -> list[Feature]:
        """Of all columns so far, those that are significant by themselves: most relevant, least redundant.

        The residuals hide them, since the model has a noisy measure of the same thing. Trees gain by several.
        """
        if not count:
            return []
        columns = self.ever
        with self._search.modelling.running():
            alone = zip(columns, self.blind.gains(list(columns.values())).tolist(), strict=True)
            significant = {feature: gain for feature, gain in alone if gain > least}
            added = self.screen.gains([columns[feature] for feature in significant])
            scores = {
                feature: max(gain, -columns[feature].penalty) + 2 * log1p(significant[feature])
                for feature, gain in zip(significant, added.tolist(), strict=True)
            }
            ranked = sorted(scores, key=lambda feature: -scores[feature])
            return [ranked[at] for at in self.screen.assortment(map(columns.__getitem__, ranked), count)]

    def discard(self, features: Collection[Feature], needed: Collection[Feature] = ()) -> None:
        """Their values go too, unless a feature that waits or is `needed` is made of them."""
        for feature in features:
            if binned := self.columns.pop(feature, None):
                self._discarded[feature] = binned
            self._gains.pop(feature, None)
        wanted = {leaf for feature in (*self.columns, *needed) for leaf in leaves(feature)}
        unwanted = (leaf for feature in features for leaf in leaves(feature) if leaf not in wanted)
        self._search.evaluator.forget(unwanted)

    def tally(self, features: Iterable[Feature], are_kept: bool) -> None:
        """For the report's table of joins."""
        schema = self._search.graph.schema
        bodies = Counter(next((part.body.joins for part in aggregates(f)), None) for f in features)
        names = ((join_path(schema, body) if body else "the label row", n) for body, n in bodies.items())
        for name, count in sorted(names):
            self._search.tried(name, *((0, count) if are_kept else (count, 0)))

    def _screen_of(self, margin: Floats, x: Floats) -> Screen:
        sample, objective = self._search.sample, self._search.learner.objective
        residuals = standard_residuals(objective, sample.truth, margin, sample.blocks)
        return Screen(*residuals, sample.blocks, list(filter(None, map(Binned.of, x.T.copy()))))
