"""The label rows that a strategy sees: a stratified sample of the training and validation rows."""

from dataclasses import dataclass

import numpy as np

from sqlfeat.models.base import Floats, Indices, TargetKind

MAX_ROWS = 60_000
_NUMBER_STRATA = 10
# A class keeps at least this many rows, or all that it has, however rare it is.
_RARE_ROWS = 2_000
# Entities enter a sample so many at a time, with their rows shuffled, so that it never rests on a few.
_ENTITIES_AT_ONCE = 1_000


@dataclass(frozen=True)
class Sample:
    y: Floats  # numbers, or classes counted from 0
    kind: TargetKind
    train: Indices
    valid: Indices
    # (fit, score) pairs: `train` and `valid`, or several where there are too few rows for one.
    folds: tuple[tuple[Indices, Indices], ...]
    times: Floats | None  # cutoffs, in seconds or their own units
    entities: Indices  # rows about the same thing have the same number
    baseline: Floats  # the label table's own columns, side by side

    @property
    def fitting(self) -> Indices:
        """The rows for a method that needs no validation: the training rows, or all where those are few."""
        return self.train if len(self.folds) == 1 else np.arange(len(self.y))


def draw_lots(entities: Indices, seed: int) -> Floats:
    """A number for each row. The rows with the lowest make a sample of whole entities.

    Statements read the history of the sampled entities alone, so fewer entities mean less to read.
    """
    rng = np.random.default_rng(seed)
    batches = rng.permutation(entities.max() + 1) // _ENTITIES_AT_ONCE
    return np.asarray(batches[entities] + rng.random(len(entities)))


def stratified(rows: Indices, y: Floats, kind: TargetKind, size: int, lots: Floats) -> Indices:
    """About `size` of the rows, in their order, with each class or tenth of the target at its share."""
    if len(rows) <= size:
        return rows
    strata: Floats | Indices = y[rows]
    if kind == "number":
        strata = np.searchsorted(np.quantile(strata, np.arange(1, _NUMBER_STRATA) / _NUMBER_STRATA), strata)
    values, counts = np.unique(strata, return_counts=True)
    floor = np.minimum(counts, min(_RARE_ROWS, size // (2 * len(values)) + 1))
    shares = counts * (size / len(rows))
    rare = shares < floor
    quotas = np.where(rare, floor, counts * ((size - floor[rare].sum()) / max(counts[~rare].sum(), 1)))
    members = (rows[strata == value] for value in values)
    drawn = [
        own[lots[own].argsort()[: max(int(quota), 1)]] for own, quota in zip(members, quotas, strict=True)
    ]
    return np.sort(np.concatenate(drawn))
