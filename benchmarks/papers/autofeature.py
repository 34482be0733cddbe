"""AutoFeature, section V: every method's score and time, the bandit's two parameters, and both DQNs.

A task's pool is computed once. Each method is then replayed on it, and charged for the tables that it joins.
"""

from dataclasses import replace
from functools import cache
from itertools import chain, product, starmap
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from benchmarks.papers.page import panels
from benchmarks.papers.tasks import Opened, opened, timed
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from sqlfeat.features.model import Feature
from sqlfeat.models.base import side_by_side
from sqlfeat.models.boosting import xgb
from sqlfeat.models.learner import Learner
from sqlfeat.searching import strategies
from sqlfeat.searching.context import Search
from sqlfeat.searching.split import Part
from sqlfeat.searching.strategies.autofeature.augmentation import Augmentation
from sqlfeat.searching.strategies.autofeature.bandit import Bounds, play
from sqlfeat.searching.strategies.autofeature.dqn import STEPS, Agent, one_thread
from sqlfeat.searching.strategies.autofeature.pool import FEATURES, PER_TABLE, Pool, candidate_tables

TASKS = {"f1/top3": "AUC", "papers/cites": "AUC", "baseball/salary": "MAE"}
SEEDS = range(3)
MAX_FEATURES, ROWS, EPISODES, PULLS = 30, 1_500, 15, 20
TOPS, GAMMAS = (1, 3, 6), (0.02, 0.2, 0.6)
FILTERS = ("chi2", "gini", "mutual-information", "xgboost")
METHODS = {
    "none": {},
    "all": {"per_table": PER_TABLE},
    "random": {},
    **{f"filter {by}": {"by": by, "rows": ROWS} for by in FILTERS},
    "forward": {"rows": ROWS, "trials": 8},
    "backward": {"rows": ROWS, "trials": 8},
    "arda": {"rows": ROWS, "rounds": 5},
    "bandit": {"rows": ROWS},
}
DQNS = ("dqn", "branch-dqn")
PROPOSED = ("bandit", "branch-dqn")


class Bench:
    """One task's pool, with its columns for the test rows."""

    def __init__(self, task: Opened) -> None:
        self._search, test = task.search, task.labels.part(Part.TEST)
        # Every method lists the same pool, which would take longer than most of them do.
        task.search.graph.features_of = cache(task.search.graph.features_of)
        self.tables = candidate_tables(task.search, FEATURES, PER_TABLE)
        self._join_seconds = {
            each.name: timed(task.search.evaluator.columns, each.features)[1] for each in self.tables
        }
        self._own = task.search.graph.own_features()
        pooled = [feature for each in self.tables for feature in each.features]
        self._test_columns, self._test_y = (
            task.evaluator(test).columns(self._own + pooled),
            task.labels.y[test],
        )

    def size(self) -> Measured:
        return {"tables": len(self.tables), "features": sum(len(each.features) for each in self.tables)}

    def search(self, seed: int, max_features: int = MAX_FEATURES) -> Search:
        """A new search, whose evaluator already has the columns."""
        learner = self._search.learner
        return replace(
            self._search,
            seed=seed,
            learner=Learner.of(learner.objective, seed),
            max_features=max_features,
        )

    def test(self, search: Search, features: list[Feature]) -> float:
        """The score on the test rows of the search's own model, fitted on all training rows."""
        train, y = search.sample.train, self._test_y
        fitted = search.learner.fit(search.matrix(features)[train], search.sample.y[train])
        x = side_by_side(len(y), (self._test_columns[each] for each in self._own + features))
        return search.learner.score(fitted, x, y)

    def figures(self, search: Search, features: list[Feature], seconds: float) -> Measured:
        return {
            "test": self.test(search, features),
            "valid": search.score(features),
            "features": len(features),
            "seconds": seconds,
            "join_seconds": sum(self._join_seconds[name] for name in search.arms),
        }


def run(data: Path, records: Records) -> None:
    xgb()  # or the first method would be charged for the import
    for task, metric in TASKS.items():
        with opened(data, task) as found:
            bench = Bench(found)
            records.take((task,), bench.size)
            for seed, method in product(SEEDS, [*METHODS, *DQNS, "sensitivity"]):
                if metric == "AUC" or method not in ("filter chi2", "filter gini"):
                    measure = _strategy if method in METHODS else _dqn if method in DQNS else _sensitivity
                    records.take((task, method, seed), measure, bench, method, seed)


def _strategy(bench: Bench, method: str, seed: int) -> Measured:
    search = bench.search(seed, FEATURES if method == "all" else MAX_FEATURES)
    return bench.figures(search, *timed(strategies.find(method.split()[0], METHODS[method]), search))


def _dqn(bench: Bench, method: str, seed: int) -> Measured:
    search = bench.search(seed)
    with one_thread():
        agent = Agent(Augmentation(Pool(search, rows=ROWS), table_actions=method == "branch-dqn"))
        untrained = agent.infer(STEPS)
        _, training = timed(agent.train, EPISODES, STEPS)
        features, inference = timed(agent.infer, STEPS)
    return bench.figures(search, features, training + inference) | {
        "training_seconds": training,
        "untrained_valid": search.score(untrained),
        "untrained_test": bench.test(search, untrained),
    }


def _sensitivity(bench: Bench, _: str, seed: int) -> Measured:
    search = bench.search(seed, PULLS * max(TOPS))
    pool, found = Pool(search, rows=ROWS), {}
    for top, gamma in product(TOPS, GAMMAS):
        pool.rng = np.random.default_rng(seed)
        features = play(pool, bounds := Bounds(gamma), top, PULLS)
        found[f"test {top} {gamma}"] = bench.test(search, features)
        found[f"most pulls {top} {gamma}"] = max(map(len, bounds.rewards.values()))
    return found


def report(records: Records) -> dict[str, str]:
    _plot_methods(records)
    _plot_sensitivity(records)
    return {"methods": _methods_table(records), "pulls": _pulls_table(records), "dqn": _dqn_table(records)}


def _by_seed(records: Records, task: str, method: str, *fields: str) -> list[float]:
    """The sum of the fields in each run."""
    runs = filter(None, (records.get(task, method, seed) for seed in SEEDS))
    return [sum(found[field] for field in fields) for found in runs]


def _methods_table(records: Records) -> str:
    def cells(task: str, method: str) -> list[str]:
        if not (scores := _by_seed(records, task, method, "test")):
            return ["", ""]
        seconds = _by_seed(records, task, method, "seconds", "join_seconds")
        return [f"{fmean(scores):.3f} ± {stdev(scores):.3f}", f"{fmean(seconds):.0f}"]

    header, pools = ["Method"], ["The pool"]
    for task, metric in TASKS.items():
        header += [f"`{task}`, {metric}", "s"]
        pools += ["{tables} tables, {features} features".format(**records.get(task)), ""]
    rows = [
        [f"`{method}`", *(cell for task in TASKS for cell in cells(task, method))]
        for method in [*METHODS, *DQNS]
    ]
    return table(header, [pools, *rows])


def _pulls_table(records: Records) -> str:
    def cell(task: str, gamma: float) -> str:
        counts = (_by_seed(records, task, "sensitivity", f"most pulls {top} {gamma}") for top in TOPS)
        return f"{fmean(chain(*counts)):.1f}"

    rows = [[gamma, *(cell(task, gamma) for task in TASKS)] for gamma in GAMMAS]
    return table(["`gamma`", *(f"`{task}`" for task in TASKS)], rows)


def _dqn_table(records: Records) -> str:
    def row(task: str, method: str) -> list[str]:
        def mean(field: str) -> float:
            return fmean(_by_seed(records, task, method, field))

        scores = (f"{mean(f'untrained_{part}'):.3f} → {mean(part):.3f}" for part in ("valid", "test"))
        seconds = (f"{mean(part):.1f}" for part in ("training_seconds", "join_seconds"))
        return [f"`{task}`, {TASKS[task]}", f"`{method}`", *seconds, *scores]

    header = ["Task", "Network", "Training, s", "Joins, s", "Validation, untrained → trained", "Test"]
    return table(header, starmap(row, product(TASKS, DQNS)))


def _plot_methods(records: Records) -> None:
    methods = [each for each in reversed([*METHODS, *DQNS]) if each != "none"]
    with panels("autofeature", 1, len(TASKS)) as grid:
        for axes, (task, metric) in zip(grid.flat, TASKS.items(), strict=True):
            for place, method in enumerate(methods):
                found = _by_seed(records, task, method, "test")
                axes.plot(found, [place] * len(found), ".", color="C1" if method in PROPOSED else "C0")
            axes.set_yticks(range(len(methods)), methods)
            axes.tick_params(labelleft=axes is grid[0, 0])
            axes.set(title=task, xlabel=f"test {metric}")
            axes.grid(axis="y", linewidth=0.3)


def _plot_sensitivity(records: Records) -> None:
    with panels("bandit", 1, len(TASKS)) as grid:
        for axes, (task, metric) in zip(grid.flat, TASKS.items(), strict=True):
            for shift, gamma in zip(np.linspace(-0.15, 0.15, len(GAMMAS)), GAMMAS, strict=True):
                found = [_by_seed(records, task, "sensitivity", f"test {top} {gamma}") for top in TOPS]
                means, deviations = np.mean(found, axis=1), np.std(found, axis=1, ddof=1)
                axes.errorbar(
                    np.arange(len(TOPS)) + shift, means, deviations, fmt="o", label=f"gamma {gamma}"
                )
            axes.set_xticks(range(len(TOPS)), TOPS)
            axes.set(title=task, xlabel="top: features in a pull", ylabel=f"test {metric}")
        grid[0, 0].figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right")
