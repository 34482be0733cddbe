"""Real tables, and a target that is a coin flip: there is nothing to find."""

import numpy as np
import pyarrow as pa

from benchmarks.processes import Measured
from benchmarks.records import Records
from benchmarks.suite import Suite

TASKS = ("retail/churn", "flights/late", "papers/cites", "dblp/venue", "f1/top3")


def _search(suite: Suite, task: str) -> Measured:
    flips = np.random.default_rng(0)
    folder = suite.relabelled(task, lambda labels, _: pa.array(flips.integers(2, size=len(labels))))
    return suite.search(folder, suite.task_file(task)) | {"trace": None}


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        records.take((task,), _search, suite, task)


def report(records: Records) -> str:
    runs = [found for task in TASKS if (found := records.finished(task))]
    empty = sum(not found["features"] for found in runs)
    return f"With each target replaced by a coin flip, {empty} of {len(runs)} real tasks get an empty plan."
