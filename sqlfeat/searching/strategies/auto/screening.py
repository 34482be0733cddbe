"""What a column could add to the model, for the price of a histogram.

A gain is on the scale of a chi-squared statistic. It is summed over pairs of different folds, so an
effect counts only as far as the folds agree on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sqlfeat.models.base import Floats, Indices

_QUANTILES = np.array([0.01, 0.04, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 0.99])
_BINS = len(_QUANTILES) + 2  # the first is for NULL
_ROWS_FOR_EDGES = 2_000
_SMOOTHING = 2.0
# A column that the chosen ones explain but for this share has nothing new to tell.
_LEAST_NOVELTY = 0.02
_MOST_DRIFT = 0.7  # the share of a column's variance that lies between the folds
_CHUNK = 64


@dataclass(frozen=True)
class Binned:
    bins: NDArray[np.uint8]
    ranks: NDArray[np.float32]  # each bin's place among the values, around 0

    @classmethod
    def of(cls, values: Floats) -> "Binned | None":
        """None if the column is constant."""
        known = values == values
        present = values[known]
        some = np.sort(present[:: len(present) // _ROWS_FOR_EDGES + 1])
        bins = known.view(np.uint8)
        for edge in np.unique(some[(_QUANTILES * len(some)).astype(int)]) if len(some) else ():
            bins += (values > edge).view(np.uint8)
        counts = np.bincount(bins, minlength=_BINS)
        if np.count_nonzero(counts) < 2:
            return None
        counts[0] = 0
        ranks = (counts.cumsum() - counts / 2) / len(present) - 0.5
        ranks[0] = 0 if np.count_nonzero(counts) > 1 else 0.5
        return cls(bins, ranks.astype(np.float32))

    def take(self, rows: Indices) -> "Binned":
        return Binned(self.bins[rows], self.ranks)


class Screen:
    """The model's out-of-fold errors, and the columns that it has already."""

    def __init__(self, errors: Floats, weights: Floats, fold: Indices, chosen: Sequence[Binned]) -> None:
        """`errors` has a row for each output of the model; `weights` are their variances."""
        self._folds = int(fold.max()) + 1
        self._offsets = fold * _BINS
        self._weights = weights
        self._root = np.sqrt(weights).astype(np.float32)
        members = (fold == np.arange(self._folds)[:, None]).astype(np.float32)
        # A level that differs between periods would favour columns that only tell the date.
        levels = (errors @ members.T) / np.maximum(members @ weights, 1e-9)
        self._errors = errors - levels[:, fold] * weights

        periods = members * self._root
        self._periods = periods / np.maximum(np.linalg.norm(periods, axis=1, keepdims=True), 1e-9)
        known = np.vstack([periods, self._ranked(chosen)])
        values, vectors = np.linalg.eigh((known @ known.T).astype(np.float64))
        solid = values > 1e-5 * values.max()
        self._basis = (vectors[:, solid] / np.sqrt(values[solid])).T.astype(np.float32) @ known
        left = (self._errors / self._root).astype(np.float32)
        left -= (left @ self._basis.T) @ self._basis
        self._by_fold = (left[:, None, :] * members).reshape(-1, len(fold))
        self._basis_by_fold = self._basis @ self._by_fold.T

    def gains(self, columns: Sequence[Binned]) -> Floats:
        found = [np.zeros(0)]
        for start in range(0, len(columns), _CHUNK):
            chunk = columns[start : start + _CHUNK]
            ranked = self._ranked(chunk)
            shared, size = ranked @ self._basis.T, np.einsum("ij,ij->i", ranked, ranked)
            novel = size - np.einsum("ij,ij->i", shared, shared)
            scores = ranked @ self._by_fold.T - shared @ self._basis_by_fold
            gains = self._combined(scores, novel, size, np.array([self._stepwise(c) for c in chunk]))
            found.append(gains * self._steadiness(ranked, size))
        return np.concatenate(found)

    def pick(self, columns: Sequence[Binned], handicaps: Floats, count: int, least: float) -> list[int]:
        """The best columns in turn, each judged by what it adds to those before it."""
        ranked = self._ranked(columns)
        shared = ranked @ self._basis.T
        size = np.einsum("ij,ij->i", ranked, ranked)
        overlap = (ranked @ ranked.T - shared @ shared.T).astype(np.float64)
        scores = ranked @ self._by_fold.T - shared @ self._basis_by_fold
        stepwise = np.array([self._stepwise(column) for column in columns])
        discounts = self._steadiness(ranked, size) / handicaps
        picked: list[int] = []
        while len(picked) < min(count, len(columns)):
            novel = np.maximum(overlap.diagonal(), 1e-9)
            gains = self._combined(scores, novel, size, stepwise) * discounts
            gains[picked] = -np.inf
            if gains[best := int(gains.argmax())] < least:
                break
            picked.append(best)
            slopes = overlap[best] / (novel[best] + 1e-3 * size[best])
            stepwise = stepwise * np.clip(1 - slopes * overlap[best] / novel, 0, 1) ** 3
            scores = scores - np.outer(slopes, scores[best])
            overlap = overlap - np.outer(slopes, overlap[best])
        return picked

    def _combined(self, scores: Floats, novel: Floats, size: Floats, stepwise: Floats) -> Floats:
        """The greater of a trend in what is new in the column, and any pattern over its bins."""
        by_fold = scores.reshape(len(scores), -1, self._folds)
        trend = self._agreement(by_fold, axis=2).sum(axis=1) / (novel + _LEAST_NOVELTY * size + 1e-9)
        gains = np.maximum(trend - (by_fold.shape[1] - 1), stepwise)
        return np.where(novel > _LEAST_NOVELTY * size / 4, gains, 0)

    def _steadiness(self, ranked: Floats, size: Floats) -> Floats:
        """1 for a column that is alike in all folds, down to 0 for one that mostly tells the date."""
        drift = ((ranked @ self._periods.T) ** 2).sum(axis=1) / (size + 1e-9)
        return np.asarray(np.clip(1 - (drift / _MOST_DRIFT) ** 2, 0, 1))

    def _stepwise(self, column: Binned) -> float:
        cells, size = self._offsets + column.bins, self._folds * _BINS
        weights = np.bincount(column.bins, self._weights, _BINS)
        sums = np.array([np.bincount(cells, each, size) for each in self._errors], np.float64)
        agreed = self._agreement(sums.reshape(len(sums), self._folds, _BINS), axis=1)
        # Each bin is one more chance to fit noise.
        return float((agreed / (weights + _SMOOTHING)).sum() - np.count_nonzero(weights) * len(sums) ** 0.5)

    def _agreement(self, by_fold: Floats, axis: int) -> Floats:
        """The square of a sum, from the products of different folds alone."""
        products = by_fold.sum(axis) ** 2 - (by_fold**2).sum(axis)
        return np.asarray(products * self._folds / (self._folds - 1))

    def _ranked(self, columns: Sequence[Binned]) -> NDArray[np.float32]:
        ranked = np.empty((len(columns), len(self._root)), np.float32)
        for row, column in zip(ranked, columns, strict=True):
            np.multiply(column.ranks.take(column.bins), self._root, out=row)
        return ranked
