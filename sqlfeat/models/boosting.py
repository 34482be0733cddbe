"""Gradient-boosted trees, the default model."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from sqlfeat.models.base import Floats, TargetKind

if TYPE_CHECKING:
    from xgboost import Booster

_OBJECTIVES = {"binary": "binary:logistic", "multiclass": "multi:softprob", "number": "reg:squarederror"}
_QUICK_DEPTH = 4
_THOROUGH = {"eta": 0.12, "max_depth": 5, "subsample": 0.8, "colsample_bytree": 0.5}
_MOST_ROUNDS, _PATIENCE = 200, 15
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


@dataclass(frozen=True)
class Trees:
    booster: Booster

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self.booster.inplace_predict(x), np.float64)

    def importance(self) -> Floats:
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{column}", 0.0) for column in range(self.booster.num_features())])


@dataclass(frozen=True)
class Boosting:
    kind: TargetKind
    classes: int = 0
    seed: int = 0
    # Of a fit with no rows to stop on.
    rounds: int = 30
    eta: float = 0.25

    def fit(self, x: Floats, y: Floats, stop_on: tuple[Floats, Floats] | None = None) -> Trees:
        # XGBoost ignores gains below a fixed size. This weight makes the target's units irrelevant.
        weight = float(np.clip(1 / y.var(), 1e-30, 1e30)) if self.kind == "number" else 1.0
        threads = 1 if x.size < _THREADED_CELLS else 0
        parameters = self.parameters(y, weight) | {"nthread": threads}
        train = xgb().QuantileDMatrix(x, y, max_bin=64, nthread=threads)
        train.set_weight(np.full(len(y), weight))
        if stop_on is None:
            quick = {"eta": self.eta, "max_depth": _QUICK_DEPTH}
            return Trees(xgb().train(parameters | quick, train, self.rounds))
        booster = xgb().train(
            parameters | _THOROUGH,
            train,
            _MOST_ROUNDS,
            evals=[(xgb().DMatrix(*stop_on, nthread=threads), "valid")],
            early_stopping_rounds=_PATIENCE,
            verbose_eval=False,
        )
        return Trees(booster[: booster.best_iteration + 1])

    def parameters(self, y: Floats, weight: float) -> dict[str, Any]:
        # A leaf's weight is its rows times p(1 - p), so a rare class needs a lower limit to get any leaf.
        others = len(y) - (0 if self.kind == "number" else np.bincount(y.astype(int)).max())
        parameters = {
            "objective": _OBJECTIVES[self.kind],
            "min_child_weight": weight * min(5, others / max(self.classes - 1, 1) / 50),
            "lambda": weight,
            "max_bin": 64,
            "seed": self.seed,
            "verbosity": 0,
        }
        if self.kind == "multiclass":
            return parameters | {"num_class": self.classes}
        if self.kind == "number":
            return parameters | {"base_score": y.mean(), "eval_metric": "mae"}
        return parameters | {"base_score": y.mean()}
