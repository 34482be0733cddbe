"""Any scikit-learn estimator as the model, and any scorer as the metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags

from sqlfeat.errors import InputError, suggestion
from sqlfeat.models.base import Floats, TargetKind
from sqlfeat.models.metrics import Metric


@dataclass(frozen=True)
class FittedEstimator:
    pipeline: Pipeline
    kind: TargetKind
    seen: Floats  # the classes that it was fitted on
    classes: int
    booster: None = None

    def predict(self, x: Floats) -> Floats:
        if self.kind == "number":
            return np.asarray(self.pipeline.predict(x), np.float64)
        probabilities = np.zeros((len(x), self.classes))
        probabilities[:, self.seen.astype(int)] = self._probabilities(x)
        return probabilities[:, 1] if self.kind == "binary" else probabilities

    def importance(self) -> Floats | None:
        return getattr(self.pipeline[-1], "feature_importances_", None)

    def _probabilities(self, x: Floats) -> Any:
        if hasattr(self.pipeline, "predict_proba"):
            return self.pipeline.predict_proba(x)
        if not hasattr(self.pipeline, "decision_function"):
            return np.eye(len(self.seen))[self.pipeline.predict(x)]
        margins = self.pipeline.decision_function(x)
        return softmax(margins, axis=1) if margins.ndim > 1 else expit(np.column_stack([-margins, margins]))


@dataclass(frozen=True)
class Estimator:
    estimator: Any
    kind: TargetKind
    classes: int
    seed: int

    def __post_init__(self) -> None:
        wanted, suits = (
            ("regressor", is_regressor) if self.kind == "number" else ("classifier", is_classifier)
        )
        if not (isinstance(self.estimator, BaseEstimator) and suits(self.estimator)):
            raise InputError(
                f"model: found {self.estimator!r:.80}, but the target is of kind {self.kind}. "
                f"Give an instance of a scikit-learn {wanted}."
            )

    def fit(self, x: Floats, y: Floats, stop_on: tuple[Floats, Floats] | None = None) -> FittedEstimator:
        estimator = clone(self.estimator)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.seed for name in unset if name.endswith("random_state")})
        takes_nulls = get_tags(estimator).input_tags.allow_nan
        imputer = [] if takes_nulls else [SimpleImputer(strategy="median", keep_empty_features=True)]
        seen, target = (y[:0], y) if self.kind == "number" else np.unique(y, return_inverse=True)
        return FittedEstimator(
            make_pipeline(*imputer, estimator).fit(x, target), self.kind, seen, self.classes
        )


class _GivenNumbers(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scorer asks an estimator for predictions. This one returns its input, which is the predictions."""

    def predict(self, predicted: Floats) -> Floats:
        return predicted


class _GivenProbabilities(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.classes_ = np.arange(classes)

    def predict_proba(self, predicted: Floats) -> Floats:
        return predicted if predicted.ndim > 1 else np.column_stack([1 - predicted, predicted])

    def predict(self, predicted: Floats) -> Any:
        return self.predict_proba(predicted).argmax(axis=1)


def scorer_metric(scoring: Any, kind: TargetKind, classes: int) -> Metric:
    """The metric of a scorer or of a scorer's name. As in scikit-learn, greater is better."""
    if not callable(scoring) and scoring not in get_scorer_names():
        hint = suggestion(str(scoring), get_scorer_names())
        raise InputError(f"scoring {scoring}: scikit-learn has no such scorer. {hint}")
    scorer = get_scorer(scoring)
    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    given = _GivenNumbers() if kind == "number" else _GivenProbabilities(classes)

    def score(y: Floats, predicted: Floats) -> float:
        try:
            return float(scorer(given, predicted, y if kind == "number" else y.astype(int)))
        except (ValueError, TypeError, AttributeError) as error:
            if kind != "number" and len(np.unique(y)) < classes:
                return np.nan
            raise InputError(f"scoring {name}: it cannot score a target of kind {kind}: {error}") from error

    unitless = name in ("r2", "explained_variance") or name.startswith("d2_")
    return Metric(name, True, score, has_units=kind == "number" and not unitless)
