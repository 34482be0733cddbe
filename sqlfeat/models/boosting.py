"""Gradient-boosted trees, the default model."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np

from sqlfeat.models.baseline import Baseline
from sqlfeat.models.calibration import Platt, calibrated, platt
from sqlfeat.models.fitting import Floats, Truth
from sqlfeat.models.objective import Loss, Objective, huber_weights

if TYPE_CHECKING:
    from xgboost import Booster

# Huber's loss stands in for the absolute error, and makes a split's gain more telling. Tweedie's stands in
# for the squared error, and suits counts and amounts: its effects multiply, and its mean is never negative.
TreeLoss = Loss | Literal["huber", "tweedie"]

_OBJECTIVES = {
    "logistic": "binary:logistic",
    "softmax": "multi:softprob",
    "absolute": "reg:absoluteerror",
    "squared": "reg:squarederror",
    "huber": "reg:squarederror",  # with our own gradients
    "tweedie": "reg:tweedie",
}
_TWEEDIE_POWER = 1.3  # between Poisson's 1, for counts, and the gamma's 2, for amounts
_QUICK_DEPTH = 4
# On later rows, a depth of 4 did 0.002 AUC better than 5 over 12 tasks, and 3 did worse for numbers.
_THOROUGH = {"eta": 0.1, "max_depth": 4, "subsample": 0.8, "colsample_bytree": 0.5}
_MOST_ROUNDS, _PATIENCE = 300, 20
_ROUNDS_WITH_ROWS = 0.5  # the power by which the best number of trees grows with the rows
_FEW_COLUMNS = 8  # each tree gets all of them, or two that only work together would seldom meet
_ROWS_FOR_BINS = 10_000
# On fewer values than this, threads cost more than they save.
_THREADED_CELLS = 500_000


def xgb() -> ModuleType:
    """The xgboost module, which is slow to import."""
    return import_module("xgboost")


def import_without_scikit_learn() -> None:
    """Save a second of start-up. `XGBClassifier` then cannot be used, so do this only in our own process."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            xgb()
        finally:
            del sys.modules["sklearn"]


class Settled(NamedTuple):
    """What held-out rows decided about a model, beside its number of trees."""

    rows: int  # that it was fitted on
    loss: TreeLoss
    calibration: Platt | None
    baseline: int | None = None  # the column from which the trees learn the rest


@dataclass(frozen=True)
class Trees:
    booster: Booster
    settled: Settled | None = None

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self.booster.inplace_predict(x), np.float64)

    def importance(self) -> Floats:
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(self.booster.num_features())])


@dataclass(frozen=True)
class Boosting:
    objective: Objective
    seed: int = 0
    # Of a fit with no rows to stop on.
    rounds: int = 30
    eta: float = 0.25

    def fit(self, x: Floats, truth: Truth, stop_on: tuple[Floats, Truth] | None = None) -> Trees:
        if stop_on is None:
            return Trees(self.grow(x, truth, {"eta": self.eta, "max_depth": _QUICK_DEPTH}, self.rounds))
        found = [self._stopped(x, truth, stop_on, loss) for loss in self._losses(truth)]
        if self.objective.kind == "number" and (baseline := Baseline.strongest(x, truth)):
            found.append(self._around(baseline, x, truth, stop_on))
        if len(found) == 1:
            return found[0]
        rows, held_out = stop_on
        metric = self.objective.metric
        return max(found, key=lambda trees: metric.gain(metric(held_out, trees.predict(rows)), 0))

    def refit(self, trees: Trees, x: Floats, truth: Truth) -> Trees:
        """The same model on more rows, with none held out."""
        if trees.settled is None:
            return self.fit(x, truth)
        rows, loss, calibration, column = trees.settled
        loss = loss if loss in self._losses(truth) else self.objective.loss
        rounds = round(trees.booster.num_boosted_rounds() * (len(x) / rows) ** _ROUNDS_WITH_ROWS)
        baseline = None if column is None else Baseline.of(x, truth, column)
        rest = baseline.rest(x, truth) if baseline else truth
        booster = self.grow(x, rest, _thorough(x), min(rounds, _MOST_ROUNDS), loss=loss)
        booster = baseline.added_to(booster, x, truth) if baseline else booster
        if calibration:  # the rows that the shift made up for are now among the model's own
            booster = calibrated(booster, calibration._replace(shift=calibration.shift * rows / len(x)))
        return Trees(booster)

    def _losses(self, truth: Truth) -> list[TreeLoss]:
        is_amount = self.objective.loss == "squared" and truth.y.min() >= 0
        return [self.objective.loss, "tweedie"] if is_amount else [self.objective.loss]

    def _stopped(self, x: Floats, truth: Truth, stop_on: tuple[Floats, Truth], loss: TreeLoss) -> Trees:
        booster = self.grow(x, truth, _thorough(x), _MOST_ROUNDS, stop_on, _PATIENCE, loss)
        calibration = platt(booster, self.objective, *stop_on) if self.objective.classes else None
        booster = calibrated(booster, calibration) if calibration else booster
        return Trees(booster, Settled(len(x), loss, calibration))

    def _around(self, baseline: Baseline, x: Floats, truth: Truth, stop_on: tuple[Floats, Truth]) -> Trees:
        loss, held_out = self.objective.loss, (stop_on[0], baseline.rest(*stop_on))
        booster = self._stopped(x, baseline.rest(x, truth), held_out, loss).booster
        return Trees(baseline.added_to(booster, x, truth), Settled(len(x), loss, None, baseline.column))

    def grow(
        self,
        x: Floats,
        truth: Truth,
        settings: Mapping[str, Any],
        rounds: int,
        stop_on: tuple[Floats, Truth] | None = None,
        patience: int | None = None,
        loss: TreeLoss | None = None,
    ) -> Booster:
        """On one thread unless the settings say otherwise, so that any number of cores gives one result."""
        loss = loss or self.objective.loss
        scale = self._scale(truth, loss)
        parameters = self._parameters(truth, scale, loss) | dict(settings)
        if x.shape[1] <= _FEW_COLUMNS:
            parameters["colsample_bytree"] = 1
        gradients = partial(_huber_gradients, truth.y, truth.weights * scale) if loss == "huber" else None
        shape = {"max_bin": parameters["max_bin"], "nthread": parameters["nthread"]}
        # Finding the bins takes as long as growing the trees, so it is done on some of the rows.
        bins = xgb().QuantileDMatrix(x[:: len(x) // _ROWS_FOR_BINS + 1], **shape)
        train = xgb().QuantileDMatrix(x, truth.y, weight=truth.weights * scale, ref=bins, **shape)
        if stop_on is None:
            return cast("Booster", xgb().train(parameters, train, rounds, obj=gradients))
        rows, held_out = stop_on
        valid = xgb().DMatrix(rows, held_out.y, weight=held_out.weights, nthread=shape["nthread"])
        booster: Booster = xgb().train(
            parameters,
            train,
            rounds,
            obj=gradients,
            evals=[(valid, "valid")],
            early_stopping_rounds=patience,
            verbose_eval=False,
        )
        return booster[: booster.best_iteration + 1]

    def _scale(self, truth: Truth, loss: TreeLoss) -> float:
        """XGBoost ignores gains below a fixed size. This makes the units of target and weights irrelevant."""
        spread = truth.y.var() if loss in ("squared", "huber") else _curvature(truth, loss)
        return float(1 / np.clip(spread, 1e-30, 1e30) / truth.weights.mean())

    def _parameters(self, truth: Truth, scale: float, loss: TreeLoss) -> dict[str, Any]:
        objective, unit = self.objective, scale * truth.weights.mean() * _curvature(truth, loss)
        # A leaf's weight is its rows times p(1 - p), so a rare class needs a lower limit to get any leaf.
        usual = np.bincount(truth.y.astype(int), truth.weights).max() if objective.classes else 0
        others = len(truth) * (1 - usual / truth.weights.sum())
        parameters = {
            "objective": _OBJECTIVES[loss],
            "min_child_weight": unit * min(5, others / max(objective.classes - 1, 1) / 50),
            "lambda": unit,
            "max_bin": 64,
            "nthread": 1,
            "seed": self.seed,
            "verbosity": 0,
        }
        if loss == "softmax":
            return parameters | {"num_class": objective.classes}
        if loss == "huber":
            parameters["eval_metric"] = "mae"
        if loss == "tweedie":
            parameters |= {"tweedie_variance_power": _TWEEDIE_POWER, "eval_metric": "rmse"}
        return parameters | {"base_score": objective.predicted(objective.intercept(truth)[None])[0]}


def _thorough(x: Floats) -> dict[str, float]:
    """No choice of features rests on such a fit, so it may add up in the order of its threads."""
    return _THOROUGH | {"nthread": 1 if x.size < _THREADED_CELLS else 0}


def _curvature(truth: Truth, loss: TreeLoss) -> float:
    """How the target's units scale a row's second derivative."""
    return float(truth.mean(truth.y) ** (2 - _TWEEDIE_POWER)) if loss == "tweedie" else 1


def _huber_gradients(y: Floats, weights: Floats, predicted: Floats, _: object) -> tuple[Floats, Floats]:
    errors = predicted - y
    weights = weights * huber_weights(errors)
    return errors * weights, weights
