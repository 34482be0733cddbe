"""What a column could add to the model: score tests on its residuals, for the price of a histogram.

A gain is on the scale of a chi-squared statistic. It is summed over pairs of different blocks of rows, so an
effect counts only as far as the blocks agree on it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sqlfeat.models.fitting import Floats, Indices, Truth
from sqlfeat.models.objective import Objective

BINS = 15  # enough for a threshold or a curve. Each is one more chance to fit noise.
_LEAST_NOVELTY = 0.02  # of a column's variance that the plan must leave unexplained
_MOST_DRIFT = 0.7  # of a column's variance between periods, at which it tells nothing but the date
# Closer together in the tails, where thresholds often lie. One more bin is for NULL.
_QUANTILES = np.sin(np.linspace(0, np.pi / 2, BINS)[1:-1]) ** 2
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Binned:
    bins: NDArray[np.uint8]
    ranks: NDArray[np.float32]  # each bin's place among the values, around 0
    design_effect: float = 1
    penalty: float = 0  # on its gain

    @classmethod
    def of(cls, values: Floats, design_effect: float = 1, penalty: float = 0) -> "Binned | None":
        """None if the column is constant."""
        known = values == values
        present = values[known]
        some = np.sort(present[:: len(present) // (BINS**3) + 1])
        bins = known.view(np.uint8)
        for edge in np.unique(some[(_QUANTILES * len(some)).astype(int)]) if len(some) else ():
            bins += (values > edge if edge < some[-1] or edge == some[0] else values >= edge).view(np.uint8)
        counts = np.bincount(bins, minlength=BINS)
        if np.count_nonzero(counts) < 2:
            return None
        counts[0] = 0
        ranks = (counts.cumsum() - counts / 2) / len(present) - 0.5
        ranks[0] = 0 if np.count_nonzero(counts) > 1 else 0.5
        return cls(bins, ranks.astype(np.float32), design_effect, penalty)


def standard_residuals(
    objective: Objective, truth: Truth, margin: Floats, blocks: Indices
) -> tuple[Floats, Floats]:
    """A row of weighted residuals for each output, and their variances."""
    if objective.kind == "number":  # a level that a whole block misses would swamp the signs of the errors
        errors = Truth(truth.y - margin[:, 0], truth.weights)
        margin = (
            margin
            + np.array([objective.intercept(errors[blocks == b]) for b in range(blocks.max() + 1)])[blocks]
        )
    residuals, variances = objective.residuals(truth.y, margin)
    busiest = np.argsort(-variances.sum(axis=0), kind="stable")[: BINS // 2]
    residuals, variance = (
        residuals[:, busiest].T * truth.weights,
        variances[:, busiest].mean(axis=1) * truth.weights,
    )
    return residuals / np.sqrt(
        (residuals**2).sum(axis=1, keepdims=True) / variance.sum() + _TINY**4
    ), variance


class Screen:
    def __init__(
        self, residuals: Floats, variances: Floats, blocks: Indices, chosen: Sequence[Binned]
    ) -> None:
        """`chosen` are the columns that the model has already."""
        self._blocks = int(blocks.max()) + 1
        self._offsets = blocks * BINS
        self._variances = variances
        self._patterns: dict[Binned, float] = {}
        self.root = np.sqrt(variances).astype(np.float32)
        members = (blocks == np.arange(self._blocks)[:, None]).astype(np.float32)
        # A level that differs between periods would favour columns that only tell the date.
        levels = (residuals @ members.T) / np.maximum(members @ variances, _TINY)
        self._residuals = residuals - levels[:, blocks] * variances

        periods = members * self.root
        self._periods = periods / np.maximum(np.linalg.norm(periods, axis=1, keepdims=True), _TINY)
        known = np.vstack([periods, self.ranked(chosen)])
        values, vectors = np.linalg.eigh((known @ known.T).astype(np.float64))
        solid = values > 100 * np.finfo(np.float32).eps * values.max()
        self._basis = (vectors[:, solid] / np.sqrt(values[solid])).T.astype(np.float32) @ known
        # What the chosen columns leave unexplained, with a variance of 1 in each row.
        self.left = (self._residuals / self.root).astype(np.float32)
        self.left -= (self.left @ self._basis.T) @ self._basis
        self._by_block = (self.left[:, None, :] * members).reshape(-1, len(blocks))
        self._basis_by_block = self._basis @ self._by_block.T

    def gains(self, columns: Sequence[Binned]) -> Floats:
        found = [np.zeros(0)]
        for start in range(0, len(columns), 64):  # so many stay in the processor's cache
            chunk = columns[start : start + 64]
            ranked = self.ranked(chunk)
            shared, size = ranked @ self._basis.T, np.einsum("ij,ij->i", ranked, ranked)
            novel = size - np.einsum("ij,ij->i", shared, shared)
            scores = ranked @ self._by_block.T - shared @ self._basis_by_block
            gains = self._combined(scores, novel, size, self._stepwise(chunk))
            found.append(gains * self._trust(chunk, ranked, size) - [column.penalty for column in chunk])
        return np.concatenate(found)

    def forward_selection(
        self,
        columns: Sequence[Binned],
        costs: Floats,
        count: int,
        least: Callable[[int], float] = lambda _: 0,
    ) -> dict[int, float]:
        """The best columns' places in turn, each with what it adds to those before it.

        It ends where the gains most exceed the `least` that each needs, which goes by a column's rank from 1.
        """
        ranked = self.ranked(columns)
        shared = ranked @ self._basis.T
        size = np.einsum("ij,ij->i", ranked, ranked)
        overlap = (ranked @ ranked.T - shared @ shared.T).astype(np.float64)
        scores = ranked @ self._by_block.T - shared @ self._basis_by_block
        stepwise, trust = self._stepwise(columns), self._trust(columns, ranked, size)
        penalties = np.array([column.penalty for column in columns])
        picked: dict[int, float] = {}
        while len(picked) < min(count, len(columns)):
            novel = np.maximum(overlap.diagonal(), _TINY)
            gains = self._combined(scores, novel, size, stepwise) * trust - penalties
            gains[list(picked)] = 0
            if gains[best := int((gains / costs).argmax())] <= 0:
                break
            picked[best] = float(gains[best])
            slopes = overlap[best] / (novel[best] + _LEAST_NOVELTY**2 * size[best])
            # A pattern over bins cannot be projected out, so it fades with the column's likeness to this one.
            stepwise = stepwise * np.clip(1 - slopes * overlap[best] / novel, 0, 1) ** 3
            scores = scores - np.outer(slopes, scores[best])
            overlap = overlap - np.outer(slopes, overlap[best])
        profits = np.cumsum([0, *(gain - least(rank) for rank, gain in enumerate(picked.values(), start=1))])
        return dict(list(picked.items())[: profits.argmax()])

    def z_scores(self, columns: Sequence[Binned]) -> Floats:
        """Of each column's trend, by output and by half of the blocks. The halves add up to the whole."""
        ranked, blocks = self.ranked(columns), self._offsets // BINS
        ranked -= (ranked @ self._periods.T) @ self._periods
        is_late = 2 * blocks >= self._blocks if self._blocks > 1 else np.arange(len(blocks)) % 2 > 0
        # A rare value's few residuals may be unusually large.
        variances = np.maximum(self.left**2 @ ranked.T**2, (ranked**2).sum(axis=1))
        scale = np.sqrt(variances * [column.design_effect for column in columns] + _TINY)
        return np.stack([(self.left * half) @ ranked.T / scale for half in (~is_late, is_late)], axis=1)

    def assortment(self, columns: Iterable[Binned], count: int) -> list[int]:
        """The places of the first columns that are no mere blend of the model's and of those before them."""
        basis, places = self._basis, list[int]()
        for place, column in enumerate(columns):
            if len(places) >= count:
                break
            [ranked] = self.ranked([column])
            novel = ranked - (basis @ ranked) @ basis
            if novel @ novel > 2 * _LEAST_NOVELTY * (ranked @ ranked):
                basis = np.vstack([basis, novel / np.linalg.norm(novel)])
                places.append(place)
        return places

    def ranked(self, columns: Sequence[Binned], weighted: bool = True) -> NDArray[np.float32]:
        ranked = np.empty((len(columns), len(self.root)), np.float32)
        for row, column in zip(ranked, columns, strict=True):
            column.ranks.take(column.bins, out=row, mode="clip")
        if weighted:
            ranked *= self.root
        return ranked

    def _combined(self, scores: Floats, novel: Floats, size: Floats, stepwise: Floats) -> Floats:
        """The greater of a trend in what is new in the column, and any pattern over its bins."""
        by_block = scores.reshape(len(scores), -1, self._blocks)
        trend = self._agreement(by_block, axis=2).sum(axis=1) / (novel + _LEAST_NOVELTY * size + _TINY)
        gains = np.maximum(trend - (by_block.shape[1] - 1), stepwise)
        return np.where(novel > _LEAST_NOVELTY * size / 4, gains, 0)

    def _trust(self, columns: Sequence[Binned], ranked: Floats, size: Floats) -> Floats:
        """1 for a column that is alike in all blocks, down to 0 for one that mostly tells the date."""
        drift = ((ranked @ self._periods.T) ** 2).sum(axis=1) / (size + _TINY)
        return np.asarray(np.clip(1 - (drift / _MOST_DRIFT) ** 2, 0, 1) / [c.design_effect for c in columns])

    def _stepwise(self, columns: Sequence[Binned]) -> Floats:
        if new := [column for column in columns if column not in self._patterns]:
            totals = np.array([self._histograms(column) for column in new])
            variances, sums = totals[:, 0].sum(axis=1), totals[:, 1:]
            # Two rows' worth of variance keep a nearly empty bin from counting.
            gains = (self._agreement(sums, axis=2).sum(axis=1) / (variances + 2)).sum(axis=1)
            by_chance = np.count_nonzero(variances, axis=1) * sums.shape[1] ** 0.5
            self._patterns |= zip(new, (gains - by_chance).tolist(), strict=True)
        return np.array([self._patterns[column] for column in columns])

    def _histograms(self, column: Binned) -> Floats:
        """The sums of the variances and of each output's residuals, by block and bin."""
        cells, size = self._offsets + column.bins, self._blocks * BINS
        sums = [np.bincount(cells, values, size) for values in (self._variances, *self._residuals)]
        return np.reshape(sums, (-1, self._blocks, BINS))

    def _agreement(self, by_block: Floats, axis: int) -> Floats:
        """The square of a sum, from the products of different blocks alone."""
        if self._blocks == 1:
            return np.asarray(by_block.sum(axis) ** 2)
        products = by_block.sum(axis) ** 2 - (by_block**2).sum(axis)
        return np.asarray(products * self._blocks / (self._blocks - 1))
