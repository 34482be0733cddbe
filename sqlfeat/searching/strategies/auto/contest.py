"""Columns compete in boosted trees, and are judged on rows that the trees have not seen."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from sqlfeat.models.base import Floats, Indices
from sqlfeat.models.boosting import Boosting, xgb
from sqlfeat.searching.sample import Sample

_FOLDS = 4
_TREES = {"max_depth": 5, "subsample": 0.7, "colsample_bytree": 0.5, "nthread": 1, "max_bin": 32}
# Small steps give steadier verdicts, and few rows can afford them.
_STEP, _SMALL_STEP, _FEW_ROWS = 0.2, 0.12, 25_000
_MOST_STEPS, _PATIENT_STEPS = 14, 1.1  # as sums of steps
_ROWS_FOR_BINS = 5_000
_WILDEST_ERROR = 3  # standard deviations
_MOST_CLASSES_SCREENED = 6
_LEAST_TREND, _TREND_BY_LUCK = 0.01, 20  # as a share of the variance, and as a chi-squared statistic


@dataclass(frozen=True)
class Verdict:
    predicted: Floats  # for each row, by trees that did not see it
    loss: float
    # What the loss would grow by without each column, on the scale of a chi-squared statistic.
    worth: Floats
    errors: Floats
    weights: Floats


class Contest:
    def __init__(self, sample: Sample, seed: int) -> None:
        self._sample, self._seed = sample, seed
        self.fold = _folds(sample, seed)
        self._classes = 0 if sample.kind == "number" else int(sample.y.max()) + 1
        self._y = sample.y
        if sample.kind == "number":
            self._y = (sample.y - sample.y.mean()) / (sample.y.std() or 1)
        self._truth = self._y[:, None]
        if sample.kind == "multiclass":
            self._truth = np.eye(self._classes)[sample.y.astype(int)]
        # Trees cannot know a trend's level in a stretch that they have not seen. Any column that hints at
        # the date would then seem to help, so with a trend they see every stretch, and not every entity.
        unseen = _folds(replace(sample, times=None), seed) if self.has_trend else self.fold
        self._held_out = [np.flatnonzero(unseen == each) for each in range(unseen.max() + 1)]

    def hold(self, x: Floats) -> Verdict:
        predicted = np.tile(self._truth.mean(axis=0), (len(x), 1))
        worth = np.zeros(x.shape[1])
        if x.shape[1]:
            # Finding the bins takes as long as growing the trees, so it is done once, on some of the rows.
            some = x[:: len(x) // _ROWS_FOR_BINS + 1]
            bins = xgb().QuantileDMatrix(some, max_bin=_TREES["max_bin"], nthread=1)
            # One thread for each fit, so that the result is the same on any number of cores.
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                fits = list(pool.map(lambda rows: self._fit(x, rows, bins), self._held_out))
            for rows, (guesses, own_worth) in zip(self._held_out, fits, strict=True):
                predicted[rows] = guesses
                worth += own_worth
        return self._verdict(predicted, worth)

    @property
    def has_trend(self) -> bool:
        """Whether the target itself rises or falls from each stretch of time to the next, as prices do."""
        sizes, y = np.bincount(self.fold), self._y
        if self._sample.times is None or self._sample.kind == "multiclass" or not sizes.all():
            return False
        levels = np.bincount(self.fold, y) / sizes
        explained = levels[self.fold].var() / (y.var() or 1)
        is_clear = explained > max(_LEAST_TREND, _TREND_BY_LUCK / len(y))
        return bool(is_clear and len(set(np.sign(np.diff(levels)))) == 1)

    def as_scored(self, verdict: Verdict) -> Floats:
        """The predictions, as a metric takes them."""
        if self._sample.kind == "number":
            return np.asarray(verdict.predicted[:, 0] * self._sample.y.std() + self._sample.y.mean())
        return verdict.predicted[:, 0] if self._sample.kind == "binary" else verdict.predicted

    def _fit(self, x: Floats, unseen: Indices, bins: object) -> tuple[Floats, Floats]:
        seen = np.setdiff1d(np.arange(len(x)), unseen, assume_unique=True)
        parameters = Boosting(self._sample.kind, self._classes, self._seed).parameters(self._y, 1) | _TREES
        parameters.pop("eval_metric", None)
        parameters["eta"] = step = _SMALL_STEP if len(x) < _FEW_ROWS else _STEP
        train = xgb().QuantileDMatrix(x[seen], self._y[seen], ref=bins, max_bin=_TREES["max_bin"], nthread=1)
        test = xgb().DMatrix(x[unseen], self._y[unseen], nthread=1)
        booster = xgb().train(
            parameters,
            train,
            round(_MOST_STEPS / step),
            evals=[(test, "unseen")],
            early_stopping_rounds=round(_PATIENT_STEPS / step),
            verbose_eval=False,
        )
        trees = (0, booster.best_iteration + 1)
        predicted = booster.predict(test, iteration_range=trees).reshape(len(unseen), -1)
        shares = booster.predict(test, pred_contribs=True, approx_contribs=True, iteration_range=trees)
        shares = shares.reshape(len(unseen), predicted.shape[1], -1)[:, :, :-1]
        # The loss without a column's share of each prediction, to second order.
        worth = 2 * np.einsum("ik,ikj->j", self._truth[unseen] - predicted, shares)
        return predicted, worth + np.einsum("ik,ikj->j", self._variances(predicted), shares**2)

    def _variances(self, predicted: Floats) -> Floats:
        return np.ones_like(predicted) if self._sample.kind == "number" else predicted * (1 - predicted)

    def _verdict(self, predicted: Floats, worth: Floats) -> Verdict:
        errors = self._truth - predicted
        if self._sample.kind == "number":
            loss = float(np.mean(errors**2)) + 1e-12
            errors = np.clip(errors / loss**0.5, -_WILDEST_ERROR, _WILDEST_ERROR)
            return Verdict(
                predicted, loss, worth / loss, errors.T / (errors.std() or 1), np.ones(len(errors))
            )
        chances = 1 - np.abs(errors[:, 0]) if self._sample.kind == "binary" else predicted[self._truth == 1]
        loss = float(-np.log(np.maximum(chances, 1e-9)).mean())
        commonest = np.argsort(-self._truth.sum(axis=0), kind="stable")[:_MOST_CLASSES_SCREENED]
        weights = np.maximum(self._variances(predicted)[:, commonest].mean(axis=1), 1e-4)
        errors = errors[:, commonest].T
        spread = np.sqrt((errors**2).sum(axis=1, keepdims=True) / weights.sum()) + 1e-9
        return Verdict(predicted, loss, worth, errors / spread, weights)


def _folds(sample: Sample, seed: int) -> Indices:
    """Stretches of time where there are enough cutoffs, or else sets of whole entities."""
    for order in (sample.times, sample.entities):
        if order is not None:
            if order is sample.entities:
                order = np.random.default_rng(seed).random(order.max() + 1)[order]
            edges = np.quantile(order, np.arange(1, _FOLDS) / _FOLDS)
            fold = np.searchsorted(edges, order)
            if np.bincount(fold, minlength=_FOLDS).min() >= len(fold) / _FOLDS / 3:
                return fold
    return np.random.default_rng(seed).permutation(len(sample.y)) % min(_FOLDS, len(sample.y))
