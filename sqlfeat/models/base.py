"""What a search needs of a model: fit it on some rows, and score it on others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from xgboost import Booster

TargetKind = Literal["binary", "multiclass", "number"]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]


def side_by_side(rows: int, columns: Iterable[Floats]) -> Floats:
    """The matrix that models take, in which what is too large for 32 bits counts as NULL."""
    x = np.column_stack([np.empty((rows, 0), np.float32), *columns])
    x[np.isinf(x)] = np.nan
    return x


class Fitted(Protocol):
    @property
    def booster(self) -> Booster | None: ...

    def predict(self, x: Floats) -> Floats:
        """Numbers, the probability of class 1, or a row of probabilities where there are many classes."""

    def importance(self) -> Floats | None:
        """A weight for each column, if the model has such a thing."""


class Model(Protocol):
    def fit(self, x: Floats, y: Floats, stop_on: tuple[Floats, Floats] | None = None) -> Fitted:
        """Fit quickly, or with `stop_on`, for as long as those rows gain by it."""


@dataclass
class Stopwatch:
    seconds: float = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        started, before = perf_counter(), self.seconds
        try:
            yield
        finally:
            self.seconds = before + perf_counter() - started  # so that nested uses count once
