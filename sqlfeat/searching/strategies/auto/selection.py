"""The features so far. They compete in cross-validated trees, and end as the smallest plan as good."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import compress
from time import monotonic
from typing import Self

import numpy as np

from sqlfeat.features.feature import Feature, LabelColumn
from sqlfeat.models.boosting import Boosting
from sqlfeat.models.fitting import Floats
from sqlfeat.searching.split import group_folds
from sqlfeat.searching.state import Search
from sqlfeat.searching.strategies.auto.design_effect import design_effect
from sqlfeat.searching.strategies.auto.penalties import Costs, choice_penalty
from sqlfeat.searching.strategies.auto.significance import bonferroni
from sqlfeat.searching.strategies.auto.tuning import TUNING
from sqlfeat.searching.strategies.auto.validation import CrossValidation, Fit, Trial


class Selection:
    def __init__(self, search: Search) -> None:
        self.costs = Costs(search.graph)
        # Of each feature that is kept or being judged, the highest first.
        self.worth: dict[Feature, float] = dict.fromkeys(search.best, bonferroni(1))
        self.is_founded = bool(search.start)  # whether anything has passed a test of significance
        self.has_improved = False  # by the last cross-validation
        self._search, self._threads = search, ThreadPoolExecutor(os.cpu_count(), "sqlfeat")
        self._running: Callable[[], Fit] | None = None
        self._has_trend, self._trial_seconds = False, 0.0
        self.restart()
        if search.sample.is_forward and (cutoff := search.graph.schema.cutoff):
            self._follow_trend(LabelColumn(cutoff.name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)

    @property
    def room(self) -> int:
        """How many more features a plan may take. An empty one takes none without a test."""
        search = self._search
        return 0 if search.out_of_time() or not search.best else search.max_features - len(search.best)

    def restart(self) -> None:
        """Begin to cross-validate on the rows that the search now has."""
        search, sample, self._least_loss = self._search, self._search.sample, np.inf
        if self._has_trend:
            # Trees cannot know the level of a time to come, so any hint at the date would seem to help.
            folds = group_folds(sample.entities, sample.y, sample.kind, np.arange(len(sample.y)), search.seed)
            sample = replace(sample, folds=folds if len(folds) >= len(sample.folds) else sample.folds)
        self._validation = CrossValidation(sample, search.learner, search.seed, self._threads)
        self._trials: dict[tuple[Feature, ...], Trial] = {}
        self._running = self._validation.start(search.matrix(list(self.worth)))

    def admit(self, gains: Mapping[Feature, float]) -> None:
        """Start a cross-validation with these newcomers. Until it ends, the screen's gains stand for it."""
        search, self.is_founded = self._search, True
        self.worth |= gains
        search.keep(self._best_first(), search.trace[-1].score)
        if not search.out_of_time():
            self._running = self._validation.start(search.matrix(list(self.worth)))

    def settle(self) -> Fit | None:
        """Wait for the cross-validation, if one is running, and drop the worthless."""
        search, running, self._running = self._search, self._running, None
        if running is None:
            return None
        with search.modelling.running():
            fit = running()
        worths = self._worths(fit, list(self.worth)).tolist()
        # One verdict on a weak feature is mostly chance, so the earlier ones count too.
        past = 0.5 if self._least_loss < np.inf else 0  # but not those on other rows
        verdicts = zip(self.worth.items(), worths, strict=True)
        self.worth = {feature: past * old + (1 - past) * new for (feature, old), new in verdicts}
        # One that the trees pass over does no harm, so it would live on its first verdict for many rounds.
        uses = dict(zip(self.worth, fit.use[search.sample.baseline.shape[1] :], strict=True))
        best = [feature for feature in self._best_first() if uses[feature] > TUNING.tolerance]
        self.worth = {f: self.worth[f] for f in best[: search.max_features] if self.worth[f] > 1}
        valid, objective = search.sample.valid, search.learner.objective
        score = objective.metric(search.sample.truth[valid], objective.predicted(fit.margin[valid]))
        search.keep(list(self.worth), score)
        self.has_improved = fit.loss < self._least_loss * (1 - TUNING.least_progress)
        self._least_loss = fit.loss if self.has_improved else self._least_loss
        return fit

    def widen(self, more: Sequence[Feature]) -> None:
        """Take all of these, if together they gain more than a standard error."""
        search = self._search
        wide = [*search.best, *search.evaluator.columns(more)]
        if wide != search.best and not search.out_of_time():
            before, after = self._trial(search.best), self._trial(wide)
            if before.loss - after.loss > after.standard_error(before):
                search.keep(wide, search.trace[-1].score)

    def pruned(self) -> list[Feature]:
        """Recursive elimination, a quarter at a time. A plan too long to review must be clearly better."""
        search = self._search
        self.settle()
        plan = features = search.best
        best, is_too_long = None, False
        while features and not search.out_of_time(self._trial_seconds if best else 0):
            trial = self._trial(features)
            best = trial if best is None or trial.loss < best.loss else best
            excess, noise = trial.loss - best.loss, self._noise(trial, best)
            if is_too_long:
                noise = max(noise, 2 * trial.standard_error(best))
            elif excess > 2 * noise:  # short of that, it may be the noise of one fit
                break
            is_too_long = len(features) > TUNING.reviewable
            plan = features if excess <= noise else plan
            worths = self._net_worths(trial, features) / self.costs.of(features)
            order = np.argsort(-worths, kind="stable")[: len(features) * 3 // 4]
            features = [features[place] for place in order]
        if best is None:
            return plan
        return self._without_passengers(plan) if search.start or self._beats_no_features(best) else []

    def _without_passengers(self, plan: list[Feature]) -> list[Feature]:
        """Where a quarter was too much to lose, a few may still be worth nothing."""
        if self._search.out_of_time(self._trial_seconds):
            return plan
        trial = self._trial(plan)
        lean = list(compress(plan, self._net_worths(trial, plan) > 1))
        leaner = self._trial(lean)
        return lean if leaner.loss - trial.loss <= self._noise(leaner, trial) else plan

    def _beats_no_features(self, trial: Trial) -> bool:
        """Each round gives noise another chance to found a plan. Such a plan does not hold up here."""
        return self._blind.loss - trial.loss > 2 * trial.standard_error(self._blind)

    def _worths(self, trial: Trial, features: Sequence[Feature]) -> Floats:
        graph, sample = self._search.graph, self._search.sample
        effects = [design_effect(graph, feature, len(sample.y)) for feature in features]
        return np.asarray(trial.worth[sample.baseline.shape[1] :] / effects)

    def _net_worths(self, trial: Trial, features: Sequence[Feature]) -> Floats:
        return np.asarray(self._worths(trial, features) - [choice_penalty(feature) for feature in features])

    def _noise(self, trial: Trial, best: Trial) -> float:
        """Where next to no loss is left, even a sure difference is measured by what has been gained."""
        gained = self._blind.loss - best.loss
        return max(
            min(trial.standard_error(best), TUNING.tolerance * abs(best.loss)), TUNING.tolerance * gained
        )

    @cached_property
    def _blind(self) -> Trial:
        return self._trial([])

    def _trial(self, features: Sequence[Feature]) -> Trial:
        search, learner = self._search, self._search.learner
        is_ours = isinstance(learner.model, Boosting) and learner.objective.has_default_metric
        if (key := tuple(features)) not in self._trials:
            with search.modelling.running():
                began, x = monotonic(), search.matrix(features)
                self._trials[key] = self._validation.start(x)() if is_ours else self._validation.by_learner(x)
                self._trial_seconds = monotonic() - began
        return self._trials[key]

    def _follow_trend(self, date: Feature) -> None:
        """The screen passes over columns that tell the date. Where the date matters, it is said outright."""
        search, own = self._search, self._search.sample.baseline
        if not search.evaluator.columns([date]):
            return
        with search.modelling.running():
            running = [self._validation.start(x) for x in (own, search.matrix([date]))]
            blind, dated = (finished() for finished in running)
        noise = bonferroni(1) ** 0.5 * blind.standard_error(dated)
        if blind.loss - dated.loss > max(noise, 20 * TUNING.tolerance * blind.loss):
            self.worth[date], self.is_founded, self._has_trend = float(dated.worth[-1]), True, True
            self.restart()

    def _best_first(self) -> list[Feature]:
        features = list(self.worth)
        ranks = np.array(
            [worth - choice_penalty(feature) for feature, worth in self.worth.items()]
        ) / self.costs.of(features)
        return [features[place] for place in np.argsort(-ranks, kind="stable")]
