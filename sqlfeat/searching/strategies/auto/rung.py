"""Some of the sample's rows, with the columns that have been computed on them and wait for promotion."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from sqlfeat.features.model import Feature, leaves
from sqlfeat.models.base import Floats, Indices
from sqlfeat.searching.context import Search
from sqlfeat.searching.sample import draw_lots, stratified
from sqlfeat.searching.strategies.auto.constants import RUNG_ROWS
from sqlfeat.searching.strategies.auto.screening import Binned, Screen, standard_residuals


class Rung:
    def __init__(self, search: Search, rows: Indices) -> None:
        self.rows, self._search = rows, search
        self.evaluator = search.evaluator if len(rows) == len(search.sample.y) else search.evaluator.on(rows)
        self.columns: dict[Feature, Binned] = {}
        self.gains: dict[Feature, float] = {}  # of the columns that the current model has screened

    @classmethod
    def lowest(cls, search: Search) -> "Rung":
        """Whole entities where there are many, so that less history is read too."""
        sample, rows = search.sample, np.arange(len(search.sample.y))
        if len(rows) < 2 * RUNG_ROWS:
            return cls(search, rows)
        are_many = sample.entities.max() ** 2 > len(rows)
        lots = draw_lots(sample.entities if are_many else rows, search.seed, at_once=1)
        return cls(search, stratified(rows, sample.y, sample.kind, RUNG_ROWS, lots))

    def compute(self, features: Sequence[Feature]) -> list[Feature]:
        """Give those that were computed. A constant column does not wait."""
        computed = []
        for feature, values in self.evaluator.arriving(features):
            computed.append(feature)
            with self._search.modelling.running():
                if binned := Binned.of(values):
                    self.columns[feature] = binned
        return computed

    def refit(self, margin: Floats, x: Floats) -> None:
        """From now on, screen by this model's residuals. Both are given for all of the sample's rows."""
        sample, rows = self._search.sample, self.rows
        blocks = np.unique(sample.blocks[rows], return_inverse=True)[1]
        residuals = standard_residuals(
            self._search.learner.objective, sample.truth_of(rows), margin[rows], blocks
        )
        self.screen = Screen(*residuals, blocks, list(filter(None, map(Binned.of, x[rows].T.copy()))))
        self.gains = {}

    def best_first(self) -> list[Feature]:
        if new := [feature for feature in self.columns if feature not in self.gains]:
            self.gains |= zip(new, self.screen.gains([self.columns[f] for f in new]).tolist(), strict=True)
        return sorted(self.columns, key=lambda feature: -self.gains[feature])

    def select(
        self,
        features: Sequence[Feature],
        handicaps: Floats,
        count: int,
        price: Callable[[int], float] = lambda _: 0,
    ) -> dict[Feature, float]:
        picked = self.screen.forward_selection([self.columns[f] for f in features], handicaps, count, price)
        return {features[place]: gain for place, gain in picked.items()}

    def discard(self, features: Collection[Feature], needed: Collection[Feature] = ()) -> None:
        """Their values go too, unless a feature that waits or is `needed` is made of them."""
        for feature in features:
            self.columns.pop(feature, None)
            self.gains.pop(feature, None)
        wanted = {leaf for feature in (*self.columns, *needed) for leaf in leaves(feature)}
        self.evaluator.forget(leaf for feature in features for leaf in leaves(feature) if leaf not in wanted)
