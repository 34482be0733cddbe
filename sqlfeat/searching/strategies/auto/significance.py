"""Whether a gain is more than chance gives in so many tries."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from sqlfeat.models.fitting import Indices, random_stream
from sqlfeat.searching.strategies.auto.screening import Binned, Screen
from sqlfeat.searching.strategies.auto.tuning import TUNING


def bonferroni(tried: int) -> float:
    """The gain that chance hardly ever gives to the best of so many."""
    return float(chdtri(1, TUNING.false_plans / max(tried, 1)))


def benjamini_hochberg(tried: int, rank: int) -> float:
    """The gain that the column of this rank needs: the more have been found, the less."""
    return float(chdtri(1, TUNING.false_discoveries * min(rank / max(tried, 1), 1)))


class WildBootstrap:
    """Tests many weak signals together: the best few columns' gains, against the same with random signs.

    All rows of an entity get one sign, since they are not independent evidence.
    """

    def __init__(self, entities: Indices, seed: int) -> None:
        draws = round(1 / TUNING.false_plans)
        signs = (
            random_stream(seed, "signs").integers(2, size=(draws, entities.max() + 1), dtype=np.int8) * 2 - 1
        )
        signs[0] = 1  # the residuals as they are
        self._signs, self._best = signs[:, entities], np.zeros((draws, 0))

    def observe(self, screen: Screen, columns: Sequence[Binned]) -> None:
        ranked = screen.ranked(columns)
        gains = sum(((self._signs * left) @ ranked.T) ** 2 for left in screen.left) / (ranked**2).sum(axis=1)
        self._best = -np.sort(-np.hstack([self._best, gains]))[:, : TUNING.admitted]

    @property
    def is_significant(self) -> bool:
        totals = self._best.sum(axis=1)
        return bool(totals[0] > totals[1:].max())


def best_interaction(screen: Screen, columns: Sequence[Binned]) -> tuple[int, int, float]:
    """The pair whose product explains most of the residuals, and its gain, or 0 if chance could give that."""
    if len(columns) < 2:
        return 0, 0, 0
    ranked, least = screen.ranked(columns, weighted=False), bonferroni(len(columns) ** 2 // 2)
    residuals = screen.left[0] * screen.root
    scores = (ranked * residuals) @ ranked.T
    squares = np.square(ranked, out=ranked)
    weighted = squares * screen.root
    gains = np.triu(scores**2 / (weighted @ weighted.T + 1e-9), 1)
    # A product of two skewed columns rests on few rows, whose residuals may be far larger than is expected.
    hopeful = np.flatnonzero(gains.max(axis=1) > least)
    variances = (squares[hopeful] * residuals**2) @ squares.T
    gains[hopeful] = np.minimum(gains[hopeful], scores[hopeful] ** 2 / (variances + 1e-9))
    one, other = divmod(int(gains.argmax()), len(columns))
    gain = float(gains[one, other])
    return one, other, gain * (gain > least)
