"""What a search needs of a model: fit it on some rows, and score it on others."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Kind = Literal["binary", "multiclass", "number"]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]


class Fitted(Protocol):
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
