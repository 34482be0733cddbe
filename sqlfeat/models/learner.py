"""A model and a metric together: the black box that says how good some columns are."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from sqlfeat.models.base import Fitted, Floats, Indices, Model, Stopwatch, TargetKind
from sqlfeat.models.boosting import Boosting
from sqlfeat.models.metrics import Metric, default_metric


@dataclass(frozen=True)
class Intercept:
    """The best that can be said with no columns."""

    value: Floats
    booster: None = None

    def predict(self, x: Floats) -> Floats:
        return np.broadcast_to(self.value, (len(x), *self.value.shape))

    def importance(self) -> None:
        return None


@dataclass(frozen=True)
class Learner:
    model: Model
    metric: Metric
    kind: TargetKind
    classes: int
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @classmethod
    def of(
        cls, kind: TargetKind, classes: int, seed: int = 0, model: Any = None, scoring: Any = None
    ) -> Self:
        """XGBoost and the kind's usual metric, unless a scikit-learn estimator or scorer is given."""
        if model is None and scoring is None:
            return cls(Boosting(kind, classes, seed), default_metric(kind), kind, classes)
        from sqlfeat.models.scikit import Estimator, scorer_metric

        return cls(
            Boosting(kind, classes, seed) if model is None else Estimator(model, kind, classes, seed),
            default_metric(kind) if scoring is None else scorer_metric(scoring, kind, classes),
            kind,
            classes,
        )

    def quick(self) -> Self:
        """For thousands of fits that are only compared with each other. A user's model stays as it is."""
        if isinstance(self.model, Boosting):
            return replace(self, model=replace(self.model, rounds=10, eta=0.5))
        return self

    def fit(self, x: Floats, y: Floats, stop_on: tuple[Floats, Floats] | None = None) -> Fitted:
        if x.shape[1] and y.min() < y.max():
            with self.stopwatch.running():
                return self.model.fit(x, y, stop_on)
        if self.kind == "number":
            return Intercept(np.asarray(np.median(y)))
        shares = np.bincount(y.astype(int), minlength=self.classes) / len(y)
        return Intercept(np.asarray(shares[1]) if self.kind == "binary" else shares)

    def score(self, fitted: Fitted, x: Floats, y: Floats) -> float:
        with self.stopwatch.running():
            return self.metric(y, fitted.predict(x))

    def validate(self, x: Floats, y: Floats, folds: Sequence[tuple[Indices, Indices]]) -> float:
        """The mean score of a quick fit on each fold."""
        scores = [self.score(self.fit(x[train], y[train]), x[valid], y[valid]) for train, valid in folds]
        return float(np.nanmean(scores))
