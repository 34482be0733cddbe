"""The features so far. They compete in cross-validated trees, and end as the smallest plan as good."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Self

import numpy as np

from sqlfeat.features.model import Feature, LabelColumn
from sqlfeat.models.boosting import Boosting
from sqlfeat.models.metrics import default_metric
from sqlfeat.searching.context import Search
from sqlfeat.searching.strategies.auto.constants import TOLERANCE
from sqlfeat.searching.strategies.auto.prices import Handicaps
from sqlfeat.searching.strategies.auto.significance import bonferroni
from sqlfeat.searching.strategies.auto.validation import CrossValidation, Fit, Trial


class Selection:
    def __init__(self, search: Search) -> None:
        self.handicaps = Handicaps(search.graph)
        self.worth: dict[Feature, float] = {}  # of each that is kept or being judged, the highest first
        self.is_founded = bool(search.start)  # whether anything has passed a test against luck
        self._search, self._threads = search, ThreadPoolExecutor(os.cpu_count(), "sqlfeat")
        self._validation = CrossValidation(search.sample, search.learner, search.seed, self._threads)
        self._least_loss, self._fit_seconds = np.inf, 0.0
        self._running: Callable[[], Fit] | None = None
        self._dated: Callable[[], Fit] | None = None
        self.admit(dict.fromkeys(search.best, bonferroni(1)))
        # The screen passes over columns that tell the date. Where the date matters, it is said outright.
        if search.sample.is_forward and (cutoff := search.graph.schema.cutoff) and not search.start:
            self._date = LabelColumn(cutoff.name)
            if search.evaluator.columns([self._date]):
                self._dated = self._validation.start(search.matrix([self._date]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)

    def admit(self, gains: Mapping[Feature, float]) -> None:
        """Start a cross-validation with these newcomers. Until it ends, the screen's gains stand for it."""
        search = self._search
        self.worth |= gains
        x = search.matrix(list(self.worth))
        if gains:
            search.keep(self._best_first(), search.trace[-1].score)
        if not gains or not search.out_of_time():
            self._running = self._validation.start(x)

    def settle(self) -> bool:
        """Wait for the cross-validation and drop the worthless. Say whether the loss has fallen."""
        search, running, self._running = self._search, self._running, None
        if running is None:
            return False
        with search.modelling.running():
            self.fit = self._with_date(running())
        worths = self.fit.worth[search.sample.baseline.shape[1] :].tolist()
        # One verdict on a weak feature is mostly luck, so the earlier ones count too.
        self.worth = {f: (old + new) / 2 for (f, old), new in zip(self.worth.items(), worths, strict=True)}
        self.worth = {
            f: self.worth[f] for f in self._best_first()[: search.max_features] if self.worth[f] > 1
        }
        valid, objective = search.sample.valid, search.learner.objective
        search.keep(
            list(self.worth),
            objective.metric(search.sample.truth[valid], objective.predicted(self.fit.margin[valid])),
        )
        if has_fallen := self.fit.loss < self._least_loss * (1 - TOLERANCE):
            self._least_loss = self.fit.loss
        return has_fallen

    def pruned(self) -> list[Feature]:
        """Recursive elimination, a quarter at a time, by the one-standard-error rule."""
        search = self._search
        self.settle()
        plan = features = search.best if self.is_founded else []
        best, seconds = None, 0.0
        while features and not search.out_of_time(seconds):
            began, trial = monotonic(), self._trial(features)
            seconds = monotonic() - began
            if best and trial.loss - best.loss > min(trial.standard_error(best), TOLERANCE * abs(best.loss)):
                break
            plan, best = features, trial if best is None or trial.loss < best.loss else best
            worths = trial.worth[search.sample.baseline.shape[1] :] / self.handicaps.of(features)
            order = np.argsort(-worths, kind="stable")[: len(features) * 3 // 4]
            features = [features[place] for place in order]
        return plan

    def _trial(self, features: Sequence[Feature]) -> Trial:
        search, learner = self._search, self._search.learner
        is_ours = isinstance(learner.model, Boosting) and learner.metric == default_metric(search.sample.kind)
        with search.modelling.running():
            x = search.matrix(features)
            return self._validation.start(x)() if is_ours else self._validation.by_learner(x)

    def _with_date(self, blind: Fit) -> Fit:
        """The first model, with the cutoff as a feature if the target has a clear trend."""
        dated, self._dated = self._dated and self._dated(), None
        if dated and blind.loss - dated.loss > max(
            bonferroni(1) ** 0.5 * blind.standard_error(dated), 10 * TOLERANCE * blind.loss
        ):
            self.worth, self.is_founded = {self._date: float(dated.worth[-1])}, True
            return dated
        return blind

    def _best_first(self) -> list[Feature]:
        features = list(self.worth)
        ranks = np.array(list(self.worth.values())) / self.handicaps.of(features)
        return [features[place] for place in np.argsort(-ranks, kind="stable")]
