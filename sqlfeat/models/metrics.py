"""Scores of predictions. A score that the rows cannot define, such as AUC on one class, is NaN."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sqlfeat.models.base import Floats, TargetKind


@dataclass(frozen=True)
class Metric:
    name: str
    greater_is_better: bool
    function: Callable[[Floats, Floats], float]
    # Whether it has the target's units, so that a change means something only next to the score itself.
    has_units: bool = False

    def __call__(self, y: Floats, predicted: Floats) -> float:
        return self.function(y, predicted)

    def gain(self, score: float, over: float) -> float:
        """How much better one score is than another."""
        return score - over if self.greater_is_better else over - score

    def unit(self, baseline: float) -> float:
        """What to divide a gain by, to compare it across tasks."""
        return (abs(baseline) or 1) if self.has_units else 1


def default_metric(kind: TargetKind) -> Metric:
    if kind == "number":
        return Metric("mae", False, mean_absolute_error, has_units=True)
    return Metric("auc", True, auc) if kind == "binary" else Metric("macro_auc", True, macro_auc)


def mean_absolute_error(y: Floats, predicted: Floats) -> float:
    return float(np.mean(np.abs(y - predicted)))


def auc(y: Floats, predicted: Floats) -> float:
    positive, negative = np.sort(predicted[y == 1]), np.sort(predicted[y != 1])
    if not (pairs := len(positive) * len(negative)):
        return np.nan
    below, not_above = negative.searchsorted(positive, "left"), negative.searchsorted(positive, "right")
    return float((below.sum() + not_above.sum()) / (2 * pairs))


def macro_auc(y: Floats, predicted: Floats) -> float:
    """The mean AUC of each class that occurs against the rest."""
    return float(np.mean([auc((y == label) * 1.0, predicted[:, int(label)]) for label in np.unique(y)]))
