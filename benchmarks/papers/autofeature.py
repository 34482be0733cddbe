"""AutoFeature, section V: every method's score and time, the bandit's two parameters, and both DQNs.

A task's pool is computed once. Each method is then replayed on it, and charged for the tables that it joins.
"""

from dataclasses import replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.papers.page import panels
from benchmarks.papers.tasks import Opened, opened, timed
from benchmarks.processes import Measured
from benchmarks.records import Records, table
from sqlfeat.features.feature import Feature
from sqlfeat.models.boosting import xgb
from sqlfeat.models.fitting import Floats, Indices, side_by_side
from sqlfeat.models.learner import Learner
from sqlfeat.searching import strategies
from sqlfeat.searching.settings import Settings
from sqlfeat.searching.split import Part
from sqlfeat.searching.state import Search
from sqlfeat.searching.strategies.autofeature.augmentation import Augmentation
from sqlfeat.searching.strategies.autofeature.bandit import Bounds, play
from sqlfeat.searching.strategies.autofeature.candidate_tables import (
    FEATURES,
    PER_TABLE,
    Pool,
    candidate_tables,
)
from sqlfeat.searching.strategies.autofeature.dqn import STEPS, Agent, one_thread

TASKS = {"papers/cites": "AUC", "dblp/venue": "AUC", "baseball/salary": "MAE"}
HEADINGS = [f"`{task}` {metric}" for task, metric in TASKS.items()]
SEEDS = range(3)
MAX_FEATURES, ROWS, PULLS = 30, 3_000, 60
EPISODES, CURVE_EVERY = 150, 10
TOPS, GAMMAS = (1, 3, 6), (0.002, 0.02, 0.2, 0.6)
FILTERS = ("chi2", "gini", "mutual-information", "xgboost")
PAPERS_BANDIT = {"rows": ROWS, "top": 3, "gamma": 0.6, "iterations": PULLS}
METHODS = {
    "none": {},
    "all": {"per_table": PER_TABLE},
    "random": {},
    **{f"filter {by}": {"by": by, "rows": ROWS} for by in FILTERS},
    "forward": {"rows": ROWS},
    "backward": {"rows": ROWS},
    "arda": {"rows": ROWS},
    "bandit": PAPERS_BANDIT,
    "bandit unlimited": PAPERS_BANDIT,
}
UNLIMITED = ("all", "bandit unlimited")
DQNS = ("dqn", "branch-dqn")
PROPOSED = ("bandit", "bandit unlimited", "branch-dqn")
_LAST_POINTS, _MOST_OF_GAIN = 3, 0.9  # of a learning curve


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
        self._test_columns = task.evaluator(test).columns(self._own + pooled)
        self._test_truth = task.labels.truth(test)

    def search(self, seed: int, max_features: int = MAX_FEATURES) -> Search:
        """A new search, whose evaluator already has the columns."""
        learner = self._search.learner
        return replace(
            self._search,
            seed=seed,
            learner=Learner.of(learner.objective, seed),
            max_features=max_features,
        )

    def scores(self, search: Search, features: list[Feature], valid: Indices) -> tuple[float, float]:
        """On these validation rows and on the test rows, by a model fitted on all training rows."""
        learner, sample, x = search.learner, search.sample, search.matrix(features)
        fitted = learner.fit(x[sample.train], sample.truth[sample.train])
        truth = self._test_truth
        test = side_by_side(len(truth), (self._test_columns[each] for each in self._own + features))
        return learner.score(fitted, x[valid], sample.truth[valid]), learner.score(fitted, test, truth)

    def figures(self, search: Search, features: list[Feature], seconds: float) -> Measured:
        valid, test = self.scores(search, features, search.sample.valid)
        return {
            "test": test,
            "valid": valid,
            "features": len(features),
            "seconds": seconds,
            "join_seconds": sum(self._join_seconds[name] for name in search.arms),
        }


def run(data: Path, records: Records) -> None:
    xgb()  # or the first method would be charged for the import
    for task, metric in TASKS.items():
        with opened(data, task) as found:
            bench = Bench(found)
            for seed, method in product(SEEDS, [*METHODS, *DQNS, "sweep"]):
                if metric == "AUC" or method not in ("filter chi2", "filter gini"):
                    measure = _strategy if method in METHODS else _dqn if method in DQNS else _sweep
                    records.take((task, method, seed), measure, bench, method, seed)


def _strategy(bench: Bench, method: str, seed: int) -> Measured:
    search = bench.search(seed, FEATURES if method in UNLIMITED else MAX_FEATURES)
    return bench.figures(search, *timed(strategies.find(method.split()[0], METHODS[method]), search))


def _dqn(bench: Bench, method: str, seed: int) -> Measured:
    """The paper's plan is the one that the trained policy infers."""
    search = bench.search(seed)
    with one_thread():
        pool = Pool(search, rows=ROWS)
        agent = Agent(Augmentation(pool, table_actions=method == "branch-dqn"))
        untrained, episodes = agent.infer(STEPS), agent.train(EPISODES, STEPS)
        steps, curve, training = [0], [pool.score(untrained)], 0.0
        for _ in range(EPISODES // CURVE_EVERY):
            done, seconds = timed(list, islice(episodes, CURVE_EVERY))
            training += seconds
            steps.append(done[-1])
            curve.append(pool.score(features := agent.infer(STEPS)))
    return bench.figures(search, features, training) | {"steps": steps, "curve": curve}


def _sweep(bench: Bench, _: str, seed: int) -> Measured:
    """Rewards come from half of the validation rows, so that the other half can choose the defaults."""
    search = bench.search(seed, Settings.max_features)
    train, valid = search.sample.train, np.random.default_rng(seed).permutation(search.sample.valid)
    rewarding, unseen = map(np.sort, np.array_split(valid, 2))
    search.sample = replace(search.sample, holdout=((train, rewarding),))
    pool, found = Pool(search, rows=ROWS), {}
    for top, gamma in product(TOPS, GAMMAS):
        pool.rng = np.random.default_rng(seed)
        features = play(pool, Bounds(gamma), top, PULLS)
        name = f"{top} {gamma} {PULLS}"
        found[f"unseen {name}"], found[f"test {name}"] = bench.scores(search, features, unseen)
    return found


def report(records: Records) -> dict[str, str]:
    _plot_methods(records)
    _plot_sweep(records)
    _plot_curves(records)
    return {"methods": _methods_table(records), "sweep": _sweep_table(records), "dqn": _dqn_table(records)}


def _by_seed(records: Records, task: str, method: str, *fields: str) -> list[float]:
    """The sum of the fields in each run."""
    runs = filter(None, (records.get(task, method, seed) for seed in SEEDS))
    return [sum(found[field] for field in fields) for found in runs]


def _methods_table(records: Records) -> str:
    def cell(task: str, method: str) -> str:
        if not (scores := _by_seed(records, task, method, "test")):
            return ""
        seconds = _by_seed(records, task, method, "seconds", "join_seconds")
        return f"{fmean(scores):.3f} ({fmean(seconds):.0f})"

    rows = [[f"`{method}`", *(cell(task, method) for task in TASKS)] for method in [*METHODS, *DQNS]]
    return table(["Score (seconds)", *HEADINGS], rows)


def _sweep_table(records: Records) -> str:
    def row(gamma: float) -> list[object]:
        name = f"unseen {PAPERS_BANDIT['top']} {gamma} {PULLS}"
        return [gamma, *(f"{fmean(_by_seed(records, task, 'sweep', name)):.3f}" for task in TASKS)]

    return table(["`gamma`", *HEADINGS], map(row, GAMMAS))


def _curves(records: Records, task: str, method: str) -> tuple[Floats, Floats]:
    """The steps and the scores, with a row for each seed."""
    runs = [records.get(task, method, seed) for seed in SEEDS]
    return np.array([run["steps"] for run in runs]), np.array([run["curve"] for run in runs])


def _dqn_table(records: Records) -> str:
    def steps_to_learn(task: str, method: str) -> str:
        steps, curve = (part.mean(axis=0) for part in _curves(records, task, method))
        gained = (curve - curve[0]) / (curve[-_LAST_POINTS:].mean() - curve[0])
        return f"{steps[np.argmax(gained >= _MOST_OF_GAIN)]:,.0f}"

    rows = [[f"`{method}`", *(steps_to_learn(task, method) for task in TASKS)] for method in DQNS]
    return table([f"Steps to {_MOST_OF_GAIN:.0%} of the gain", *(f"`{task}`" for task in TASKS)], rows)


def _plot_curves(records: Records) -> None:
    with panels("dqn", 1, len(TASKS)) as grid:
        for axes, (task, metric) in zip(grid.flat, TASKS.items(), strict=True):
            for number, method in enumerate(DQNS):
                steps, curves = _curves(records, task, method)
                axes.plot(steps.T, curves.T, color=f"C{number}", linewidth=0.5, alpha=0.5)
                axes.plot(steps.mean(axis=0), curves.mean(axis=0), color=f"C{number}", label=method)
            axes.set(title=task, xlabel="training steps", ylabel=f"validation {metric}")
        grid[0, 0].legend()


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


def _plot_sweep(records: Records) -> None:
    with panels("bandit", 1, len(TASKS)) as grid:
        for axes, (task, metric) in zip(grid.flat, TASKS.items(), strict=True):
            for shift, gamma in zip(np.linspace(-0.2, 0.2, len(GAMMAS)), GAMMAS, strict=True):
                found = [_by_seed(records, task, "sweep", f"test {top} {gamma} {PULLS}") for top in TOPS]
                means, deviations = np.mean(found, axis=1), np.std(found, axis=1, ddof=1)
                axes.errorbar(
                    np.arange(len(TOPS)) + shift, means, deviations, fmt="o", label=f"gamma {gamma}"
                )
            axes.set_xticks(range(len(TOPS)), TOPS)
            axes.set(title=task, xlabel="top: features in a pull", ylabel=f"test {metric}")
        grid[0, 0].figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right")
