"""The default search on the real tasks. It is measured once, for the tables of several parts."""

from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq

import sqlfeat
from benchmarks.kinds import kinds
from benchmarks.processes import Measured, finished
from benchmarks.records import Records
from benchmarks.suite import Suite

RECORDS = "accuracy"


def take(suite: Suite, records: Records, task: str, seed: int) -> None:
    records.take((task, seed), _measure, suite, task, seed)


def _measure(suite: Suite, task: str, seed: int) -> Measured:
    """The test rows keep their labels, so that the run scores its own model."""
    run = suite.new_folder() / "run"
    found = suite.search(suite.folder(task), suite.task_file(task), "--seed", seed, out=run)
    if not finished(found):
        return found
    without = _without_each_kind(suite, task, run) if seed == 0 else {}
    return found | suite.score(task, run / "features.parquet") | {"without": without, "trace": None}


def _without_each_kind(suite: Suite, task: str, run: Path) -> dict[str, float]:
    plan, by_kind, scores = sqlfeat.Plan.load(run), defaultdict(list), {}
    for name, feature in plan.features.items():
        for kind in kinds(plan.schema, feature):
            by_kind[kind].append(name)
    for kind, names in by_kind.items():
        pq.write_table(pq.read_table(run / "features.parquet").drop_columns(names), run / "fewer.parquet")
        scores[kind] = suite.score(task, run / "fewer.parquet")["score"]
    return scores
