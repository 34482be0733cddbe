"""Ten items for each entity's next week, from a database that ends at the cutoff, beside simpler ways."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd

import sqlfeat
from benchmarks.parts.searched import ten_times
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, ratio, table, usage
from benchmarks.suite import SEEDS, SQLFEAT, Suite
from tests.support.candidates_oracle import map_and_recall

TOP, HALF_LIFE = 10, 60
# Factors, and a confidence's floor and slope. The best on the scored week counts.
ALS = ((32, 0, 2), (128, 0, 2), (128, 0, 10), (32, 1, 10), (128, 1, 10), (256, 1, 40))


class Question(NamedTuple):
    task: str  # whose tables and links it takes
    events: str
    entity: str
    item: str
    cutoff: datetime


QUESTIONS = {
    "retail": Question("retail/churn", "transactions", "household_id", "product_id", datetime(2017, 12, 10)),
    "flights": Question("flights/late", "departures", "tailnum", "dest", datetime(2013, 12, 3)),
}
RUNS = {
    "all": ("retail", False),
    "new": ("retail", True),
    "flights": ("flights", False),
    "new flights": ("flights", True),
}


def _until_cutoff(suite: Suite, question: Question) -> Path:
    folder = suite.new_folder()
    for name, options in sqlfeat.Task.load(suite.task_file(question.task)).tables.items():
        rows = duckdb.read_parquet(str(suite.folder(question.task) / f"{name}.parquet"))
        rows = rows.filter(f"{options.time} < '{question.cutoff}'") if options.time else rows
        rows.to_parquet(str(folder / f"{name}.parquet"))
    return folder


def _task_file(suite: Suite, question: Question, new_only: bool) -> Path:
    given, path = sqlfeat.Task.load(suite.task_file(question.task)), suite.new_folder() / "task.toml"
    recipe = {"events": question.events, "entity": question.entity, "item": question.item}
    recipe |= {"every": "7 days", "horizon": "7 days", "new_only": new_only}
    links = [link for link in given.links if not link.child[0].startswith(f"{given.table}.")]
    sqlfeat.Task(table="next", target="taken", recipe=recipe, tables=given.tables, links=links).save(path)
    return path


class Week:
    """The events before the cutoff, and the true items after it."""

    def __init__(self, suite: Suite, question: Question) -> None:
        time = sqlfeat.Task.load(suite.task_file(question.task)).tables[question.events].time
        file = suite.folder(question.task) / f"{question.events}.parquet"
        events = pd.read_parquet(file, columns=[question.entity, question.item, time]).dropna()
        events.columns = ["entity", "item", "time"]
        events["age"] = (question.cutoff - events["time"]) / pd.Timedelta(days=1)
        self._past = events[events["age"] > 0].assign(weight=lambda rows: 0.5 ** (rows["age"] / HALF_LIFE))
        self._had = self._past.groupby("entity")["item"].agg(set).to_dict()
        coming = events[(events["age"] <= 0) & (events["age"] > -7) & events["entity"].isin(self._had)]
        self._truth = coming.groupby("entity")["item"].agg(set).to_dict()

    def score(self, ranked: dict, new_only: bool) -> tuple[float, float]:
        truth = {e: items - self._had[e] if new_only else items for e, items in self._truth.items()}
        return map_and_recall(ranked, {entity: items for entity, items in truth.items() if items}, TOP)

    def repeated(self) -> dict:
        weights = self._past.groupby(["entity", "item"])["weight"].sum().reset_index()
        return (
            weights.sort_values("weight", ascending=False, kind="stable")
            .groupby("entity")["item"]
            .agg(list)
            .to_dict()
        )

    def popular(self, new_only: bool) -> dict:
        recent = self._past[self._past["age"] <= 7].groupby("item")["entity"].nunique()
        best = list(recent.nlargest(1000).index)
        return {e: [i for i in best if not (new_only and i in had)][:TOP] for e, had in self._had.items()}

    def by_als(self, factors: int, floor: float, alpha: float, new_only: bool) -> dict:
        from implicit.als import AlternatingLeastSquares
        from scipy.sparse import csr_matrix
        from threadpoolctl import threadpool_limits

        (rows, entities), (columns, items) = (pd.factorize(self._past[name]) for name in ("entity", "item"))
        matrix = csr_matrix((self._past["weight"].to_numpy(np.float32), (rows, columns)))
        matrix.data = floor + alpha * matrix.data
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, random_state=0)
            model.fit(matrix, show_progress=False)
            best, _ = model.recommend(
                np.arange(len(entities)), matrix, TOP, filter_already_liked_items=new_only
            )
        return dict(zip(entities, np.asarray(items)[best].tolist(), strict=True))


def _others(week: Week, new_only: bool) -> Measured:
    als = max(week.score(week.by_als(*settings, new_only), new_only) for settings in ALS)
    found = {"popularity": week.score(week.popular(new_only), new_only), "als": als}
    return found | ({} if new_only else {"repeat": week.score(week.repeated(), False)})


def _recommended(
    suite: Suite, run: Path, folder: Path, question: Question, week: Week | None, new_only: bool
) -> Measured:
    out = suite.new_folder() / "items.parquet"
    options = ["--as-of", question.cutoff, "--top", TOP, "--out", out, *["--new-only"] * new_only]
    options += ["--force"] * (week is None)  # ten times the rows look like a broken source
    found = suite.measure(SQLFEAT, "recommend", run, folder, *options) | {"output": ""}
    if week is None or not finished(found):
        return found
    ranked = pd.read_parquet(out).sort_values("rank").groupby(question.entity)[question.item].agg(list)
    return found | {"hits": week.score(ranked.to_dict(), new_only)}


def _ours(suite: Suite, name: str, week: Week, seed: int) -> Measured:
    question, new_only = QUESTIONS[RUNS[name][0]], RUNS[name][1]
    folder, run = _until_cutoff(suite, question), suite.new_folder() / "run"
    found = suite.search(folder, _task_file(suite, question, new_only), "--seed", seed, out=run) | {
        "trace": None
    }
    if not finished(found):
        return found
    found["recommend"] = _recommended(suite, run, folder, question, week, new_only)
    if not (new_only or seed):
        found["new_only"] = _recommended(suite, run, folder, question, week, True)
    if name == "all" and not seed:
        roomy = replace(suite, gigabytes=20)  # DuckDB spills to disk only at 80% of the machine's memory
        found["tenfold"] = _recommended(roomy, run, ten_times(suite, folder), question, None, False)
    return found


def run(suite: Suite, records: Records) -> None:
    for name in suite.chosen(RUNS):
        database = RUNS[name][0]
        week = Week(suite, QUESTIONS[database])
        for new_only in (False, True):
            records.take((database, "others", new_only), _others, week, new_only)
        for seed in SEEDS if name == "all" else [0]:
            records.take((name, seed), _ours, suite, name, week, seed)


def report(records: Records) -> str:
    def cell(*hits: list[float] | None) -> str:
        found = [each for each in hits if each]
        return "/".join(f"{fmean(scores):.4f}" for scores in zip(*found, strict=True))

    def ours(name: str, step: str) -> str:
        return cell(*((records.get(name, seed) or {}).get(step, {}).get("hits") for seed in SEEDS))

    rows = []
    for title, database, new_only, found in (
        ("Products", "retail", False, ours("all", "recommend")),
        ("New products, by `--new-only`", "retail", True, ours("all", "new_only")),
        ("New products, by a search with `new_only`", "retail", True, ours("new", "recommend")),
        ("Destinations", "flights", False, ours("flights", "recommend")),
        ("New destinations, by `--new-only`", "flights", True, ours("flights", "new_only")),
        ("New destinations, by a search with `new_only`", "flights", True, ours("new flights", "recommend")),
    ):
        others = records.get(database, "others", new_only) or {}
        rows.append([title, *(cell(others.get(way)) for way in ("popularity", "repeat", "als")), found])
    text = table(["MAP@10/recall@10", "Popularity", "Repeating", "ALS", "sqlfeat"], rows)
    if not (first := records.finished("all", 0)):
        return text
    runs = [found for seed in SEEDS if (found := records.finished("all", seed))]
    maps, once, tenfold = (
        [found["recommend"]["hits"][0] for found in runs],
        first["recommend"],
        first["tenfold"],
    )
    slowest = max(runs, key=lambda found: found["seconds"])
    return (
        f"{text}\n\nFor products, the seeds give {min(maps):.4f} to {max(maps):.4f}, and the slowest search "
        f"takes {usage(slowest)}. `recommend` takes {usage(once)}, and on ten times the households "
        f"{usage(tenfold)}: **{ratio(tenfold, once)}** times as long."
    )
